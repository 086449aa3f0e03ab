"""Prints rows as an aligned table, CSV, JSON Lines or hex."""

__lazy_modules__ = ["binsearch._table.display"]

import itertools
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import _core
from .._columns import gather
from .._columns.column import Column, column_of_array, column_of_strings
from .._columns.plain_values import plain, plain_values
from .._columns.types import Array, Kind
from .._runtime.messages import printable
from .._table.display import aligned, cell_text
from ..errors import ArgumentError

BATCH_ROWS = 1 << 16
PRINTED_ROWS = 1000


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are written as text."""
    if isinstance(value, list):
        return list(map(_finite, value))
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _spelled(values: Sequence[Any], for_terminal: bool = False) -> Column:
    if isinstance(next((value for value in values if value is not None), 0), (list, dict)):
        values = [None if value is None else json.dumps(_finite(value)) for value in values]
    texts = ("" if value is None else str(value) for value in values)
    shown = map(printable, texts) if for_terminal else texts
    column = column_of_strings([text.encode(errors="backslashreplace") for text in shown], "text")
    assert column is not None
    return column


def _as_csv_takes(column: Column) -> Column:
    type = column.type.values
    is_number = type.kind is Kind.INTEGER or (type.kind is Kind.FLOAT and type.width == 8)
    is_plain = is_number or (type.kind is Kind.TEXT and type.is_variable)
    return column if is_plain and not type.holds_addresses else _spelled(plain_values(column))


class Printer:
    def __init__(self, names: Sequence[str], format: str | None, header: bool) -> None:
        self._names = names
        self._is_terminal = sys.stdout.isatty()
        self._escapes_formulas = format != "raw-csv"
        self.format = (format or ("table" if self._is_terminal else "csv")).removeprefix("raw-")
        self._header = [list(names)] if header else []
        self._widths = [0] * len(names)

    def print(self, columns: Sequence[Column], numbers: Array | None = None) -> None:
        if numbers is not None:
            columns = [column_of_array(numbers, "the rows"), *columns]
        if self.format == "hex":
            self._hex(columns)
        elif self.format == "csv" and not self._is_terminal:
            self.finish()
            try:
                self._write_csv(list(map(_as_csv_takes, columns)))
            except UnicodeDecodeError:
                list(map(plain_values, columns))  # which names the column
                raise
        else:
            self.print_values(list(map(plain_values, columns)))

    def print_values(self, columns: Sequence[Sequence[Any]]) -> None:
        getattr(self, f"_{self.format}")(columns)
        self._header = []

    def finish(self) -> None:
        """With no rows, the header is still to come."""
        if self._header and self.format != "hex":
            self.print_values([])

    def _table(self, columns: Sequence[Sequence[Any]]) -> None:
        grid = [list(map(cell_text, row)) for row in [*self._header, *zip(*columns)]]
        if grid:
            print(aligned(grid, self._widths))

    def _csv(self, columns: Sequence[Sequence[Any]]) -> None:
        for part in filter(None, [[*zip(*self._header)], columns]):
            self._write_csv([_spelled(values, self._is_terminal) for values in part])

    def _write_csv(self, columns: Sequence[Column]) -> None:
        cores = tuple(column.core for column in columns)
        sys.stdout.write(_core.csv_lines(cores, self._escapes_formulas))

    def _jsonl(self, columns: Sequence[Sequence[Any]]) -> None:
        if len(set(self._names)) < len(self._names):
            raise ArgumentError("JSON needs distinct column names; pass --names")
        encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
        for row in zip(*columns):
            record = dict(zip(self._names, row))
            try:
                line = encode(record)
            except ValueError:
                line = encode(_finite(record))
            sys.stdout.write((line if line.isprintable() else json.dumps(_finite(record))) + "\n")

    def _hex(self, columns: Sequence[Column]) -> None:
        fields = []
        for column in columns:
            is_fixed = not column.type.is_nested and not column.type.values.is_variable
            data, _, valid = gather.gather_raw(column, None) if is_fixed else (None, None, None)
            if data is None or valid is None or not valid.all():
                raise ArgumentError(f"hex needs fixed-length values, and {column.label} has others")
            fields.append(data.view(np.uint8).reshape(len(data), data.itemsize))
        records = np.hstack(fields)
        if records.size:
            print(records.tobytes().hex("\n", -records.shape[1]))


def print_records(format: str | None, names: Iterable[str], records: Iterable[Any]) -> int:
    """Gives the exit status."""
    printer, status = Printer(list(names), format, True), 1
    for batch in itertools.batched(records, PRINTED_ROWS, strict=False):
        printer.print_values([list(map(plain, values)) for values in zip(*batch)])
        status = 0
    printer.finish()
    return status
