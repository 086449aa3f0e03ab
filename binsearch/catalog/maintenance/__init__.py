"""Carrying out merges, moves and drops."""
