"""The rows in a table's files: appending, registering and reading them."""
