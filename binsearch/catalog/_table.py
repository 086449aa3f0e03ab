"""CatalogTable: many files that answer as one table."""

from ._index import TableIndex


class CatalogTable(TableIndex):
    """The files of one table, and their rows. `Catalog.table` gives one."""

    __module__ = "binsearch.catalog"
