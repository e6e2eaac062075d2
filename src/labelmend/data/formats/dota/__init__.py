"""DOTA's text files of oriented boxes."""
