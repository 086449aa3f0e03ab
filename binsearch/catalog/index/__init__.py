"""A table's entries: commits, queries, and the plans that keep its files compact."""
