"""pyarrow, which the rows of a catalog's tables need and its index does not."""

from ..._runtime.extras import require

PURPOSE = "reading and writing a catalog's rows"
pa = require("pyarrow", PURPOSE)
compute = require("pyarrow.compute", PURPOSE)
