"""What users call: `open`, `Table`, and the classic API."""
