"""A reader for each format, and the writers of those that pyarrow does not write."""
