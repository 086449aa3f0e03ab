"""The values that a catalog stores, and the interface to its storage."""
