"""Brings the keys that the core does not take as they are into a form that it does."""

__lazy_modules__ = [
    "binsearch._columns",
    "binsearch._columns.arrow_import",
    "binsearch._columns.from_python",
    "binsearch._columns.values",
]

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from .. import _core
from .._columns import scalars
from .._columns.arrow_import import fields_as_columns, import_column
from .._columns.column import Column, column_of_array
from .._columns.from_python import column_of, holds_objects, is_arrow, is_pandas, is_pandas_vector
from .._columns.types import NUMBER_KINDS, STRING_KINDS, TIME_KINDS, ZONE_METADATA, Kind, Type
from .._columns.values import to_array
from ..errors import ArgumentError, ColumnError, KeyTypeError

Target = tuple[_core.Column, int, Any]  # a column, which objects it takes as they are, and adapt

SCALAR_ITERABLES = (str, bytes, bytearray, memoryview, np.generic)
FAMILIES = dict.fromkeys(NUMBER_KINDS, _core.NUMBERS)
FAMILIES |= {Kind.TEXT: _core.STRINGS, Kind.BINARY: _core.STRINGS, Kind.DIGEST: _core.DIGESTS}
FAMILIES |= dict.fromkeys(TIME_KINDS, _core.TIMES)
POLARS_AS_NUMPY = {"Int32", "Int64", "UInt32", "UInt64", "Float64", "Datetime"}
FEW_TEXTS = 500
TICKS_A_SECOND = {(unit, 1): 1000**power for power, unit in enumerate(["s", "ms", "us", "ns"])}


def is_many(keys: object) -> bool:
    if isinstance(keys, np.ndarray):
        return keys.ndim > 0
    if isinstance(keys, SCALAR_ITERABLES) or scalars.is_instance(keys, "ipaddress", "_BaseNetwork"):
        return False
    return isinstance(keys, (Iterable, Column)) or is_arrow(keys) or hasattr(keys, "__array__")


def count_of(keys: object) -> int:
    """About how many keys these are, to judge what preparation pays."""
    if isinstance(keys, tuple):
        return max(map(count_of, keys), default=1)
    if isinstance(keys, (np.ndarray, Column)):
        return keys.rows if isinstance(keys, Column) else keys.size
    return len(keys) if hasattr(keys, "__len__") and not isinstance(keys, SCALAR_ITERABLES) else 1


def _in_key_order(given: Sequence[Any], key: Sequence[str]) -> Sequence[Any]:
    """Columns that have the key's names go by name. Only those with other names go by position."""
    is_unnamed = list(given) == [f"f{at}" for at in range(len(given))]
    if is_unnamed or len(set(key)) < len(key):  # bit fields of one column share its name
        return given
    if set(key[: len(given)]) <= set(given):
        return key[: len(given)]
    folded = [name.casefold() for name in key]
    places = {
        folded.index(own): at
        for at, name in enumerate(given)
        if (own := str(name).casefold()) in folded
    }
    if any(place != at for place, at in places.items()):
        raise ColumnError(f"the keys have the columns {list(given)}, and the key is {tuple(key)}")
    return given


def _by_name(names: Sequence[Any], parts: Sequence[Any], key: Sequence[str]) -> tuple[Any, ...]:
    named = dict(zip(names, parts))
    return (
        tuple(named[name] for name in _in_key_order(names, key))
        if len(named) == len(names)
        else tuple(parts)
    )


