"""Changes as columns, as text, and in a catalog."""
