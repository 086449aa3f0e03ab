"""A source as a pandas DataFrame, with nothing lost: no integer becomes a float for its nulls."""

from typing import Any

import numpy as np

from .._columns import gather, pyarrow_bridge
from .._columns.column import Column
from .._columns.types import ORDERED, Kind
from .._columns.values import python_values, to_array, zone_of
from .._formats.reader import Reader
from .._runtime.extras import require


def _values(pandas: Any, column: Column, threads: int) -> Any:
    type = column.type
    if type.entries and type.field and not type.is_nested:
        dictionary = gather.Dictionary(type)
        codes = np.ma.filled(to_array(dictionary.encode(column), None, threads), -1)
        categories = pandas.Index(_values(pandas, dictionary.entries, threads))
        return pandas.Categorical.from_codes(codes, categories, bool(type.field.flags & ORDERED))
    if type.kind is Kind.TEXT and pandas.StringDtype().storage == "pyarrow":
        return pandas.array(pyarrow_bridge.to_valid_text(gather.gather_strings(column)), "str")
    array = to_array(column, None, threads)
    if (
        array.ndim > 1
        or array.dtype.kind in "SV"
        or (array.dtype.kind == "U" and np.ma.is_masked(array))
    ):
        return np.fromiter(python_values(array, type), object, len(array))
    values = np.ma.getdata(array).astype(array.dtype.newbyteorder("="), copy=False)
    if type.zone is not None:
        return pandas.DatetimeIndex(values, tz="UTC").tz_convert(zone_of(type.zone)).array
    if np.ma.is_masked(array) and type.kind in (Kind.INTEGER, Kind.BOOLEAN):
        nullable = (
            pandas.arrays.IntegerArray if type.kind is Kind.INTEGER else pandas.arrays.BooleanArray
        )
        return nullable(values, np.ma.getmaskarray(array))
    return values


def to_frame(reader: Reader, threads: int) -> Any:
    pandas = require("pandas", "to_pandas")
    values = reader.each(
        lambda at: _values(pandas, reader.column(at, threads), threads), range(len(reader.names))
    )
    reader.check()
    frame = pandas.DataFrame(dict(enumerate(values)), copy=False)
    frame.columns = reader.names
    return frame
