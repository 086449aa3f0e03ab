"""Readers made of other readers: slices, added columns, and many files as one."""
