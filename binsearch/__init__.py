"""Look keys up in sorted files at memory speed."""

__lazy_modules__ = ["binsearch._table.joining.joins"]

import sys
from typing import TYPE_CHECKING

try:
    from ._core import searchsorted
except ModuleNotFoundError as error:
    if error.name != "binsearch._core":
        raise
    raise ImportError(
        "this is binsearch's source folder, and its C core is not built: "
        "run `pip install -e .`, or start Python in another folder"
    ) from None

from ._build.writer import write
from ._columns import types as _types
from ._search import key as _key
from ._search.key import Bits
from ._search.request import MISSING
from ._table import classic
from ._table.joining.joins import join, join_asof, join_overlap, join_window
from ._table.opening import column, find, open
from ._table.pickling import FileReference as _FileReference
from ._table.table import Table
from ._table.table import restore_table as _restore_table
from .errors import Error, FileChangedError, FormatError, NotSortedError

__version__ = "0.3.0"
__all__ = [
    "MISSING",
    "Bits",
    "Error",
    "FileChangedError",
    "FormatError",
    "NotSortedError",
    "Table",
    "column",
    "find",
    "join",
    "join_asof",
    "join_overlap",
    "join_window",
    "open",
    "searchsorted",
    "write",
]

globals().update(classic.functions())

# Pickles of version 0.2 name these modules.
sys.modules[f"{__name__}._key"], sys.modules[f"{__name__}._types"] = _key, _types
sys.modules[f"{__name__}._pickling"] = _pickling = type(sys)("_pickling")
vars(_pickling).update(Recipe=_FileReference, restore_table=_restore_table)

if TYPE_CHECKING:
    from . import binlog as binlog
    from . import catalog as catalog
    from ._table.classic_functions import *  # noqa: F403
else:

    def __getattr__(name):
        """These are imported on first use, which keeps them out of other programs' start."""
        if name in ("binlog", "catalog"):
            from importlib import import_module

            return import_module(f".{name}", __name__)
        raise AttributeError(f"module 'binsearch' has no attribute {name!r}")
