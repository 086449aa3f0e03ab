"""The columns of a table: how they take in those of new data, and which column is which."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ..._columns.promotion import always_fits, cast, pa, plain, promoted, tick_of, types
from ..._runtime.messages import either, option
from ...errors import ColumnError, ConflictError, FormatError, KeyTypeError

GIGAPI_TIME = "__timestamp"


def as_ticks(values: Any) -> Any:
    return values.cast(pa.int32() if values.type.bit_width == 32 else pa.int64())


def time_tick(schema: Any, name: str, label: str) -> int:
    type = field_of(schema, name, label, "time").type
    if types.is_int64(type) or types.is_uint64(type):
        return 1
    if not (types.is_timestamp(type) or types.is_date(type)):
        raise KeyTypeError(
            f"the time column {name!r} of {label} is {type}; it must be a timestamp, a date, or "
            "Unix nanoseconds as int64"
        )
    return tick_of(type) or 1


def field_of(schema: Any, name: str, label: str, role: str = "") -> Any:
    if name not in schema.names:
        wanted = f"{role} column".strip()
        hint = f". A new table takes another with {option('time_column')}" * (role == "time")
        raise ColumnError(f"{label} has no {wanted} {name!r}; its columns are {schema.names}{hint}")
    return schema.field(name)


def _within(type: Any) -> Iterable[Any]:
    """The type, and every type that is nested in it."""
    yield type
    for at in range(type.num_fields):
        yield from _within(type.field(at).type)


def suits_parquet(type: Any) -> bool:
    """Whether Parquet can store this plain type."""
    return not any(
        types.is_interval(each) or each in (pa.struct([]), pa.binary(0)) for each in _within(type)
    )


def _joined_type(ours: Any, theirs: Any, is_stored: bool = True) -> Any:
    """Merges into Parquet leave out the columns that it cannot store, so no other becomes one."""
    wide = promoted(ours, plain(theirs), is_stored=is_stored)
    if wide is None or types.is_null(ours) or types.is_null(theirs):
        return wide
    return wide if suits_parquet(ours) == suits_parquet(plain(theirs)) else None


def can_hold(ours: Any, values: Any) -> bool:
    type = _joined_type(ours, values.type)
    try:
        return type is not None and cast(values, type, "") is not None
    except KeyTypeError:
        return False


def _check_type(name: str, type: Any, label: str) -> None:
    for each in _within(plain(type)):
        if types.is_union(each):
            raise KeyTypeError(f"the column {name!r} of {label} mixes types; convert it to one")
        if types.is_struct(each) and len(set(each.names)) < len(each):
            raise ColumnError(f"the column {name!r} of {label} has two fields of one name")


def joined(ours: Any, theirs: Any, label: str, is_stored: bool = True) -> Any:
    """The table's columns once they include those of more data, whose values may yet not fit."""
    if ours.equals(theirs):
        return ours
    if len(set(theirs.names)) < len(theirs.names):
        raise ColumnError(f"{label} has two columns of one name: {theirs.names}")
    columns = dict(zip(ours.names, ours.types))
    for name, type in zip(theirs.names, theirs.types):
        known = columns.setdefault(name, pa.null())
        if type == known:
            continue
        _check_type(name, type, label)
        columns[name] = _joined_type(known, type, is_stored)
        if columns[name] is None:
            hint = either("", f", or for a text file name its type with {option('types')}")
            raise KeyTypeError(
                f"the column {name!r} is {type} in {label}, and {known} in the table; convert it"
                + (hint if label == "the data" else "")  # only the append command has that option
            )
    return pa.schema(columns.items())


def committed(stored: Any, checked: Any) -> Any:
    """The columns after a commit whose rows fit `checked`. Others may have committed since."""
    schema = joined(stored, checked, "the data")
    for field in checked:
        type = schema.field(field.name).type
        if not always_fits(field.type, type):
            raise ConflictError(
                f"another writer has just made the column {field.name!r} {type}, which may not "
                f"hold this data's {field.type}; try again"
            )
    return schema


@lru_cache(256)
def _covers(ours: Any, theirs: Any) -> bool:
    return bool(_joined_type(ours, theirs) == ours)


def conformed(table: Any, schema: Any, label: str) -> Any:
    """The rows with just these columns, which are null where they lack one.

    Raises ColumnError if the schema would have to widen, as for a file committed by hand.
    """
    if table.schema.equals(schema):
        return table
    known, columns = dict(zip(table.schema.names, table.columns)), []
    for name, type in zip(schema.names, schema.types):
        values = known.get(name)
        if values is None:
            values = pa.nulls(table.num_rows, type)
        elif values.type != type and not _covers(type, values.type):
            raise ColumnError(
                f"the column {name!r} is {values.type} in {label}, and {type} in the table"
            )
        columns.append(cast(values, type, f"the column {name!r} of {label}"))
    return pa.Table.from_arrays(columns, schema=schema)


def check_storable(rows: Any, format: str, label: str) -> None:
    """Refuses what a read or a merge would fail on, such as text that is not UTF-8."""
    for field, values in zip(rows.schema, rows.columns):
        if format == "parquet" and not suits_parquet(field.type):
            raise KeyTypeError(
                f"the column {field.name!r} of {label} is {field.type}, which Parquet cannot "
                f"store; convert it, or use {option('format', 'arrow')}"
            )
        try:
            values.validate(full=True)
        except pa.ArrowInvalid as error:
            raise FormatError(
                f"the column {field.name!r} of {label} is not valid {field.type}: {error}"
            ) from None


def narrowed(schema: Any, names: Iterable[str]) -> Any:
    return pa.schema([schema.field(name) for name in dict.fromkeys(names)])


def to_text(schema: Any) -> str:
    return base64.b64encode(schema.serialize().to_pybytes()).decode()


@lru_cache(64)
def from_text(text: str) -> Any:
    """A stored type may not be plain, such as a decimal with a negative scale."""
    fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))) if text else []
    return pa.schema([(field.name, plain(field.type)) for field in fields])


class Roles(NamedTuple):
    time: str
    described: str  # the column that the entries' min_time and max_time are of
    key: str
    order: Sequence[str]  # columns that put rows of one key in order

    @classmethod
    def of(cls, state: Mapping[str, Any], given: Mapping[str, str], names: Sequence[str]) -> Roles:
        """`names` are the columns of the files that the table has."""
        default = GIGAPI_TIME if GIGAPI_TIME in names else given.get("time_column", "time")
        described = state.get("time_column", default)
        time = given.get("time_column", described)
        key = state.get("key") or given.get("key", described)
        return cls(time, described, key, state.get("order", [time]))

    def sorting(self, first: Sequence[str], schema: Any) -> list[str]:
        """The columns to sort by, of those in the schema."""
        return [name for name in dict.fromkeys([*first, *self.order]) if name in schema.names]
