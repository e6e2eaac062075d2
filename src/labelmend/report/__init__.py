"""What users read: tables, a page and a summary."""
