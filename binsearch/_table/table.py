"""Table: a sorted source and its key."""

__lazy_modules__ = [
    "binsearch._columns.arrow_export",
    "binsearch._columns.values",
    "binsearch._search.secondary",
    "binsearch._table.display",
    "binsearch._table.plot",
    "binsearch._table.to_pandas",
]

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from operator import methodcaller
from typing import Any, Self

import numpy as np

from .. import _core
from .._columns.arrow_export import export_stream, schema_of
from .._columns.types import Array
from .._columns.values import as_view, to_array
from .._formats.reader import Reader
from .._search.key import KeySpec, Part, describe_key, resolve_key
from .._search.opening import searcher_for
from .._search.searcher import Order, Searcher
from .._search.secondary import secondary_searcher
from ..errors import ArgumentError, KeyTypeError
from . import fetching, pickling
from .display import as_html, as_text
from .fetching import NO_DEFAULT
from .matches import Matches
from .pickling import FileReference
from .plot import plot_key
from .questions import Plan
from .slices import Copied, Opened
from .to_pandas import to_frame

Columns = Sequence[str | int] | str | None


class Table(Matches):
    """Sorted rows, and the questions that a key can put to them. `binsearch.open` makes one.

    One key gives a Python value. An array, list or Series of keys gives an array of its shape.
    A composite key is a tuple with a scalar or an array for each part; a shorter one is a prefix.
    """

    __module__ = "binsearch"
    _whole: Opened | None = None  # a slice or a take has none until it needs one
    _label = ""  # once it is closed
    _owns_files = False
    _ordered_from: Table | None = None  # that `by` was called on

    def __init__(
        self,
        reader: Reader,
        parts: Sequence[Part],
        assume_sorted: bool = False,
        threads: int = 0,
        reference: FileReference | None = None,
        inherited: Order | None = None,
    ) -> None:
        self._threads = threads
        self._whole = Opened(
            searcher_for(reader, parts, assume_sorted, threads, inherited), reference
        )
        self._rows = self._whole.rows()

    def _completed(self) -> Opened:
        whole, rows = self._whole, self._rows
        if rows is None or self._label:
            raise ArgumentError(f"the table of {self._label} is closed; open it again")
        if whole is None:
            whole = self._whole = rows[0].maker.part(*rows[1:])
            self._rows = whole.rows()
            if self._label:  # by another thread, just now
                self.close()
        return whole

    @property
    def _searcher(self) -> Searcher:  # type: ignore[override]
        return (self._whole or self._completed()).searcher

    @property
    def _reader(self) -> Reader:
        return self._searcher.reader

    def _positions(self, columns: Columns) -> list[int]:
        reader = self._reader
        wanted = [columns] if isinstance(columns, (str, int)) else columns
        return [*(range(len(reader.names)) if wanted is None else map(reader.position, wanted))]

    def _plan_take(self, rows: Any, columns: Columns = None, fill_value: Any = NO_DEFAULT) -> Plan:
        is_fixed = columns is None or isinstance(columns, (str, int, tuple))
        is_usual = fill_value is NO_DEFAULT or fill_value is None
        if not (is_fixed and is_usual) or not self._reader.is_watched:
            return None
        positions = self._positions(columns)
        return Copied.of(self._searcher, positions).plan(self._reader, positions)

    def _take(
        self, rows: Any, columns: Columns = None, fill_value: Any | Mapping[str, Any] = NO_DEFAULT
    ) -> Table:
        positions = self._positions(columns)
        taken = Copied.of(self._searcher, positions)
        copies = fetching.rows_of(self._reader, positions, rows, fill_value, self._threads)
        return Table(taken.reader(copies), taken.parts, threads=self._threads)

    def _sibling(self, topic: Any, make: Callable[[], Searcher]) -> Table:
        """A table over these rows with another searcher, which is made once."""
        searcher, table = self._searcher, Table.__new__(Table)
        with searcher.lock:
            if topic not in searcher.siblings:
                searcher.siblings[topic] = make()
        table._threads, table._whole = self._threads, Opened(searcher.siblings[topic], None)
        table._rows = table._whole.rows()
        return table

    def _keyed(self, parts: Sequence[Part]) -> Table:
        """The rows in their stored order, under another key."""
        return self._sibling(
            tuple(parts), lambda: searcher_for(self._reader, parts, False, self._threads)
        )

    def by(self, key: KeySpec) -> Table:
        """The same rows in ascending order of another key. Equal keys keep their stored order.

        This table need not be sorted at all. No column is copied, and for a file the order is
        remembered in the cache folder. Row numbers of the result count in the new order.
        """
        if key is None:
            raise ArgumentError("by needs a key")
        (searcher, reference), reader = self._completed(), self._reader
        parts = resolve_key(reader, key)
        table = self._sibling(
            ("by", parts), lambda: secondary_searcher(reader, parts, self._threads)
        )
        table._ordered_from = Table(reader, searcher.parts, False, self._threads, reference)
        return table

    def column(self, name: str | int, copy: bool | None = None) -> Array:
        """A column as a NumPy array: a read-only view wherever its bytes allow.

        `copy=True` always gives a writable copy; `copy=False` raises where there is no view.
        """
        return self[name] if copy is None and type(name) is str else self._column(name, copy)

    def _column(self, name: str | int, copy: bool | None) -> Array:
        reader = self._reader
        position = reader.position(name)
        view = as_view(reader.column(position)) if reader.is_mapped and not copy else None
        if view is None and copy is False:
            raise ArgumentError(
                f"{reader.column_label(position)} is not one run of NumPy values, so it has no "
                "view; use chunks(), or allow a copy"
            )
        if view is None:
            view = to_array(reader.column(position, self._threads), None, self._threads)
            view.flags.writeable = bool(copy)
        reader.check()
        return view

    def chunks(self, name: str | int) -> list[Array]:
        """A column as one array for each batch, row group or shard; views where they can be."""
        reader = self._reader
        position = reader.position(name)
        if reader.is_mapped:
            column = reader.column(position)
            parts = (column.pick_chunks(slice(at, at + 1)) for at in range(len(column.chunks)))
        else:
            spans = pairwise(reader.spans([None]).tolist())
            parts = (reader.between(position, *span, self._threads) for span in spans)
        arrays = [fetching.read_only(part) for part in parts if part.rows]
        reader.check()
        return arrays

    def _item(self, item: Any) -> Array:
        if isinstance(item, str):
            return self._column(item, None)
        if not isinstance(item, slice):
            raise KeyTypeError("a table takes a column name or a slice; for rows, use take()")
        try:
            item.indices(len(self))
        except TypeError:
            raise KeyTypeError("a slice counts rows; to go by key, use between()") from None
        raise ArgumentError("a slice of a table has no step; use take()")

    __iter__ = None  # or Python would count rows through __getitem__

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self._reader.names)

    @property
    def dtype(self) -> np.dtype[Any]:
        """A structured dtype with the type of the array that each column gives."""
        reader = self._reader
        formats = [type.values.dtype for type in reader.types]
        return np.dtype({"names": reader.distinct_names, "formats": formats})

    @property
    def key(self) -> KeySpec:
        """The key, as `open` takes it."""
        return describe_key(self._reader.names, self._searcher.parts)  # type: ignore[no-any-return]

    @property
    def descending(self) -> bool:
        """Whether the key falls. Asking proves the order, if nothing has yet."""
        return self._searcher.prepare().descending

    def verify(self) -> None:
        """Proves the order anew, whatever was assumed or remembered. Raises NotSortedError."""
        searcher = self._searcher
        searcher.siblings.clear()
        searcher.reader.revalidate(at_once=True)
        try:
            searcher.prove()
        finally:
            self._share_index(searcher)

    def close(self) -> None:
        """Lets go of the file. Views and slices that were taken stay valid."""
        whole, rows = self._whole, self._rows
        if rows is not None:
            self._label = rows[0].maker.label
        self._rows = self._whole = self._index = self._ordered_from = None
        if whole is not None and self._owns_files:
            for file in whole.searcher.reader.local_files:
                file.close_descriptor()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def to_pandas(self) -> Any:
        """A copy as a pandas DataFrame. Integers with nulls stay integers."""
        return to_frame(self._reader, self._threads)

    def __arrow_c_schema__(self) -> object:
        return _core.export_schema(schema_of(self._reader.names, self._reader.types))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader = self._reader
        reader.check()
        return export_stream(schema_of(reader.names, reader.types), reader.batches())

    def __reduce__(self) -> tuple[Any, ...]:
        if self._ordered_from is not None:
            return methodcaller("by", self.key), (self._ordered_from,)
        return restore_table, pickling.state_of(*self._completed())

    def plot(self, ax: Any = None, samples: int = 2000) -> Any:
        """Draws a sample of the key against the row, and marks where the order breaks."""
        return plot_key(self._searcher, ax, samples)

    def __repr__(self) -> str:
        is_closed = self._rows is None
        return (
            f"<closed binsearch.Table of {self._label}>" if is_closed else as_text(self._searcher)
        )

    def _repr_html_(self) -> str | None:
        return as_html(self._searcher) if self._rows else None

    def _ipython_key_completions_(self) -> list[str]:
        return self.columns if self._rows else []


def restore_table(version: int, rows: Any, *state: Any) -> Table:
    """Pickles name this function."""
    table = Table(*pickling.arguments_of(version, rows, *state))
    table._owns_files = True
    return table
