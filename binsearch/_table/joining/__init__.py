"""Joins of frames to sorted files. Each is a thin use of a table's questions."""
