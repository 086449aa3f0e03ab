"""Know which of many time-partitioned files to search, and keep them compact."""

import sys

from ..errors import ConflictError, ServerError, UnknownOutcomeError
from ._catalog import Catalog, open
from ._importing import copy, import_gigapi
from ._table import CatalogTable
from .model import records as _records
from .model.records import Entry, Layer, MergeLevel, Plan

# Pickles from earlier releases name this module.
sys.modules[f"{__name__}._records"] = _records
Entry.__module__ = Layer.__module__ = MergeLevel.__module__ = Plan.__module__ = __name__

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
