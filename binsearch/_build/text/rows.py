"""The rows of CSV, TSV and JSON Lines files, typed. DuckDB reads them."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..._runtime.messages import option, printable
from ..._search.key import Bits, KeySpec
from ...errors import ArgumentError, Error, FormatError
from ..options import TextOptions
from . import values
from .csv_file import SWALLOWED, CsvFile
from .database import BATCH_ROWS, connect, reporting_resources
from .inference import Columns, InDoubt
from .json_file import JsonFile
from .text_file import TextFile, wrong_encoding
from .values import NOTHING, Misfit, pyarrow

SAMPLE_ROWS = 20_000
MOST_COLUMNS = 4096
READER_THREAD_BYTES = 64 << 20
READER_SHARE = 6  # of the memory budget


def _names_in(key: KeySpec | None) -> list[str]:
    parts = key if isinstance(key, (tuple, list)) else [key]
    columns = [part.column if isinstance(part, Bits) else part for part in parts]
    return [column for column in columns if isinstance(column, str)]


class TextRows:
    def __init__(
        self,
        paths: Sequence[str],
        key: KeySpec | None,
        types: Mapping[str, str],
        options: TextOptions,
        scratch: str,
        memory: int,
        unsigned: bool,
        default_types: Mapping[str, str],
    ) -> None:
        self._files = [TextFile(path, options.encoding or "utf-8", scratch) for path in paths]
        self.label = self._files[0].label + f" and {len(paths) - 1} more" * (len(paths) > 1)
        self._is_json = any(file.is_json for file in self._files) and not options.delimiter
        self._connection = connect(
            scratch, max(memory // READER_SHARE, READER_THREAD_BYTES), READER_THREAD_BYTES
        )
        self._tables: list[CsvFile | JsonFile] = []
        with self._reporting():
            for file in self._files:
                self._tables.append(
                    JsonFile(self._connection, file, options)
                    if self._is_json
                    else CsvFile(self._connection, file, options, [*_names_in(key), *types])
                )
            self._own_names = self._shared_names(options.given_names)
            self._names = options.given_names or self._own_names
            self._rows = f"({' UNION ALL '.join(t.sql(self._own_names) for t in self._tables)})"
            self._columns = Columns(
                self._connection,
                self.label,
                [name or f"f{at}" for at, name in enumerate(self._names)],
                {**{n: t for n, t in default_types.items() if n in self._names}, **types},
                options,
                is_json=self._is_json,
                unsigned=unsigned,
                locate=self._locate,
            )
            self._connection.execute(f"CREATE TABLE head AS FROM {self._rows} LIMIT {SAMPLE_ROWS}")
            try:
                self._infer([])
            except InDoubt:
                self.look_closer()

    def _shared_names(self, given: Sequence[str]) -> list[str]:
        """The columns by the files' own names. A JSON file may lack some."""
        first, names = self._files[0], self._tables[0].names
        if self._is_json:
            names = list(dict.fromkeys(name for table in self._tables for name in table.names))
        for table in [] if self._is_json or given else self._tables:
            if table.names != names and sorted(table.names) != sorted(set(names)):
                raise FormatError(
                    f"{table.file.label} has the columns {table.names}, "
                    f"and {first.label} has {names}"
                )
        if not names:
            raise FormatError(f"{self.label} is empty, so its columns are unknown")
        if len(names) > MOST_COLUMNS:
            raise FormatError(f"{self.label} has {len(names)} columns; {MOST_COLUMNS} can be read")
        if given and len(given) != len(names):
            raise ArgumentError(f"names must be {len(names)} strings, to replace {names}")
        return names

    def _infer(self, more: list[str]) -> None:
        first = self._tables[0]
        has_semicolons = isinstance(first, CsvFile) and first.delimiter == ";"
        self._columns.infer(["(FROM head LIMIT 50)", "head", *more], has_semicolons)
        names, readings = self._columns.names, self._columns.readings
        # A column with neither name nor values is only a delimiter that ends each line.
        self._kept = [
            at for at, own in enumerate(readings) if self._names[at] or own is not NOTHING
        ]
        self.schema = pyarrow.schema(values.field_of(names[at], readings[at]) for at in self._kept)

    def look_closer(self) -> None:
        """Chooses the types from every row, where the first ones misled."""
        with self._reporting():
            try:
                self._infer([self._rows])
            except InDoubt as error:
                raise FormatError(str(error)) from None

    def _locate(self, at: int, value: str) -> str:
        """The file and line where a column has a value, for an error. DuckDB counts no lines."""
        start = re.split("[\r\n]", value)[0].strip()
        for table in self._tables:
            with table.file.open() as text:
                for number, line in itertools.islice(enumerate(text, 1), table.skip, None):
                    if start in line and table.holds(line, self._own_names, at, start):
                        return f"{table.file.label}, line {number}"
        return self.label

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            with reporting_resources():
                yield
        except UnicodeError as error:
            raise wrong_encoding(self.label, "utf-8", f" ({printable(str(error))})") from None
        except Exception as error:
            if isinstance(error, (Error, MemoryError)) or getattr(error, "errno", None):
                raise
            raise self._explained(str(error)) from None

    def _explained(self, message: str) -> FormatError:
        if values.MISFIT in message:
            return Misfit(f"{self.label} changed while it was read")
        if swallowed := re.search(rf"{SWALLOWED} (\d+) (.*)", message):
            return FormatError(
                f"{self._locate(int(swallowed[1]), swallowed[2])}: a quoted field spans what look "
                f"like rows; pass {option('quote', '')} if quotes are part of the values, or "
                f"{option('quote', '"')} if not"
            )
        label, culprit = self.label, self._files[0]
        for source, file in [*zip(self._files, self._files), *zip(self._tables, self._files)]:
            if os.path.abspath(source.path) in message:
                label, culprit = file.label, file
                message = message.replace(os.path.abspath(source.path), label)
        if bad := re.search(r"Malformed JSON.* in (line|record/value) (\d+): (.*)", message):
            row = max(int(bad[2]) - 1, 1)  # DuckDB counts from 2, and no blank lines
            with open(culprit.path, "rb") as lines:
                filled = (number for number, line in enumerate(lines, 1) if line.strip())
                number = next(itertools.islice(filled, row - 1, None), row)
            place = f"line {number}" if bad[1] == "line" else f"row {row}"
            if "UTF-8" not in bad[3]:
                return FormatError(f"{label}, {place}: malformed JSON: {printable(bad[3].strip())}")
        line = re.search(r"[Ll]ine:? (\d+)", message)
        where = f" {'near' if self._is_json else 'at'} line {line[1]}" if line else ""
        if "Invalid unicode" in message or "UTF-8" in message:
            return wrong_encoding(label, "utf-8", where)
        if "state machine reached an invalid state" in message:
            return FormatError(f"{label} has a stray quote, or changes its kind of line end")
        parts = [line for line in message.partition("Possible")[0].splitlines() if line.strip()]
        reason = printable("; ".join(line[:200] for line in parts[:3]))
        if "unterminated quote" in message:
            reason = "a quote is not closed where its field ends"
        options = f"{option('delimiter')}, {option('quote')} or {option('skip')}"
        hint = "" if self._is_json else f"; correct it, or pass {options}"
        if re.search(r"Columns: (1 Found: 2|2 Found: 1)\b", message):
            hint += f"; one column with decimal commas needs {option('delimiter', ';')}"
        return FormatError(f"{label} cannot be read{where}: {reason}{hint}")

    def batches(self) -> Iterator[Any]:
        columns, schema, kept = self._columns, self.schema, self._kept
        labels = [f"{self.label}: column {name!r}" for name in columns.names]
        with self._reporting():
            for batch in self._connection.sql(columns.converted(self._rows)).arrow(BATCH_ROWS):
                arrays = [values.finish(batch[at], columns.readings[at], labels[at]) for at in kept]
                yield pyarrow.record_batch(arrays, schema=schema)
