"""Types and columns in memory, and their ways to and from NumPy, Arrow and pandas."""
