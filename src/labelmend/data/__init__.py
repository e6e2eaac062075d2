"""From files to a dataset, and from changes back to files."""
