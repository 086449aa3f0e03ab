"""binsearch.searchsorted for what the core's entry point leaves to Python."""

from typing import Any, Literal

import numpy as np

from .. import _core
from .._columns.column import column_of_array, with_entries
from .._columns.from_python import column_of, exact_array, holds_objects, is_arrow, is_pandas_vector
from .._columns.types import Kind
from .._runtime.settings import thread_option
from ..errors import ArgumentError, FormatError, NotSortedError
from .queries import as_parts, column_target, count_of
from .request import LEFT, RIGHT, choice


def searchsorted(
    a: Any,
    v: Any,
    side: Literal["left", "right"] = "left",
    sorter: Any = None,
    *,
    threads: int | None = None,
) -> Any:
    request = (LEFT, RIGHT)[choice("side", side, ("left", "right"))]
    workers = thread_option(threads)
    if not is_pandas_vector(a) and not is_arrow(a):
        is_strings = isinstance(a, (list, tuple)) and len(a) > 0 and isinstance(a[0], (str, bytes))
        a = np.asarray(a if is_strings else exact_array(a, "a"))
        if a.ndim != 1:
            raise ArgumentError(f"a must have one dimension, not {a.ndim}")
    column = None if holds_objects(getattr(a, "dtype", None)) else column_of(a, "the array")
    is_complex = isinstance(v, (np.ndarray, complex)) and np.iscomplexobj(v)
    if column is None or column.type.values.kind is Kind.OTHER or is_complex:
        found = np.searchsorted(a, v, side, sorter)  # only NumPy knows how these compare
        return found if isinstance(found, np.ndarray) else int(found)
    if sorter is not None:
        rows = np.asarray(sorter)
        if rows.shape != (column.rows,) or (rows.dtype.kind not in "iu" and rows.size):
            raise ArgumentError("sorter must be an integer array as long as a")
        column = with_entries(column_of_array(rows, "the array"), column) if rows.size else column
    keys = list(v) if isinstance(v, tuple) else as_parts(v)
    targets = (column_target(column),)
    fences = _core.fences_worth_building(count_of(keys))
    try:
        index = _core.build_index(targets, (), _core.TRUST, False, fences, True, workers, None)
        if isinstance(index, int):
            raise NotSortedError(f"the array has a value after its nulls, at row {index}", index)
        return index.answer(request, keys, workers)
    except FormatError:
        if sorter is None:
            raise
        raise ArgumentError("sorter holds an index that is out of range") from None
