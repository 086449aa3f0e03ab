"""Opening whatever a caller passes as a source."""

__lazy_modules__ = ["binsearch._dataset.views"]

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from .._columns.types import Array, DTypeLike
from .._dataset.views import Names
from .._runtime.settings import thread_option
from .._search.key import KeySpec, resolve_key
from .._search.opening import open_reader
from .._storage.urls import located
from .pickling import FileReference
from .table import Table

if TYPE_CHECKING:
    from .._core import _Many, _One, _Rows


def open(
    source: Any,
    key: KeySpec | None = None,
    *,
    dtype: DTypeLike | None = None,
    offset: int = 0,
    names: Names | None = None,
    assume_sorted: bool = False,
    threads: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Table:
    """Opens sorted data for searching, without reading it.

    Args:
        source: A path, a URL, an open binary file, a buffer, an array, a dict of arrays, a data
            frame or other Arrow data. A list, a pattern or a folder names shards.
        key: A column's name or position, `Bits`, or a tuple of these. The default is the key that
            `write` recorded, or else the first column.
        dtype: The records of a file with no header, as in NumPy.
        offset: The number of bytes before those records.
        names: New names for the columns, as a list or as a dict from old to new. Columns with no
            stored name are `f0`, `f1` and so on.
        assume_sorted: Skip the pass that checks the order.
        threads: How many threads a large batch may use. The default is `BINSEARCH_THREADS`, or else
            every available core.
        storage_options: For a URL, the store's settings. The default is the environment's.
    """
    options: dict[str, Any] = {"dtype": dtype, "offset": offset, "names": names}
    workers = thread_option(threads)
    opened = open_reader(located(source, storage_options), key, threads=workers, **options)
    if key is None and isinstance(source, Table):
        parts = source._searcher.parts
    else:
        parts = resolve_key(opened, key)
    reference = FileReference.of(opened, {"key": key, **options})
    table = Table(opened, parts, assume_sorted, workers, reference)
    table._owns_files = opened.provenance is not None
    return table


@overload
def find(source: Any, keys: _One, **open_options: Any) -> int | None: ...
@overload
def find(source: Any, keys: _Many, **open_options: Any) -> _Rows: ...
@overload
def find(source: Any, keys: object, **open_options: Any) -> Any: ...
def find(source: Any, keys: Any, **open_options: Any) -> Any:
    """`open(source, **open_options).find(keys)`, closing the table afterwards."""
    with open(source, **open_options) as table:
        return table.find(keys)


def column(source: Any, name: str | int, **open_options: Any) -> Array:
    """One column of a source as a read-only array: a view of the file wherever it can be."""
    with open(source, **open_options) as table:
        return table.column(name)
