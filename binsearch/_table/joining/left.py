"""The left side of a join, which also decides what kind of thing the result is."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._columns import gather
from ..._columns.column import Column, column_of_array
from ..._columns.from_python import column_of, is_pandas
from ..._columns.scalars import is_instance
from ..._columns.types import TIME_KINDS, Array, Kind
from ..._formats.reader import ColumnsReader, Reader
from ..._runtime.extras import require
from ..._search.key import resolve_key
from ..._search.opening import open_reader
from ...errors import ColumnError
from .. import fetching
from ..table import Table
from ..to_pandas import to_frame

FRAME_LIBRARIES = ("pandas", "polars", "pyarrow", "duckdb", "_duckdb", "dask", "narwhals")


def collected(source: Any) -> Any:
    """A lazy frame, a dataset or a stream of batches as a frame. Anything else as it is."""
    if type(source).__module__.partition(".")[0] not in FRAME_LIBRARIES:
        return source
    if is_instance(source, "pyarrow.dataset", "Dataset"):
        return source.to_table()
    if any(is_instance(source, "pyarrow", name) for name in ("RecordBatch", "RecordBatchReader")):
        return require("pyarrow", "").table(source)
    if is_pandas(source, "DataFrame"):
        return source
    narwhals = require("narwhals", "joining frames")
    frame = narwhals.from_native(source, pass_through=True)
    frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
    return narwhals.to_native(frame, pass_through=True)


def with_gaps_as_nulls(column: Column, is_from_pandas: bool) -> Column:
    """NumPy spells a missing time NaT, and pandas spells a missing float NaN."""
    type = column.type
    if type.field or not (type.kind in TIME_KINDS or (is_from_pandas and type.kind is Kind.FLOAT)):
        return column
    values, valid = gather.flat_values(column)
    return column_of_array(values, column.label, valid & (values == values))


class Left(ABC):
    names: Sequence[Any]
    rows: int

    @abstractmethod
    def _column(self, name: Any) -> Column: ...

    @abstractmethod
    def row_bytes(self) -> int:
        """About as many as a row takes."""

    @abstractmethod
    def result(self, which: Array | None, added: Reader) -> Any:
        """Those rows, or else all, with more columns beside them."""

    def column(self, name: Any) -> Column:
        if list(self.names).count(name) != 1:
            some = "several columns named" if name in self.names else "no column"
            raise ColumnError(f"left has {some} {name!r}; its columns are {list(self.names)}")
        return with_gaps_as_nulls(self._column(name), isinstance(self, PandasFrame))


class PandasFrame(Left):
    """An index that only counts rows is made anew. Any other stays, and can be joined on."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.rows = frame, len(frame)
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        self.names = [*frame.columns, *levels]

    def _column(self, name: Any) -> Column:
        frame = self._frame
        values = frame[name] if name in frame else frame.index.get_level_values(name)
        return column_of(values, f"column {name!r} of left")

    def row_bytes(self) -> int:
        return int(self._frame.memory_usage().sum()) // max(self.rows, 1)

    def result(self, which: Array | None, added: Reader) -> Any:
        frame = self._frame if which is None else self._frame.take(which)
        if frame.index.names == [None] and frame.index.dtype.kind in "iu":
            frame = frame.reset_index(drop=True)
        more = [to_frame(added, 0).set_axis(frame.index)] if added.names else []
        return require("pandas", "").concat([frame, *more], axis=1)


class ArrowFrame(Left):
    """Of polars or pyarrow."""

    def __init__(self, frame: Any) -> None:
        self._narwhals = require("narwhals", "joining frames")
        self._frame = self._narwhals.from_native(frame, eager_only=True)
        self.names, self.rows = self._frame.columns, len(frame)

    def _column(self, name: Any) -> Column:
        return column_of(self._frame[name].to_native(), f"column {name!r} of left")

    def row_bytes(self) -> int:
        return int(self._frame.estimated_size()) // max(self.rows, 1)

    def result(self, which: Array | None, added: Reader) -> Any:
        frame, narwhals = self._frame, self._narwhals
        if which is not None:
            frame = frame[narwhals.new_series("", which, backend=frame.implementation)]
        if added.names:
            more = narwhals.from_arrow(Table(added, []), backend=frame.implementation)
            frame = narwhals.concat([frame, more], how="horizontal")
        return frame.to_native()


class Source(Left):
    """Whatever else `open` takes."""

    def __init__(self, source: Any) -> None:
        reader = self._reader = open_reader(source, None, as_listed=True)
        self._parts = (
            source._searcher.parts if isinstance(source, Table) else resolve_key(reader, None)
        )
        self.names, self.rows = reader.names, reader.rows

    def _column(self, name: Any) -> Column:
        return self._reader.column(self._reader.position(name))

    def row_bytes(self) -> int:
        return row_bytes(self._reader, range(len(self.names)))

    def result(self, which: Array | None, added: Reader) -> Table:
        reader = self._reader
        rows = np.arange(reader.rows) if which is None else which
        own = fetching.rows_of(reader, range(len(reader.names)), rows, None, 0)
        more = [added.column(at) for at in range(len(added.names))]
        names = [*reader.names, *added.names]
        return Table(ColumnsReader("the joined rows", "memory", names, own + more), self._parts)


def row_bytes(reader: Reader, positions: Sequence[int]) -> int:
    """About as many as a copy of a row takes. Only mapped text shows its size at no cost."""
    sizes = (
        gather.size_of(whole) // max(reader.rows, 1)
        if reader.is_mapped and (whole := reader.whole(at))
        else reader.types[at].width + 16 * reader.types[at].is_variable
        for at in positions
    )
    return sum(sizes)


def left_of(source: Any) -> Left:
    source = collected(source)
    if is_pandas(source, "DataFrame"):
        return PandasFrame(source)
    if is_instance(source, "polars", "DataFrame") or is_instance(source, "pyarrow", "Table"):
        return ArrowFrame(source)
    return Source(source)
