"""Opening whatever a caller passes as a source."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from .. import _formats
from .._columns.column import Column
from .._columns.from_python import column_of, exact_array, is_arrow, is_pandas, is_pandas_vector
from .._columns.types import Array, DTypeLike, Field, type_of_field, unpack_metadata
from .._formats.reader import Source, source_of_columns
from .._runtime.settings import thread_option
from .._search.key import KeySpec, resolve_key
from .._storage.blob import blob_of, is_path
from .._storage.listing import is_shards
from ..errors import ArgumentError, KeyTypeError
from .pickling import Recipe, stamps_of
from .table import Table

if TYPE_CHECKING:
    from .._core import _Many, _One, _Rows

Names = Sequence[str] | Mapping[str, str]
OPEN_SHARDS = 16  # so few keep their descriptors, by which they are quicker to watch
MIXED = type_of_field(Field("+ud:"))


def _named_arrays(array: Array) -> dict[str, Any]:
    if array.ndim == 1 and array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2) or array.dtype.names:
        raise ArgumentError(f"an array of shape {array.shape} has no rows and columns; reshape it")
    return {f"f{at}": part for at, part in enumerate(array.T if array.ndim == 2 else [array])}


def _of_named(label: str, named: Sequence[tuple[Any, Any]]) -> Source:
    names = [str(name) for name, _ in named]
    columns: list[Column] = []
    refusals: dict[int, str] = {}  # these wait until their column is used
    for name, (_, values) in zip(names, named):
        try:
            columns.append(column_of(values, f"column {name!r}"))
        except KeyTypeError as error:
            if len(named) == 1:
                raise
            refusals[len(columns)] = str(error)
            columns.append(column_of(np.broadcast_to(0j, len(values)), name).retyped(MIXED))
    if len({column.rows for column in columns}) > 1:
        lengths = ", ".join(f"{name!r} has {column.rows}" for name, column in zip(names, columns))
        raise ArgumentError(f"the columns differ in length: {lengths}")

    def load(_: int, position: int) -> Column:
        if position in refusals:
            raise KeyTypeError(refusals[position])
        return columns[position]

    rows = [columns[0].rows if columns else 0]
    return Source(label, "memory", names, [column.type for column in columns], rows, load)


def _of_arrow(source: Any) -> Source:
    from .._columns.arrow_import import fields_as_columns

    column = column_of(source, "the Arrow data")
    field = column.type.field
    assert field is not None
    columns: Sequence[Column] = [column]
    names = [field.name or "f0"]
    if field.format == "+s":
        columns, names = fields_as_columns(column), [child.name for child in field.children]
    metadata = unpack_metadata(field.metadata)
    return source_of_columns("the Arrow data", "memory", names, columns, metadata=metadata)


def _in_memory(source: Any) -> Source | None:
    if isinstance(source, Table):
        return source._source.slice(0, len(source))
    if is_pandas(source, "Series") and any(source.index.names):
        source = source.to_frame(source.name or "f0")
    if is_pandas(source, "DataFrame"):
        levels = [
            (name, source.index.get_level_values(name))
            for name in source.index.names
            if name is not None and name not in source.columns
        ]
        unnamed = [  # unless they only count rows, they are data
            (f"__index_level_{at}__", level)
            for at, name in enumerate(source.index.names)
            if name is None and (level := source.index.get_level_values(at)).dtype.kind not in "iu"
        ]
        return _of_named("the data frame", [*levels, *source.items(), *unnamed * bool(len(source))])
    if is_pandas_vector(source):
        return _of_named("the series", [(getattr(source, "name", None) or "f0", source)])
    if is_arrow(source):
        return _of_arrow(source)
    if isinstance(source, Mapping):
        return _of_named("the dict", list(source.items()))
    if isinstance(source, (np.ndarray, list, tuple, range)) or type(source).__module__ == "array":
        return _of_named("the array", list(_named_arrays(exact_array(source, "the list")).items()))
    return None


def _rename(source: Source, names: Names) -> None:
    if isinstance(names, Mapping):
        renamed = {source.position(old): new for old, new in names.items()}
        names = [renamed.get(at, name) for at, name in enumerate(source.names)]
    names = [names] if isinstance(names, str) else list(names)
    if len(names) != len(source.names) or not all(isinstance(name, str) for name in names):
        raise ArgumentError(
            f"names must be {len(source.names)} strings, "
            f"as {source.label} has the columns {source.names}"
        )
    if source.stored_names is None:
        source.stored_names = source.names
    source.names = names


def open_one(
    source: Any, dtype: DTypeLike | None = None, offset: int = 0, names: Names | None = None
) -> Source:
    is_raw = dtype is not None and isinstance(source, np.ndarray) and source.dtype == np.uint8
    opened = None if is_raw else _in_memory(source)
    if opened is not None and (dtype is not None or offset):
        raise ArgumentError(f"dtype and offset describe raw bytes, and {opened.label} has types")
    if opened is None:
        blob = blob_of(source)
        if blob is None:
            raise KeyTypeError(
                f"cannot open {type(source).__name__}; pass a path, a file, a buffer, "
                "an array, a dict of arrays or Arrow data"
                + "; collect() it first"
                * hasattr(source, "collect")
            )
        opened = _formats.read(blob, dtype, offset)
    if names is not None:
        _rename(opened, names)
    return opened


def open_source(
    source: Any, key: KeySpec | None, *, as_listed: bool = False, threads: int = 0, **options: Any
) -> Source:
    if (
        hasattr(source, "__next__")
        and not hasattr(source, "read")
        and not hasattr(source, "__arrow_c_stream__")
    ):
        source = list(source)  # as Path.glob gives
    if not is_shards(source):
        return open_one(source, **options)
    from .._search.shards import join_shards
    from .._storage.listing import list_shards

    members, label = list_shards(source)
    shards = []
    for member in members:
        shards.append(open_one(member, **options))
        for file in shards[-1].files if is_path(member) and len(members) > OPEN_SHARDS else ():
            file.close_descriptor()
    return join_shards(shards, label, key, as_listed, threads)


def open(
    source: Any,
    key: KeySpec | None = None,
    *,
    dtype: DTypeLike | None = None,
    offset: int = 0,
    names: Names | None = None,
    assume_sorted: bool = False,
    threads: int | None = None,
) -> Table:
    """Opens sorted data for searching, without reading it.

    source: a path, an open binary file, a buffer, an array, a dict of arrays, a data frame or
        other Arrow data; or a list, glob or folder of shards.
    key: a column's name or position, `Bits`, or a tuple of these. The default is the key that
        `write` recorded, or else the first column.
    dtype, offset: the records of a file with no header, and the bytes before them.
    names: new names for the columns, as a list or as a dict from old to new.
    assume_sorted: skip the pass that proves the order.
    threads: how many a large batch may use. The default is every available core.
    """
    options: dict[str, Any] = {"dtype": dtype, "offset": offset, "names": names}
    workers = thread_option(threads)
    opened = open_source(source, key, threads=workers, **options)
    if key is None and isinstance(source, Table):
        parts = source._searcher.parts
    else:
        parts = resolve_key(opened, key)
    recipe = None
    paths = tuple(file.path for file in opened.listed or opened.files if file.path)
    if opened.reading is not None and paths and len(paths) == len(opened.files):
        window, is_shards = (0, opened.rows), bool(opened.listed)
        recipe = Recipe(paths, stamps_of(opened), {"key": key, **options}, window, is_shards)
    table = Table(opened, parts, assume_sorted, workers, recipe)
    table._owns_files = opened.reading is not None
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
