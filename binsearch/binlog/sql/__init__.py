"""Scripts that redo or undo changes."""
