"""One type for a column that files store in different types, and the casts to it.

A cast never rounds, wraps or drops anything: a value that does not fit is an error. Columns and
the fields of structs go by name.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.extras import require
from ..errors import KeyTypeError

PURPOSE = "combining files whose types differ"
pa = require("pyarrow", PURPOSE)
compute = require("pyarrow.compute", PURPOSE)
types = pa.types

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
WIDER = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
WIDER[pa.float16()] = pa.float32()
MOST_DIGITS_IN_128_BITS, MOST_DIGITS = 38, 76


def is_text(type: Any) -> bool:
    return bool(types.is_string(type) or types.is_large_string(type))


def is_bytes(type: Any) -> bool:
    return bool(types.is_binary(type) or types.is_large_binary(type))


def is_list(type: Any) -> bool:
    """Of any layout. Maps are not lists here."""
    return bool(type.num_fields == 1 and hasattr(type, "value_type") and not types.is_map(type))


def tick_of(type: Any) -> int | None:
    """The nanoseconds in one unit of a time, a date or a duration."""
    if types.is_date(type):
        return 86400 * 10**9 if types.is_date32(type) else 10**6
    return NANOSECONDS.get(getattr(type, "unit", ""))


def _whole_digits(decimal: Any) -> int:
    return max(int(decimal.precision - decimal.scale), 0)


def _decimal(whole_digits: int, scale: int, is_wide: bool = False) -> Any:
    digits = min(whole_digits + scale, MOST_DIGITS)
    is_wide = is_wide or digits > MOST_DIGITS_IN_128_BITS
    return (pa.decimal256 if is_wide else pa.decimal128)(digits, scale)


def plain(type: Any) -> Any:
    """The type without a way of storing it that differs from file to file, or cannot be sorted."""
    if types.is_dictionary(type) or types.is_run_end_encoded(type):
        return plain(type.value_type)
    if isinstance(type, pa.BaseExtensionType):
        return plain(type.storage_type)
    if types.is_decimal(type):  # Parquet's scales run from 0 to the precision
        return _decimal(_whole_digits(type), max(type.scale, 0), types.is_decimal256(type))
    if types.is_struct(type):
        return pa.struct([(field.name, plain(field.type)) for field in type])
    if types.is_map(type):
        return pa.map_(plain(type.key_type), plain(type.item_type))
    if types.is_fixed_size_list(type):  # Parquet cannot give back a fixed size of 0
        return pa.list_(plain(type.value_type), type.list_size or -1)
    if is_list(type):
        return (pa.list_ if types.is_list(type) else pa.large_list)(plain(type.value_type))
    return WIDER.get(type, type)


def _promoted_leaf(first: Any, second: Any) -> Any:
    def both(test: Callable[[Any], bool]) -> bool:
        return test(first) and test(second)

    if both(types.is_integer) or both(types.is_floating):
        wide = np.promote_types(first.to_pandas_dtype(), second.to_pandas_dtype())
        has_no_wider = both(types.is_integer) and wide.kind == "f"  # uint64 and a signed type
        return pa.int64() if has_no_wider else pa.from_numpy_dtype(wide)
    if both(types.is_decimal):
        whole_digits = max(_whole_digits(first), _whole_digits(second))
        return _decimal(whole_digits, max(first.scale, second.scale))
    if both(is_text):
        return pa.large_string()
    if both(is_bytes):
        return pa.large_binary()
    finer = first if (tick_of(first) or 0) <= (tick_of(second) or 0) else second
    if both(types.is_timestamp) and (first.tz is None) == (second.tz is None):
        return pa.timestamp(finer.unit, first.tz if first.tz == second.tz else "UTC")
    return finer if any(map(both, [types.is_date, types.is_time, types.is_duration])) else None


def always_fits(narrow: Any, wide: Any) -> bool:
    """Whether every value of a plain type has a place in a type that it was promoted to."""
    if narrow == wide or types.is_null(narrow):
        return True
    if types.is_struct(narrow):
        return all(always_fits(field.type, wide.field(field.name).type) for field in narrow)
    if narrow.num_fields:
        return always_fits(narrow.field(0).type, wide.field(0).type)
    if types.is_integer(narrow) or types.is_floating(narrow):
        return bool(np.can_cast(narrow.to_pandas_dtype(), wide.to_pandas_dtype()))
    if types.is_decimal(narrow):
        return bool(narrow.scale <= wide.scale and _whole_digits(narrow) <= _whole_digits(wide))
    return tick_of(narrow) == tick_of(wide)


def promoted(first: Any, second: Any, *, is_stored: bool = False) -> Any:
    """The type for values of both plain types, in either order. None if they conflict.

    is_stored: rows were accepted in the first type, and must stay readable. So it changes only
        by gaining fields, or by becoming a wider number that holds whatever it could.
    """
    if first == second or types.is_null(second):
        return first
    if types.is_null(first):
        return second
    if types.is_struct(first) and types.is_struct(second):
        fields = {field.name: field.type for field in first}
        if len(fields) < len(first) or len(set(second.names)) < len(second):
            return None
        for field in second:
            known = fields.get(field.name, pa.null())
            fields[field.name] = promoted(known, field.type, is_stored=is_stored)
        return None if None in fields.values() else pa.struct(fields.items())
    if types.is_map(first) and types.is_map(second):
        pair = promoted(first.field(0).type, second.field(0).type, is_stored=is_stored)
        return None if pair is None else pa.map_(pair[0].type, pair[1].type)
    if is_list(first) and is_list(second):
        item = promoted(first.value_type, second.value_type, is_stored=is_stored)
        if item is None:
            return None
        if types.is_large_list(first) or (types.is_large_list(second) and not is_stored):
            return pa.large_list(item)
        sizes = {getattr(each, "list_size", -1) for each in (first, second)}
        return pa.list_(item, sizes.pop() if len(sizes) == 1 else -1)
    wide = _promoted_leaf(first, second)
    if wide is None or not is_stored:
        return wide
    is_number = types.is_integer(first) or types.is_floating(first) or types.is_decimal(first)
    is_wider = is_number and always_fits(first, wide) and not always_fits(wide, first)
    return wide if is_wider else first


def _cast_lists(lists: Any, type: Any) -> Any:
    mask = lists.is_null()
    if types.is_fixed_size_list(type):
        items = lists.values.slice(lists.offset * type.list_size, len(lists) * type.list_size)
        return lists.from_arrays(_cast_array(items, type.value_type), type=type, mask=mask)
    if types.is_map(type):  # pyarrow flattens a map only as a list of pairs
        pairs, buffers = pa.list_(lists.type.field(0)), lists.buffers()[:2]
        lists = pa.Array.from_buffers(pairs, len(lists), buffers, -1, lists.offset, [lists.values])
    lengths = compute.list_value_length(lists).fill_null(0).to_numpy()
    offsets = pa.array(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))
    items = _cast_array(lists.flatten(), type.field(0).type)
    if types.is_map(type):
        return pa.MapArray.from_arrays(offsets, items.field(0), items.field(1), type, mask=mask)
    array = pa.LargeListArray if types.is_large_list(type) else pa.ListArray
    return array.from_arrays(offsets, items, type, mask=mask)


def _cast_array(values: Any, type: Any) -> Any:
    """pyarrow's own cast drops fields, and mishandles views and nested encodings."""
    own = values.type
    if own == type:
        return values
    if types.is_null(own) or not len(values):
        return pa.nulls(len(values), type)
    if isinstance(own, pa.BaseExtensionType):
        return _cast_array(values.storage, type)
    if types.is_dictionary(own):
        entries = _cast_array(values.dictionary, plain(own))
        return _cast_array(entries.take(values.indices), type)
    if types.is_run_end_encoded(own):
        rows = np.arange(values.offset, values.offset + len(values))
        runs = np.searchsorted(values.run_ends.to_numpy(), rows, "right")
        return _cast_array(_cast_array(values.values, plain(own)).take(runs), type)
    if types.is_struct(own):
        given = {name: values.field(at) for at, name in enumerate(own.names)}
        absent = pa.nulls(len(values))
        children = [_cast_array(given.get(field.name, absent), field.type) for field in type]
        return pa.StructArray.from_arrays(children, fields=list(type), mask=values.is_null())
    return _cast_lists(values, type) if own.num_fields else values.cast(type)


def cast(values: Any, type: Any, label: str) -> Any:
    """A chunked array in a type that its own was promoted to. `label` names the column."""
    if values.type == type:
        return values
    try:
        return pa.chunked_array([_cast_array(chunk, type) for chunk in values.chunks], type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise KeyTypeError(
            f"{label} is {values.type}, and does not fit the table's {type}: {error}"
        ) from None
