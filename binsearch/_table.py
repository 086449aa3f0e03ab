"""Table: a sorted source and its key."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, overload

import numpy as np

from . import _core, _gather, _scalars, _take
from ._key import KeySpec, Part, check_ordered, describe_key
from ._queries import as_parts, is_many
from ._request import CONTAINS, FIND, LEFT, MISSING, RIGHT, Request
from ._search import MappedSearcher, Order, Searcher, ends_target, searcher_for
from ._source import FEW_FILES, Source
from ._take import NO_DEFAULT
from ._types import STRING_KINDS, TIME_KINDS, Array, Kind
from .errors import ArgumentError, KeyTypeError, MissingKeyError, RowError, StaleIndex

Inclusive = Literal["both", "neither", "left", "right"]
Direction = Literal["backward", "forward", "nearest"]
PLAIN_KEYS = (int, float, list, np.ndarray)
UNCHANGING = (int, float, np.number, type(NO_DEFAULT))


def choice(name: str, value: object, options: Sequence[str]) -> int:
    if not isinstance(value, str) or value not in options:
        raise ArgumentError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")
    return options.index(value)


def _included_ends(inclusive: str) -> tuple[bool, bool]:
    ends = choice("inclusive", inclusive, ("neither", "left", "right", "both"))
    return bool(ends & 1), bool(ends & 2)


def _missing_row(missing: int | None) -> int:
    if missing is not None and not (
        isinstance(missing, (int, np.integer)) and MISSING <= missing < 0
    ):
        raise ArgumentError(f"missing must be a negative int64, not {missing}")
    return MISSING if missing is None else int(missing)


class Table(_core.TableBase):
    """Sorted rows, and the questions that a key can put to them. `binsearch.open` makes one.

    One key gives a Python value. An array, list or Series of keys gives an array of its shape.
    A composite key is a tuple with a scalar or an array for each part; a shorter one is a prefix.
    """

    __module__ = "binsearch"
    _last_interval: tuple[Any, Any, Any] = None, None, None  # checked, for as long as that index

    def __init__(
        self,
        source: Source,
        parts: Sequence[Part],
        assume_sorted: bool = False,
        threads: int = 0,
        recipe: Any = None,
        inherited: Order | None = None,
    ) -> None:
        self._open: Searcher | None = searcher_for(source, parts, assume_sorted, threads, inherited)
        self._label = source.label
        self._threads = threads
        self._recipe = recipe  # how another process can open the same rows
        self._owns_files = False

    @property
    def _searcher(self) -> Searcher:
        searcher = self._open
        if searcher is None:
            raise ArgumentError(f"the table of {self._label} is closed; open it again")
        return searcher

    @property
    def _source(self) -> Source:
        return self._searcher.source

    def _arm(self, searcher: Searcher) -> None:
        """Lets the core answer the next calls by itself."""
        searcher = searcher.resident or searcher
        if isinstance(searcher, MappedSearcher) and len(searcher.source.files) <= FEW_FILES:
            order = searcher.order
            self._settled = searcher.settled and order is not None and not any(order.key.by_entry)
            self._index = searcher.index
            if self._open is None:
                self._index = None

    def _ask(self, request: Request, keys: Any) -> Any:
        searcher = self._searcher
        if len(searcher.parts) > 1 or not isinstance(keys, np.ndarray):
            keys = as_parts(keys, len(searcher.parts))
        try:
            return searcher.answer(request, keys)
        finally:
            self._arm(searcher)

    def _searchsorted(self, k: Any, side: Literal["left", "right"] = "left") -> Any:
        request = (LEFT, RIGHT)[choice("side", side, ("left", "right"))]
        k = as_parts(k, len(self._searcher.parts))
        positions = self._ask(request, k)
        self._searcher.prepare().key.check_placeable(k)
        return positions

    def _find(
        self, k: Any, keep: Literal["first", "last"] = "first", *, missing: int | None = None
    ) -> Any:
        after = bool(choice("keep", keep, ("first", "last")))
        return self._ask(Request(_core.FIND, after, _missing_row(missing)), k)

    def _contains(self, k: Any) -> Any:
        return self._ask(CONTAINS, k)

    def _equal_range(self, k: Any) -> tuple[Any, Any]:
        searcher = self._searcher
        try:
            start, stop = searcher.answer_each((LEFT, RIGHT), as_parts(k, len(searcher.parts)))
        finally:
            self._arm(searcher)
        return start, stop

    def _count(self, k: Any) -> Any:
        start, stop = self._equal_range(k)
        stop -= start
        return stop

    def _lookup(self, k: Any, column: str | int, default: Any = NO_DEFAULT) -> Any:
        source = self._source
        position = source.position(column)
        column = column if isinstance(column, str) else position
        k = as_parts(k, len(self._searcher.parts))
        is_direct = not source.decoded or self._searcher.resident
        direct = _take.direct_lookup(source, position, default) if is_direct else None
        try:
            if direct is None:
                return _take.values_at(source, position, self.find(k), default, self._threads)
            values = self._ask(direct, k)
        except RowError:
            raise self._first_miss(k) from None
        stored, dtype, fill = direct.detail
        if dtype.kind in "biuf" and dtype.itemsize <= 8 and isinstance(default, UNCHANGING):
            given = ... if default is NO_DEFAULT else default
            self._last_lookup = column, given, stored, np.empty(0, dtype), fill
        if values.ndim:
            return values
        return _gather.python_values(values.reshape(1), source.types[position])[0]

    def _first_miss(self, keys: Any) -> MissingKeyError:
        rows = self._ask(FIND, keys)
        if rows is None or isinstance(rows, int):
            what = f"the key {keys!r}"
        else:
            misses = np.flatnonzero(rows < 0)
            what = f"{len(misses)} of the keys, the first at position {misses[:1].sum()}"
            if isinstance(keys, (list, np.ndarray)) and rows.ndim == 1 and len(misses):
                what += f" ({keys[misses[0]]})"
        return MissingKeyError(f"{self._label} lacks {what}; pass default= to fill misses")

    def between(self, lo: Any = None, hi: Any = None, inclusive: Inclusive = "both") -> "Table":
        """The rows whose key lies from `lo` to `hi`, without a copy. None is unbounded."""
        start, stop = self._rows_between(lo, hi, inclusive)
        return self[start:stop]

    def _rows_between(self, lo: Any, hi: Any, inclusive: str) -> tuple[int, int]:
        searcher = self._searcher
        order = searcher.prepare()
        if type(lo) is type(hi) is int and order.key.types[0].kind is Kind.INTEGER:
            is_plain = inclusive == "both" and not (order.descending or order.key.by_entry[0])
            if is_plain:  # integers have no NaN to keep clear of
                first = self.searchsorted(lo)
                return first, max(first, self.searchsorted(hi, "right"))
        bounds = list(zip(map(_bound, (lo, hi)), _included_ends(inclusive)))
        (near, with_near), (far, with_far) = bounds[::-1] if order.descending else bounds
        start = self._searchsorted(near, "left" if with_near else "right") if near else None
        stop = self._searchsorted(far, "right" if with_far else "left") if far else None
        leading = order.key.types[0]
        if leading.kind in (Kind.FLOAT, *TIME_KINDS) and not order.key.by_entry[0]:
            no_value = np.nan if leading.kind is Kind.FLOAT else np.array("NaT", leading.dtype)[()]
            last = self._ask(LEFT, no_value)
        else:
            self._ask(LEFT, None)  # in memory, this notices rows that have changed
            last = searcher.stop
        start = searcher.first if start is None else start
        stop = last if stop is None else min(stop, last)
        if any(_scalars.is_null(part) or part != part for part in near + far):
            stop = start
        return start, max(start, stop)

    def _asof(
        self,
        k: Any,
        direction: Direction = "backward",
        tolerance: Any = None,
        allow_exact_matches: bool = True,
        *,
        missing: int | None = None,
    ) -> Any:
        way = choice("direction", direction, ("backward", "forward", "nearest"))
        k = as_parts(k, len(self._searcher.parts))
        limit = None
        if tolerance is not None or direction == "nearest":
            key = self._searcher.prepare().key
            last = min(len(k), len(key.parts)) - 1 if isinstance(k, tuple) else 0
            type, label = key.types[last], key.labels[last]
            if key.by_entry[last] or type.kind in STRING_KINDS:
                raise KeyTypeError(f"{label} is {type}, whose values have no distance")
            if type.width > 16:
                raise KeyTypeError(f"{label} is {type}; distances need 38 digits or fewer")
            if tolerance is not None:
                limit = _scalars.convert_tolerance(tolerance, type, label)
        exact = bool(allow_exact_matches)
        return self._ask(Request(_core.ASOF, False, _missing_row(missing), way, exact, limit), k)

    def find_interval(
        self, k: Any, end: str | int, inclusive: Inclusive = "both", *, missing: int | None = None
    ) -> Any:
        """The row whose range, from its key to its `end` column, holds each key.

        Ranges that overlap raise ValueError. Leading parts of a composite key must match exactly.
        """
        asked, index, request = self._last_interval
        is_again = index is self._index and asked == (end, inclusive, missing)
        if is_again and index and type(k) in PLAIN_KEYS:
            try:
                return index.answer(request, k, self._threads)
            except StaleIndex:
                pass
        searcher = self._searcher
        position = searcher.source.position(end)
        check_ordered(searcher.source, position)
        with_start, with_end = _included_ends(inclusive)
        k = as_parts(k, len(searcher.parts))
        if len(searcher.parts) > 1 and not (isinstance(k, tuple) and len(k) == len(searcher.parts)):
            raise ArgumentError(f"find_interval needs a tuple with every part of {self.key!r}")
        request = Request(
            _core.INTERVAL,
            missing=_missing_row(missing),
            allow_exact=with_start,
            end_inclusive=with_end,
        )
        may_touch = not (with_start and with_end)
        try:
            searcher.check_apart(position, may_touch)
            rows = searcher.answer_intervals(request, k, position)
            searcher.check_apart(position, may_touch)  # the search may have found the rows changed
        finally:
            self._arm(searcher)
        if self._settled and len(searcher.parts) == 1 and not searcher.source.decoded:
            ends = ends_target(searcher.source, position, searcher.source.piece(0, position))
            self._last_interval = (
                (end, inclusive, missing),
                self._index,
                request._replace(detail=ends),
            )
        return rows

    def take(
        self,
        rows: Any,
        columns: Sequence[str | int] | str | None = None,
        fill_value: Any | Mapping[str, Any] = NO_DEFAULT,
    ) -> "Table":
        """A copy of these rows. A negative row is missing: an error, or else `fill_value`.

        `fill_value` may be None for nulls, or a dict with a value for each column.
        """
        searcher = self._searcher
        source = searcher.source
        wanted = [columns] if isinstance(columns, (str, int)) else columns
        positions = [
            *(range(len(source.names)) if wanted is None else map(source.position, wanted))
        ]
        taken = _take.rows_of(source, positions, rows, fill_value, self._threads)
        parts = [Part(0)] if positions else []
        if all(part.position in positions for part in searcher.parts):
            parts = [
                part._replace(position=positions.index(part.position)) for part in searcher.parts
            ]
        return Table(taken, parts, threads=self._threads)

    def column(self, name: str | int, copy: bool | None = None) -> Array:
        """A column as a NumPy array: a read-only view wherever its bytes allow.

        `copy=True` always gives a writable copy; `copy=False` raises where there is no view.
        """
        source = self._source
        position = source.position(name)
        view = None if copy else source.view(position)
        if view is None and copy is False:
            raise ArgumentError(
                f"{source.column_label(position)} is not one run of NumPy values, so it has no "
                "view; use chunks(), or allow a copy"
            )
        if view is None:
            view = _gather.to_array(source.column(position, self._threads), None, self._threads)
            view.flags.writeable = bool(copy)
        source.check()
        return view

    def chunks(self, name: str | int) -> list[Array]:
        """A column as one array for each batch, row group or shard; views where they can be."""
        source = self._source
        column = source.column(source.position(name), self._threads)
        parts = (column.pick_chunks(slice(at, at + 1)) for at in range(len(column.chunks)))
        arrays = [_take.read_only(part) for part in parts if part.rows]
        source.check()
        return arrays

    @overload
    def __getitem__(self, item: str) -> Array: ...
    @overload
    def __getitem__(self, item: slice) -> "Table": ...
    def __getitem__(self, item: str | slice) -> "Array | Table":
        if isinstance(item, str):
            return self.column(item)
        if not isinstance(item, slice):
            raise KeyTypeError("a table takes a column name or a slice; for rows, use take()")
        searcher = self._searcher
        try:
            start, stop, step = item.indices(searcher.source.rows)
        except TypeError:
            raise KeyTypeError("a slice counts rows; to go by key, use between()") from None
        if step != 1:
            raise ArgumentError("a slice of a table has no step; use take()")
        stop = max(start, stop)
        return Table(
            searcher.source.slice(start, stop),
            searcher.parts,
            searcher.assume_sorted,
            self._threads,
            self._recipe and self._recipe.sliced(start, stop),
            searcher.order or searcher.inherited,
        )

    __iter__ = None  # or Python would count rows through __getitem__

    def __len__(self) -> int:
        return self._source.rows

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return list(self._source.names)

    @property
    def dtype(self) -> np.dtype[Any]:
        """A structured dtype with the type of the array that each column gives."""
        source = self._source
        names = [
            name if source.names.count(name) == 1 else f"{name}.{at}"
            for at, name in enumerate(source.names)
        ]
        return np.dtype({"names": names, "formats": [type.values.dtype for type in source.types]})

    @property
    def key(self) -> KeySpec:
        """The key, as `open` takes it."""
        return describe_key(self._source.names, self._searcher.parts)  # type: ignore[no-any-return]

    @property
    def descending(self) -> bool:
        """Whether the key falls. Asking proves the order, if nothing has yet."""
        return self._searcher.prepare().descending

    def verify(self) -> None:
        """Proves the order anew, whatever was assumed or remembered. Raises NotSortedError."""
        searcher = self._searcher
        try:
            searcher.prove()
        finally:
            self._arm(searcher)

    def close(self) -> None:
        """Lets go of the file. Views and slices that were taken stay valid."""
        searcher, self._open, self._index = self._open, None, None
        self._last_lookup, self._last_interval = None, Table._last_interval
        if searcher is not None and self._owns_files:
            for file in searcher.source.files:
                file.close_descriptor()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def to_pandas(self) -> Any:
        """A copy as a pandas DataFrame. Integers with nulls stay integers."""
        from ._pandas import to_frame

        return to_frame(self._source, self._threads)

    def __arrow_c_schema__(self) -> object:
        from ._arrow_export import schema_of

        return _core.export_schema(schema_of(self._source.names, self._source.types))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        from ._arrow_export import export_stream, schema_of

        source = self._source
        source.check()
        return export_stream(schema_of(source.names, source.types), source.pieces())

    def __reduce__(self) -> tuple[Any, ...]:
        from ._pickling import reduce_table

        return reduce_table(self._searcher, self._recipe)

    def plot(self, ax: Any = None, samples: int = 2000) -> Any:
        """Draws a sample of the key against the row, and marks where the order breaks."""
        from ._plot import plot_key

        return plot_key(self._searcher, ax, samples)

    def __repr__(self) -> str:
        from ._display import as_text

        return (
            f"<closed binsearch.Table of {self._label}>"
            if self._open is None
            else as_text(self._open)
        )

    def _repr_html_(self) -> str | None:
        from ._display import as_html

        return as_html(self._open) if self._open else None

    def _ipython_key_completions_(self) -> list[str]:
        return [] if self._open is None else self.columns


def _bound(value: Any) -> tuple[Any, ...]:
    """A bound of between as a tuple. Trailing parts that are None leave a prefix."""
    parts = value if isinstance(value, tuple) else (value,)
    while parts and parts[-1] is None:
        parts = parts[:-1]
    if any(map(is_many, parts)):
        raise KeyTypeError("between takes one key for each bound; for many, use searchsorted")
    return parts
