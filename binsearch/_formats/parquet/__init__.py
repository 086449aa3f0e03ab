"""Parquet: flat columns by the page in the core, and all else through pyarrow."""