def as_parts(keys: Any, part_names: Sequence[str] = ()) -> Any:
    """Keys that can be read twice, and with a tuple of parts in place of rows of them."""
    if isinstance(keys, tuple):
        parts = tuple(as_parts(part) for part in keys)
        return (
            _by_name(keys._fields, parts, part_names)
            if hasattr(keys, "_fields") and part_names[1:]
            else parts
        )
    if hasattr(keys, "__next__") and not (is_arrow(keys) and part_names[1:]):
        keys = list(keys)
    if len(part_names) < 2:
        return keys
    if is_pandas(keys, "MultiIndex"):
        keys = keys.to_frame()
    is_row = (
        is_pandas(keys, "Series")
        and keys.index.dtype.kind == "O"
        and all(name in keys.index for name in part_names)
    )
    if is_row or is_pandas(keys, "DataFrame"):
        return _by_name(list(keys.keys()), [part for _, part in keys.items()], part_names)
    if is_arrow(keys) and not is_pandas_vector(keys):
        column = import_column(keys, "the keys")
        field = column.type.field
        if field is None or field.format != "+s":
            return column
        return _by_name(
            [child.name for child in field.children], fields_as_columns(column), part_names
        )
    if isinstance(keys, list) and keys and is_pandas_vector(keys[0]):
        raise KeyTypeError("the parts of a composite key go in a tuple, not a list")
    if isinstance(keys, list) and keys and isinstance(keys[0], tuple):
        if any(not isinstance(key, tuple) or len(key) != len(keys[0]) for key in keys):
            raise ArgumentError("the tuples in a list of keys must have the same length")
        columns = list(map(list, zip(*keys)))
        return _by_name(getattr(keys[0], "_fields", ()), columns, part_names) or tuple(columns)
    if isinstance(keys, (np.ndarray, np.void)) and keys.dtype.names:
        return _by_name(keys.dtype.names, [keys[name] for name in keys.dtype.names], part_names)
    return ([],) * len(part_names) if isinstance(keys, list) and not keys else keys


def _is_plain_polars(keys: Any) -> bool:
    """Whether NumPy holds a Series exactly. That way in is much quicker than Arrow's."""
    if not scalars.is_instance(keys, "polars", "Series") or keys.null_count():
        return False
    dtype = keys.dtype
    return type(dtype).__name__ in POLARS_AS_NUMPY and not getattr(dtype, "time_zone", None)


def _few_texts(keys: Any) -> list[Any] | None:
    """A short Series of text as a list, which is quicker than the way through Arrow."""
    if scalars.is_instance(keys, "polars", "Series") and len(keys) <= FEW_TEXTS:
        return list(keys.to_list()) if type(keys.dtype).__name__ == "String" else None
    if (
        is_pandas(keys, "Series")
        and is_pandas(keys.dtype, "StringDtype")
        and len(keys) <= FEW_TEXTS
    ):
        return [text if type(text) is str else None for text in keys.array.tolist()]
    return None


