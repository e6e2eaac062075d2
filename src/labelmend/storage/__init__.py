"""Folders, buckets, the cache and the results folder."""
