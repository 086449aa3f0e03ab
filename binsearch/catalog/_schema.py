"""The columns of a table: how types from different files agree, and which column is which."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..errors import ArgumentError, ColumnError, KeyTypeError
from ._arrow import compute, pa

GIGAPI_TIME = "__timestamp"
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
types = pa.types
WIDER = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
WIDER[pa.float16()] = pa.float32()


def plain(type: Any) -> Any:
    """The type without a way of storing it that differs from file to file, or cannot be sorted."""
    if types.is_dictionary(type) or types.is_run_end_encoded(type):
        return plain(type.value_type)
    if isinstance(type, pa.BaseExtensionType):
        return plain(type.storage_type)
    if types.is_decimal(type) and type.bit_width < 128:
        return pa.decimal128(type.precision, type.scale)
    if types.is_struct(type):
        return pa.struct([(field.name, plain(field.type)) for field in type])
    if types.is_map(type):
        return pa.map_(plain(type.key_type), plain(type.item_type))
    if types.is_fixed_size_list(type):
        return pa.list_(plain(type.value_type), type.list_size)
    if type.num_fields == 1 and hasattr(type, "value_type"):
        return (pa.list_ if types.is_list(type) else pa.large_list)(plain(type.value_type))
    return WIDER.get(type, type)


def is_text(type: Any) -> bool:
    return bool(types.is_string(type) or types.is_large_string(type))


def is_bytes(type: Any) -> bool:
    return bool(types.is_binary(type) or types.is_large_binary(type))


def tick_of(type: Any) -> int | None:
    """The nanoseconds in one unit of a time, a date or a duration."""
    if types.is_date(type):
        return 86400 * 10**9 if types.is_date32(type) else 10**6
    return NANOSECONDS.get(getattr(type, "unit", ""))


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
        raise ColumnError(f"{label} has no {wanted} {name!r}; its columns are {schema.names}")
    return schema.field(name)


def _joined_type(ours: Any, theirs: Any) -> Any:
    """A type that holds all of ours, and that theirs may be cast to. None if they conflict."""
    if ours == theirs or types.is_null(theirs):
        return ours
    if types.is_null(ours):
        return theirs

    def both(test: Any) -> bool:
        return bool(test(ours) and test(theirs))

    if both(types.is_integer) or both(types.is_floating):
        wide = np.promote_types(ours.to_pandas_dtype(), theirs.to_pandas_dtype())
        return pa.from_numpy_dtype(wide) if both(types.is_floating) or wide.kind != "f" else ours
    if both(types.is_timestamp):
        return ours if (ours.tz is None) == (theirs.tz is None) else None
    if any(map(both, [is_text, is_bytes, types.is_date, types.is_time, types.is_duration])):
        return ours
    if both(types.is_decimal):
        scale = max(ours.scale, theirs.scale)
        digits = scale + max(each.precision - each.scale for each in (ours, theirs))
        return (pa.decimal128 if digits <= 38 else pa.decimal256)(min(digits, 76), scale)
    if both(lambda type: types.is_list(type) or types.is_large_list(type)):
        item = _joined_type(ours.value_type, theirs.value_type)
        return None if item is None else (pa.list_ if types.is_list(ours) else pa.large_list)(item)
    if both(types.is_struct) and [f.name for f in ours] == [f.name for f in theirs]:
        fields = [(a.name, _joined_type(a.type, b.type)) for a, b in zip(ours, theirs)]
        return None if any(type is None for _, type in fields) else pa.struct(fields)
    return None


def can_hold(ours: Any, values: Any) -> bool:
    type = _joined_type(ours, plain(values.type))
    try:
        return type is not None and cast(values, type, "", "") is not None
    except KeyTypeError:
        return False


def joined(ours: Any, theirs: Any, label: str) -> Any:
    """The table's columns once they include those of more data."""
    if ours.equals(theirs):
        return ours
    if len(set(theirs.names)) < len(theirs.names):
        raise ColumnError(f"{label} has two columns of one name: {theirs.names}")
    columns = dict(zip(ours.names, ours.types))
    for name, type in zip(theirs.names, theirs.types):
        if types.is_union(type):
            raise KeyTypeError(f"the column {name!r} of {label} mixes types; convert it to one")
        known = columns.get(name, pa.null())
        columns[name] = _joined_type(known, plain(type))
        if columns[name] is None:
            raise KeyTypeError(
                f"the column {name!r} is {type} in {label}, and {known} in the table; "
                "convert it, or for a text file name its type with types="
            )
    return pa.schema(columns.items())


def _unpacked(values: Any) -> Any:
    """Undoes what pyarrow will not cast through."""
    type = values.type
    if isinstance(values, pa.ChunkedArray) and values.num_chunks:
        return pa.chunked_array(list(map(_unpacked, values.chunks)))
    if isinstance(values, pa.ChunkedArray) or types.is_null(type):
        return pa.nulls(len(values))
    if types.is_dictionary(type):
        return _unpacked(values.dictionary).take(values.indices)
    if types.is_run_end_encoded(type):
        return _unpacked(compute.run_end_decode(values))
    if isinstance(type, pa.BaseExtensionType):
        return _unpacked(values.storage)
    if types.is_list(type) or types.is_large_list(type):
        items, mask = _unpacked(values.values), values.is_null()
        return values.from_arrays(pa.concat_arrays([values.offsets]), items, mask=mask)
    return values.cast(WIDER.get(type, type))


def cast(values: Any, type: Any, name: str, label: str) -> Any:
    if values.type == type:
        return values
    try:
        plainer = _unpacked(values)
        return pa.nulls(len(values), type) if types.is_null(plainer.type) else plainer.cast(type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise KeyTypeError(
            f"the column {name!r} is {values.type} in {label}, and does not fit the table's "
            f"{type}: {error}"
        ) from None


def conformed(table: Any, schema: Any, label: str) -> Any:
    """The rows with just these columns, which are null where they lack one."""
    if table.schema.equals(schema):
        return table
    known, rows = dict(zip(table.schema.names, table.columns)), table.num_rows
    columns = [
        cast(known[name], type, name, label) if name in known else pa.nulls(rows, type)
        for name, type in zip(schema.names, schema.types)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def narrowed(schema: Any, names: Iterable[str]) -> Any:
    return pa.schema([schema.field(name) for name in names])


def to_text(schema: Any) -> str:
    return base64.b64encode(schema.serialize().to_pybytes()).decode()


@lru_cache(64)
def from_text(text: str) -> Any:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))) if text else pa.schema([])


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

    def check_writable(self, given: Mapping[str, str]) -> None:
        for role, ours in [("time_column", self.described), ("key", self.key)]:
            if given.get(role, ours) != ours:
                raise ArgumentError(
                    f"the table's {role} is {ours!r}, so rows cannot be added by {given[role]!r}"
                )

    def sorting(self, first: str) -> list[str]:
        return list(dict.fromkeys([first, *self.order]))
