"""Divide a dataset into training, validation and test images, in its own format."""
