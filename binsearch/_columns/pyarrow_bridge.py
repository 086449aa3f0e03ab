"""What is left to pyarrow: Python objects for nested and unusual types."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from .._runtime.extras import require
from ..errors import FormatError, KeyTypeError
from .arrow_export import export_stream, schema_of
from .arrow_import import import_column
from .column import Column, empty_column
from .types import Type


def to_table(
    names: Sequence[str], columns: Sequence[Column], purpose: str, types: Sequence[Type] = ()
) -> Any:
    """The types are the columns' own, or other ways to store the same values."""
    pyarrow = require("pyarrow", purpose)
    stream = export_stream(schema_of(names, types or [each.type for each in columns]), [columns])
    source = SimpleNamespace(__arrow_c_stream__=lambda requested_schema=None: stream)
    try:
        return pyarrow.RecordBatchReader.from_stream(source).read_all()
    except (OSError, pyarrow.ArrowInvalid) as error:
        raise FormatError(f"{columns[0].label}: {error}") from error


def to_schema(names: Sequence[str], types: Sequence[Type]) -> Any:
    return _schema(tuple(names), tuple(types))


@lru_cache(16)
def _schema(names: tuple[str, ...], types: tuple[Type, ...]) -> Any:
    return to_table(
        names, [empty_column(type, "the data") for type in types], "Arrow's types"
    ).schema


def to_chunked(column: Column) -> Any:
    return to_table([""], [column], f"copying {column.label}").column(0)


def to_valid_text(column: Column) -> Any:
    values = to_chunked(column)
    try:
        values.validate(full=True)
    except ValueError as error:
        raise FormatError(f"{column.label} holds text that is not UTF-8: {error}") from None
    return values


def _type_of_times(pyarrow: Any, items: list[Any], label: str) -> Any:
    """pyarrow would drop nanoseconds, times of day and zones to make the items agree."""
    times = [item for item in items if isinstance(item, (date, timedelta)) and item == item]
    if (
        len({(isinstance(time, datetime), getattr(time, "tzinfo", None) is None) for time in times})
        > 1
    ):
        raise KeyTypeError(f"{label} mixes dates, naive times and aware times; convert them to one")
    if not any(getattr(time, "nanosecond", 0) or getattr(time, "nanoseconds", 0) for time in times):
        return None
    if isinstance(times[0], timedelta):
        return pyarrow.duration("ns")
    return pyarrow.timestamp("ns", pyarrow.scalar(times[0]).type.tz)


def from_objects(values: Any, label: str) -> Column:
    pyarrow = require("pyarrow", f"converting {label}")
    type = _type_of_times(pyarrow, values, label) if isinstance(values, list) else None
    try:
        return import_column(pyarrow.array(values, type, from_pandas=True), label)
    except (pyarrow.ArrowException, OverflowError) as error:
        raise KeyTypeError(f"{label} has no one type that holds its values: {error}") from None
