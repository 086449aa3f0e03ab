"""The rows of CSV, TSV and JSON Lines files, typed. DuckDB reads them."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ..._runtime.messages import option, printable
from ...errors import ArgumentError, ColumnError, Error, FormatError
from ..options import TextOptions, Wanted
from . import values
from .csv_file import SWALLOWED, CsvFile
from .database import BATCH_ROWS, connect, reporting_resources
from .inference import Columns, InDoubt
from .json_file import JsonFile
from .selection import Selection
from .text_file import TextFile, wrong_encoding
from .values import NOTHING, Misfit, pyarrow

SAMPLE_ROWS = 20_000
MOST_COLUMNS = 4096
READER_THREAD_BYTES = 64 << 20
READER_SHARE = 6  # of the memory budget


class TextRows:
    def __init__(
        self,
        paths: Sequence[str],
        wanted: Wanted,
        types: Mapping[str, str],
        options: TextOptions,
        scratch: str,
        memory: int,
        unsigned: bool,
        default_types: Mapping[str, str],
        is_partial: bool = False,
        other_type: str | None = None,
    ) -> None:
        """`is_partial` says that there are other inputs, which may have the wanted columns.

        `other_type` takes the place of inference in CSV, for all columns but the key's.
        """
        self._files = [TextFile(path, options, scratch) for path in paths]
        chosen = [name for name in wanted.chosen if isinstance(name, str)]
        known = [*wanted.key_names, *types, *chosen, *(default_types if is_partial else ())]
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
                    else CsvFile(self._connection, file, options, known)
                )
            self._own_names = self._shared_names(options.given_names)
            self._names = options.given_names or self._own_names
            names = [name or f"f{at}" for at, name in enumerate(self._names)]
            types = {**{n: t for n, t in default_types.items() if n in self._names}, **types}
            if other_type and not self._is_json:
                others = (name for name in self._names if name and name not in wanted.key_names)
                types = dict.fromkeys(others, other_type) | types
            if is_partial:
                own = [end for name in names for end in values.names_of(name, types.get(name))]
                chosen = [name for name in chosen if name in own and chosen == wanted.chosen]
                self._check_has(wanted.key_names, own)
                wanted = Wanted(None, chosen or None)
            self._selection = Selection(names, types, wanted, self.label)
            read = self._selection.read
            tables = " UNION ALL ".join(t.sql(self._own_names, read) for t in self._tables)
            self._rows = f"({tables})"
            self._columns = Columns(
                self._connection,
                self.label,
                [names[at] for at in read],
                self._selection.types,
                options,
                is_json=self._is_json,
                unsigned=unsigned,
                locate=lambda at, value: self._locate(read[at], value),
            )
            self._connection.execute(f"CREATE TABLE head AS FROM {self._rows} LIMIT {SAMPLE_ROWS}")
            try:
                self._infer([])
            except InDoubt:
                self.look_closer()

    def _shared_names(self, given: Sequence[str]) -> list[str]:
        """The columns by the files' own names. A file may lack some."""
        names = self._tables[0].names
        tables = [] if given and not self._is_json else self._tables
        if any(table.names != names for table in tables):
            holders = Counter(name for table in tables for name in table.names)
            for table in tables:
                if isinstance(table, CsvFile) and not (
                    table.has_header
                    and len(set(table.names)) == len(table.names)
                    and any(holders[name] > 1 for name in table.names if name)
                ):
                    other = next(each for each in tables if each.names != table.names)
                    raise FormatError(
                        f"{table.file.label} has the columns {table.names}, and "
                        f"{other.file.label} has {other.names}, so they cannot be matched by name"
                    )
            names = list(holders)
        if not names:
            raise FormatError(f"{self.label} is empty, so its columns are unknown")
        if len(names) > MOST_COLUMNS:
            raise FormatError(f"{self.label} has {len(names)} columns; {MOST_COLUMNS} can be read")
        if given and len(given) != len(names):
            raise ArgumentError(f"names must be {len(names)} strings, to replace {names}")
        return names

    def _check_has(self, key: Sequence[str], names: Sequence[str], label: str = "") -> None:
        for name in key:
            if name not in names:
                raise ColumnError(
                    f"{label or self.label} has no column {name!r}, which is a part of the key; "
                    f"its columns are {list(names)}"
                )

    def check_key(self, key: Sequence[str]) -> None:
        """Each CSV file must have these columns, where any has, and keep their values apart."""
        if not self._is_json and self._names is self._own_names:
            for table in self._tables:
                shared = [name for name in key if name in self._names]
                self._check_has(shared, table.names, table.file.label)
        with self._reporting():
            for at, name in enumerate(self._columns.names):
                if name in key:
                    self._columns.check_distinct(self._rows, at)

    def _infer(self, more: list[str]) -> None:
        first = self._tables[0]
        has_semicolons = isinstance(first, CsvFile) and first.delimiter == ";"
        self._columns.infer(["(FROM head LIMIT 50)", "head", *more], has_semicolons)
        names, readings = self._columns.names, self._columns.readings
        # A column with neither name nor values is only a delimiter that ends each line.
        places = {at: place for place, at in enumerate(self._selection.read)}
        self._kept = [
            (places[at], which)
            for at, which in self._selection.written
            if self._names[at] or readings[places[at]] is not NOTHING
        ]
        self.schema = pyarrow.schema(
            values.fields_of(names[at], readings[at])[which] for at, which in self._kept
        )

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
        options = (
            f"{option('delimiter')}, {option('quote')}, {option('comment')} or {option('skip')}"
        )
        hint = "" if self._is_json else f"; correct it, or pass {options}"
        if re.search(r"Columns: (1 Found: 2|2 Found: 1)\b", message):
            hint += f"; one column with decimal commas needs {option('delimiter', ';')}"
        return FormatError(f"{label} cannot be read{where}: {reason}{hint}")

    def batches(self) -> Iterator[Any]:
        columns, schema, kept = self._columns, self.schema, self._kept
        labels = [f"{self.label}: column {name!r}" for name in columns.names]
        with self._reporting():
            for batch in self._connection.sql(columns.converted(self._rows)).arrow(BATCH_ROWS):
                arrays = list(map(values.finish, batch.columns, columns.readings, labels))
                yield pyarrow.record_batch([arrays[at][which] for at, which in kept], schema=schema)
