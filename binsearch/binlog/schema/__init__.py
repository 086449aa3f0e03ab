"""Each table's columns through time, from DDL and dumps."""