class Adapter:
    """The adapt function of csrc/python/keys.h, for one column."""

    def __init__(self, type: Type, label: str) -> None:
        self.type = type
        self.label = label
        self.scale = type.scale
        if type.kind in TIME_KINDS:
            ticks = TICKS_A_SECOND.get(np.datetime_data(type.dtype), 0) * (type.kind is Kind.TIME)
            self.clock = type.dtype, type.zone is not None, ticks

    def __call__(self, keys: Any) -> Any:
        if is_pandas(keys, "Series", "Index") and isinstance(keys.dtype, np.dtype):
            return self._array(keys.values)
        if self.type.kind is Kind.TEXT and (texts := _few_texts(keys)):
            return texts, (len(texts),), 1, 1
        if _is_plain_polars(keys):
            return self._array(keys.to_numpy())
        if isinstance(keys, np.ndarray) and keys.ndim == 0 and not scalars.is_null(keys):
            keys = keys[()]
        if isinstance(keys, tuple):
            raise KeyTypeError(f"{self.label}: a tuple is a composite key; pass a list or an array")
        if not is_many(keys):
            return scalars.convert(keys, self.type, self.label)
        if isinstance(keys, (Set, Mapping)) or is_pandas(keys, "DataFrame"):
            raise KeyTypeError(f"{self.label}: pass a list or an array, not {type(keys).__name__}")
        if isinstance(keys, Column):
            return self._column(keys, (keys.rows,))
        if is_pandas_vector(keys) and isinstance(keys.dtype, np.dtype):
            keys = keys.to_numpy()
        elif isinstance(keys, range) and max(abs(keys.start), abs(keys.stop)) < 2**62:
            keys = np.arange(keys.start, keys.stop, keys.step)
        if isinstance(keys, np.ndarray):
            return self._array(keys)
        if is_pandas_vector(keys) or is_arrow(keys):
            column = column_of(keys, "the keys")
            return self._column(column, (column.rows,))
        if hasattr(keys, "__array__"):
            return self._array(np.asarray(keys))
        return self._nested(list(keys))

    def _nested(self, items: list[Any]) -> Any:
        if self.type.kind is Kind.DIGEST and items and isinstance(items[0], np.ndarray):
            return self._array(np.asarray(items))
        if not items or not isinstance(items[0], (list, np.ndarray)) or not is_many(items[0]):
            return items, (len(items),), 1, 1
        if any(not is_many(row) or len(row) != len(items[0]) for row in items):
            raise ArgumentError(f"{self.label}: the lists in a key differ in length")
        flat, shape, *_ = self._nested([item for row in items for item in row])
        return flat, (len(items), len(items[0]), *shape[1:]), 1, 1

    def _array(self, keys: Any) -> Any:
        if self.type.kind is Kind.DIGEST and keys.dtype == np.uint8 and keys.ndim > 1:
            keys = np.ascontiguousarray(keys).view(f"V{keys.shape[-1]}")[..., 0]
        flat = keys.reshape(-1)
        if holds_objects(keys.dtype):
            return flat.tolist(), keys.shape, 1, 1
        if type(flat) is np.ndarray:
            if keys.dtype.kind in "iuf" and keys.itemsize <= 8 and self.type.kind in NUMBER_KINDS:
                return flat, keys.shape, 1, 1
            return self._column(column_of_array(flat, "the keys"), keys.shape)
        return self._column(column_of(flat, "the keys"), keys.shape)

    def _column(self, keys: Column, shape: tuple[int, ...]) -> Any:
        given, wanted = keys.type.values, self.type
        if keys.rows == 0 or (given.field and given.field.format == "n"):
            return [None] * keys.rows, shape, 1, 1
        if given.kind in TIME_KINDS and given.kind is wanted.kind:
            if wanted.zone and given.dtype.metadata:  # times that a zoned column gave
                given = given._replace(zone=given.dtype.metadata.get(ZONE_METADATA))
            scalars.check_zones(given.zone is not None, wanted, self.label)
            scale = _time_scale(given, wanted)
            if scale:
                return keys.core, shape, *scale
            if given.zone is not None:
                raise scalars.mismatch(given, wanted, self.label)
        elif given.layout == _core.PADDED and wanted.kind is Kind.DIGEST:
            if given.width == wanted.width:  # its trailing zeros are the digest's own
                return keys.retyped(given._replace(layout=_core.FIXED)).core, shape, 1, 1
        elif wanted.holds_addresses and wanted.kind is not given.kind:
            return _as_addresses(keys), shape, 1, 1
        elif _comparable(given, wanted):
            return keys.core, shape, 1, 1
        elif keys.type.is_nested:
            raise scalars.mismatch(given, wanted, self.label)
        return list(to_array(keys)), shape, 1, 1


def _as_addresses(keys: Column) -> Any:
    """For the core: IPv4 addresses as 16 bytes where all are such integers, or else the items."""
    values = to_array(keys)
    if (
        values.dtype.kind not in "iu"
        or np.ma.is_masked(values)
        or values.min() < 0
        or values.max() >= 2**32
    ):
        return values.tolist()
    words = np.zeros((len(values), 4), ">u4")
    words[:, 2], words[:, 3] = 0xFFFF, values
    return words.view("V16").reshape(-1)


def _time_scale(given: Type, wanted: Type) -> tuple[int, int] | None:
    (have, in_months), (want, wants_months) = map(scalars.unit_of, (given.dtype, wanted.dtype))
    if in_months != wants_months or not have or not want:
        return None
    factor, rest = divmod(max(have, want), min(have, want))
    if rest or factor >= 2**63:
        return None
    return (factor, 1) if have >= want else (1, factor)


def _comparable(given: Type, wanted: Type) -> bool:
    if wanted.kind in NUMBER_KINDS:
        return given.kind in NUMBER_KINDS
    if wanted.kind in (Kind.TEXT, Kind.BINARY):
        return given.kind in STRING_KINDS
    return (given.kind, given.width, given.scale) == (wanted.kind, wanted.width, wanted.scale)


def column_target(column: Column) -> Target:
    return target_of(column.core, column.type.values, column.label)


def target_of(column: _core.Column, type: Type, label: str) -> Target:
    is_usual_decimal = type.kind is Kind.DECIMAL and type.width == 16
    family = _core.DECIMALS if is_usual_decimal else FAMILIES.get(type.kind, _core.ADAPTED)
    family = _core.ADDRESSES if type.holds_addresses else family
    return column, family, Adapter(type, label)
