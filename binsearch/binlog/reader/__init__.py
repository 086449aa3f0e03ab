"""A log's files, transactions and changes."""
