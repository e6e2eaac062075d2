"""Datasets with a mask file for each image."""
