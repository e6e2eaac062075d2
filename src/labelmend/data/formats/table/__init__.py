"""Class labels and boxes in tables: CSV files and JSON Lines."""
