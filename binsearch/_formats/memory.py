"""Arrays, data frames and Arrow data that the caller holds."""

__lazy_modules__ = ["binsearch._columns.arrow_import"]

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._columns.arrow_import import fields_as_columns
from .._columns.column import Column
from .._columns.from_python import column_of, exact_array, is_arrow, is_pandas, is_pandas_vector
from .._columns.types import Array, Field, type_of_field, unpack_metadata
from ..errors import ArgumentError, KeyTypeError
from .reader import ColumnsReader, Reader

MIXED = type_of_field(Field("+ud:"))


def _named_arrays(array: Array) -> dict[str, Any]:
    if array.ndim == 1 and array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.ndim not in (1, 2) or array.dtype.names:
        raise ArgumentError(f"an array of shape {array.shape} has no rows and columns; reshape it")
    return {f"f{at}": part for at, part in enumerate(array.T if array.ndim == 2 else [array])}


class NamedValuesReader(ColumnsReader):
    """A column that has no one type is refused only when it is used."""

    def __init__(self, label: str, named: Sequence[tuple[Any, Any]]) -> None:
        names = [str(name) for name, _ in named]
        columns: list[Column] = []
        self._refusals: dict[int, str] = {}
        for name, (_, values) in zip(names, named):
            try:
                columns.append(column_of(values, f"column {name!r}"))
            except KeyTypeError as error:
                if len(named) == 1:
                    raise
                self._refusals[len(columns)] = str(error)
                columns.append(column_of(np.broadcast_to(0j, len(values)), name).retyped(MIXED))
        if len({column.rows for column in columns}) > 1:
            lengths = ", ".join(
                f"{name!r} has {column.rows}" for name, column in zip(names, columns)
            )
            raise ArgumentError(f"the columns differ in length: {lengths}")
        super().__init__(label, "memory", names, columns)

    def _load(self, position: int, threads: int = 1) -> Column:
        if position in self._refusals:
            raise KeyTypeError(self._refusals[position])
        return super()._load(position)


def read_arrow(source: Any) -> Reader:
    column = column_of(source, "the Arrow data")
    field = column.type.field
    assert field is not None
    columns: Sequence[Column] = [column]
    names = [field.name or "f0"]
    if field.format == "+s":
        columns, names = fields_as_columns(column), [child.name for child in field.children]
    reader = ColumnsReader("the Arrow data", "memory", names, columns)
    reader.metadata = unpack_metadata(field.metadata)
    return reader


def read_values(source: Any) -> Reader | None:
    """None for what is not values in memory, such as a path or raw bytes."""
    if is_pandas(source, "Series") and any(source.index.names):
        source = source.to_frame(source.name or "f0")
    if is_pandas(source, "DataFrame"):
        levels = [
            (name, source.index.get_level_values(name))
            for name in source.index.names
            if name is not None and name not in source.columns
        ]
        unnamed = [  # unless they only count rows, they are data
            (f"__index_level_{at}__", level)
            for at, name in enumerate(source.index.names)
            if name is None and (level := source.index.get_level_values(at)).dtype.kind not in "iu"
        ]
        return NamedValuesReader(
            "the data frame", [*levels, *source.items(), *unnamed * bool(len(source))]
        )
    if is_pandas_vector(source):
        return NamedValuesReader("the series", [(getattr(source, "name", None) or "f0", source)])
    if is_arrow(source):
        return read_arrow(source)
    if isinstance(source, Mapping):
        return NamedValuesReader("the dict", list(source.items()))
    if isinstance(source, (np.ndarray, list, tuple, range)) or type(source).__module__ == "array":
        return NamedValuesReader(
            "the array", list(_named_arrays(exact_array(source, "the list")).items())
        )
    return None
