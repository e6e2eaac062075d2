"""Types, settings and small helpers that every other package uses."""
