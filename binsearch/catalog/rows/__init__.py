"""The rows in a table's files: appending, registering and reading them."""

from ..._runtime.extras import require

pa = require("pyarrow", "reading and writing a catalog's rows")  # which the index works without
