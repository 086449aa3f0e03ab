"""Columns from what callers hold in memory: arrays, lists, Series and Arrow arrays."""

__lazy_modules__ = ["binsearch._columns", "binsearch._columns.arrow_import"]


import sys
from operator import attrgetter
from typing import Any

import numpy as np

from ..errors import ArgumentError, KeyTypeError
from . import pyarrow_bridge
from .arrow_import import import_column
from .column import Column, column_of_array, column_of_strings, make_column
from .types import Array, type_of_dtype


def is_pandas(value: object, *names: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, attrgetter(*names)(pandas))


def is_pandas_vector(value: object) -> bool:
    return is_pandas(value, "Series", "Index", "api.extensions.ExtensionArray")


def is_arrow(value: object) -> bool:
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")


def holds_objects(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "OT"


def exact_array(items: Any, label: str) -> Array:
    """numpy.asarray, but with objects wherever that would round integers or make text of them."""
    if isinstance(items, np.ndarray):
        return items
    try:
        array = np.asarray(items)
    except ValueError:
        return np.fromiter(items, object)
    if not isinstance(items, (list, tuple)) or array.dtype.kind not in "fSU":
        return array
    objects = np.array(items, object)
    if array.dtype.kind != "f":
        return objects
    integers = [item for item in objects.flat if isinstance(item, (int, np.integer))]
    if array.size and len(integers) == array.size and min(integers) >= 0:
        return objects.astype(np.uint64)
    if any(int(item) != int(float(item)) for item in integers):
        raise KeyTypeError(f"{label} mixes numbers that no one type holds exactly")
    return array


def _column_of_objects(array: Array, label: str) -> Column:
    items = array.tolist()
    column = column_of_strings(items, label)
    if column is not None:
        return column
    if all(isinstance(item, (int, float, np.number)) for item in items):
        numbers = exact_array(items, label)
        if numbers.dtype != object:
            return column_of_array(numbers, label)
    return pyarrow_bridge.from_objects(items, label)


def _column_of_pandas(values: Any, label: str) -> Column:
    if isinstance(values.dtype, np.dtype):
        return column_of(values.to_numpy(), label)
    if is_pandas(values.dtype, "SparseDtype"):
        return column_of(np.asarray(values), label)
    if getattr(values.dtype, "storage", None) == "python":
        return column_of(values.to_numpy(object, na_value=None), label)
    return pyarrow_bridge.from_objects(values, label)


def column_of(values: Any, label: str) -> Column:
    if is_pandas(values, "Series"):
        shared = values.copy(deep=False)  # while this lives, pandas copies before it writes
        column = _column_of_pandas(shared, label)
        for part in filter(None, [column, column.entries]):
            part.owner = part.owner, shared
        return column
    if is_pandas_vector(values):
        return _column_of_pandas(values, label)
    if is_arrow(values):
        return import_column(values, label)
    array = exact_array(values, label)
    if array.ndim == 0:
        raise ArgumentError(f"{label} must be an array or a list, not {type(values).__name__}")
    if holds_objects(array.dtype):
        return _column_of_objects(array, label)
    if array.dtype.hasobject:
        raise KeyTypeError(f"{label} holds Python objects inside records; pass a dict of arrays")
    if type(array) is not np.ndarray and np.ma.is_masked(array) and array.ndim == 1:
        valid = ~np.ma.getmaskarray(array)
        return make_column(type_of_dtype(array.dtype), np.ma.getdata(array), label, valid)
    return column_of_array(np.asarray(array), label)
