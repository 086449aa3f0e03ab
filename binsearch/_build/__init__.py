"""Writing sorted files: `write`, the sorter, and text input."""
