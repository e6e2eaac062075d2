"""Each label format has a folder here with its reader and its writer."""
