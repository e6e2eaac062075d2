"""What users read after a run: the CSV tables, `report.html` and `summary.json`."""
