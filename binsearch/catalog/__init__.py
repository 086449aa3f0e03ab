"""Know which of many time-partitioned files to search, and keep them compact."""

from ..errors import ConflictError, ServerError, UnknownOutcomeError
from ._catalog import Catalog, open
from ._importing import copy, import_gigapi
from ._table import CatalogTable
from .model.records import Entry, Layer, MergeLevel, Plan

__all__ = [
    "Catalog",
    "CatalogTable",
    "ConflictError",
    "Entry",
    "Layer",
    "MergeLevel",
    "Plan",
    "ServerError",
    "UnknownOutcomeError",
    "copy",
    "import_gigapi",
    "open",
]
