"""Class labels as one folder for each class."""
