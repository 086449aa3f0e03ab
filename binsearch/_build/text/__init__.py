"""CSV and JSON Lines as typed rows. DuckDB reads them."""
