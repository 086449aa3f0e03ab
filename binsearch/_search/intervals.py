"""Ranges that hold nothing, such as [10, 10), may lie anywhere among those that do."""

__lazy_modules__ = ["binsearch._search.secondary"]

from typing import Any, NamedTuple

import numpy as np

from .._columns.column import column_of_array
from .._columns.types import Array
from .._columns.values import to_array
from .._formats.reader import ColumnsReader
from ..errors import OverlapError
from .mapped import MappedSearcher
from .request import Request, boxed
from .searcher import Searcher
from .secondary import rows_at


class Ranges(NamedTuple):
    """Rows whose ranges are known to lie apart."""

    searcher: Searcher
    end: int
    rows: Array | None = None  # of the whole table, where these are not all

    def answer(self, request: Request, keys: Any) -> Any:
        if self.rows is None:
            return self.searcher.answer_intervals(request, keys, self.end)
        found = self.searcher.answer_intervals(request._replace(missing=-1), keys, self.end)
        return boxed(np.where(np.less(found, 0), request.missing, self.rows[found]))


def _without_empty(searcher: Searcher, end: int) -> Ranges | None:
    reader, last = searcher.reader, searcher.parts[-1]
    columns = [reader.column(at) for at in (*(part.position for part in searcher.parts), end)]
    starts, ends = last.field_of(to_array(columns[-2])), to_array(columns[-1])
    if starts.dtype.kind != ends.dtype.kind:  # NumPy would compare them as floats
        starts, ends = starts.astype(object), ends.astype(object)
    differ = np.ma.filled(starts != ends, True).reshape(reader.rows, -1).any(axis=1)
    rows = np.flatnonzero(differ)
    if not 0 < len(rows) < reader.rows:
        return None
    names = [reader.names[part.position] for part in searcher.parts] + [reader.names[end]]
    kept = [rows_at(column, column_of_array(rows, column.label)) for column in columns]
    subset = ColumnsReader(reader.label, reader.format, names, kept)
    subset.files, subset.file_starts = reader.files, [0] * len(reader.files)
    parts = [part._replace(position=at) for at, part in enumerate(searcher.parts)]
    return Ranges(MappedSearcher(subset, parts, False, searcher.threads, None), len(parts), rows)


def _find_ranges(searcher: Searcher, end: int, may_touch: bool) -> Ranges:
    row = searcher.find_overlap(end, may_touch)
    if row is None:
        return Ranges(searcher, end)
    ranges = _without_empty(searcher, end) if may_touch else None
    if ranges and ranges.rows is not None:
        row = ranges.searcher.find_overlap(ranges.end, may_touch)
        if row is None:
            return ranges
        row = int(ranges.rows[row])
    hint = "" if may_touch else "; if ranges only touch, pass inclusive='left'"
    hint += "; where they nest, pass keep='narrowest'"
    raise OverlapError(
        f"{searcher.reader.column_label(end)}: the range in row {row} overlaps the next one "
        f"or ends before it starts{hint}",
        row,
    )


def ranges_apart(searcher: Searcher, end: int, may_touch: bool) -> Ranges:
    """Raises OverlapError unless each key can lie in one range at most. Checks only once."""
    known = searcher.checked_ranges
    for case in ((end, False), (end, may_touch)):
        if case in known:
            return known[case] or Ranges(searcher, end)
    ranges = _find_ranges(searcher, end, may_touch)
    known[end, may_touch] = None if ranges.rows is None else ranges  # with no cycle of references
    return ranges
