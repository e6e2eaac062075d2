"""Class labels in CSV files."""
