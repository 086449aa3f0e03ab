"""The two places for an index: JSON documents with SQLite, and Redis."""
