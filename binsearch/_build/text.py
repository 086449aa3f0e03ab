"""The rows of CSV, TSV and JSON Lines files, typed. DuckDB reads them."""

import codecs
import io
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from .._files import printable
from .._key import Bits, KeySpec
from ..errors import ArgumentError, Error, FormatError
from . import values
from .database import batches_of, connect, file_literal, literal, reporting_resources
from .inference import Columns, InDoubt
from .layout import find_layout
from .options import TextOptions
from .values import NOTHING, Misfit, pyarrow

HEAD_CHARACTERS = 1 << 20
SAMPLE_ROWS = 20_000
MOST_LINE_BYTES = 2 << 20
MOST_COLUMNS = 4096
READER_THREAD_BYTES = 64 << 20
READER_SHARE = 6  # of the memory budget


def _open_text(path: str, encoding: str) -> io.TextIOWrapper:
    """pyarrow unpacks a file whose suffix says that it is compressed."""
    return io.TextIOWrapper(pyarrow.input_stream(os.path.abspath(path)), encoding, newline="")


def _names_in(key: KeySpec | None) -> list[str]:
    parts = key if isinstance(key, (tuple, list)) else [key]
    columns = [part.column if isinstance(part, Bits) else part for part in parts]
    return [column for column in columns if isinstance(column, str)]


def _wrong_encoding(label: str, encoding: str, where: str) -> FormatError:
    return FormatError(
        f"{label} is not {encoding} text{where}; name its encoding with encoding=, such as "
        "'cp1252' or 'utf-16'"
    )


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
    ) -> None:
        self.label = "the input" if paths[0].startswith(scratch) else printable(paths[0])
        self.label += f" and {len(paths) - 1} more" * (len(paths) > 1)
        self.row_count = None
        self._options = options
        self._connection = connect(scratch, max(memory // READER_SHARE, READER_THREAD_BYTES), READER_THREAD_BYTES)
        self._delimiter: str | None = None
        with self._reporting():
            wanted = [*_names_in(key), *types]
            tables = [self._table(self._as_utf8(path, scratch), wanted) for path in paths]
            self._names = tables[0][1]
            if any(names != self._names for _, names in tables):
                raise FormatError(f"the files of {self.label} differ in their columns")
            self._rows = "(" + " UNION ALL ".join(sql for sql, _ in tables) + ")"
            names = [name or f"f{at}" for at, name in enumerate(self._names)]
            self._columns = Columns(
                self._connection,
                self.label,
                names,
                types,
                options,
                is_json=self._delimiter is None,
                unsigned=unsigned,
            )
            self._connection.execute(f"CREATE TABLE head AS FROM {self._rows} LIMIT {SAMPLE_ROWS}")
            try:
                self._infer([])
            except InDoubt:
                self.look_closer()

    def _infer(self, more: list[str]) -> None:
        self._columns.infer(["(FROM head LIMIT 50)", "head", *more], self._delimiter == ";")

    def look_closer(self) -> None:
        """Chooses the types from every row, where the first ones misled."""
        with self._reporting():
            self._infer([self._rows])

    def _as_utf8(self, path: str, scratch: str) -> str:
        encoding = self._options.encoding or "utf-8"
        try:
            is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        except LookupError:
            raise ArgumentError(f"{encoding!r} is not an encoding that Python knows") from None
        if is_utf8 and not path.endswith((".bz2", ".lz4")):  # which DuckDB does not unpack
            return path
        copy = os.path.join(scratch, os.urandom(6).hex())
        with _open_text(path, encoding) as text, open(copy, "w", -1, "utf-8", newline="") as file:
            shutil.copyfileobj(text, file)
        return copy

    def _table(self, path: str, wanted: Sequence[str]) -> tuple[str, list[str]]:
        """SQL for a file's rows as the columns c0, c1, ..., and their names."""
        with _open_text(path, "utf-8-sig") as text:
            head = text.read(HEAD_CHARACTERS)
        if "\0" in head:
            raise _wrong_encoding(self.label, self._options.encoding or "utf-8", " (it holds NULs)")
        if not self._options.delimiter and re.match(r'\s*(\[\s*)?\{\s*["}]', head):
            return self._json_table(path)
        layout = find_layout(head, self.label, self._options, wanted)
        self._delimiter = layout.delimiter
        self._check_width(len(layout.names))
        columns = [f"c{at}" for at in range(len(layout.names))]
        nulls = self._options.null or ()
        nulls = ["", *([nulls] if isinstance(nulls, str) else nulls)]
        sql = f"""
            FROM read_csv({file_literal(path)}, auto_detect = false, header = false,
                delim = {literal(layout.delimiter)}, quote = '"', escape = '"',
                skip = {int(layout.skip)}, nullstr = [{", ".join(map(literal, nulls))}],
                columns = {{{", ".join(f"{column}: 'VARCHAR'" for column in columns)}}},
                max_line_size = {MOST_LINE_BYTES}, buffer_size = {4 * MOST_LINE_BYTES},
                hive_partitioning = false)
            WHERE coalesce({", ".join(columns)}) IS NOT NULL"""
        self._check_start(sql, layout.first_rows, nulls)
        return f"({sql})", layout.names

    def _check_start(self, sql: str, expected: Sequence[Sequence[str]], nulls: list[str]) -> None:
        """A stray quote in a title could make DuckDB skip rows that hold values."""

        def words(rows: Sequence[Sequence[str | None]]) -> list[str]:
            cells = (cell for row in rows for cell in row if cell and cell.strip() not in nulls)
            return re.findall(r"\w+", " ".join(cells))

        found = words(self._connection.sql(f"{sql} LIMIT {len(expected) + 1}").fetchall())
        wanted = words(expected)
        if found[: len(wanted)] != wanted[: len(found) or None]:
            raise FormatError(f"{self.label} has a stray quote in its first rows; correct it")

    def _check_width(self, count: int) -> None:
        if not 0 < count <= MOST_COLUMNS:
            raise FormatError(f"{self.label} has {count} columns; from 1 to {MOST_COLUMNS} can be read")

    def _json_table(self, path: str) -> tuple[str, list[str]]:
        objects = f"read_json_objects({file_literal(path)}, format = 'auto', hive_partitioning = false)"
        shapes = self._connection.sql(f"""
            SELECT json_keys(json) AS names, json_type(json), min(line) AS first
            FROM (SELECT json, row_number() OVER () AS line FROM {objects})
            GROUP BY ALL ORDER BY first""").fetchall()
        for keys, kind, row in shapes:
            if kind != "OBJECT" or len(set(keys)) < len(keys):
                raise FormatError(f"{self.label}: row {row} is no object with distinct names")
        names = list(dict.fromkeys(name for keys, _, _ in shapes for name in keys))
        self._check_width(len(names))
        pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
        cells = ", ".join(f"cells[{at + 1}] AS c{at}" for at in range(len(names)))
        extracted = f"json_extract(json, [{', '.join(map(literal, pointers))}]) AS cells"
        given = list(self._options.names or names)
        if len(given) != len(names):
            raise ArgumentError(f"names must be {len(names)} strings, to replace {names}")
        return f"(SELECT {cells} FROM (SELECT {extracted} FROM {objects}))", given

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            with reporting_resources():
                yield
        except UnicodeError as error:
            encoding = self._options.encoding or "utf-8"
            raise _wrong_encoding(self.label, encoding, f" ({printable(str(error))})") from None
        except Exception as error:
            if isinstance(error, (Error, MemoryError)) or getattr(error, "errno", None):
                raise
            raise self._explained(str(error)) from None

    def _explained(self, message: str) -> FormatError:
        if values.MISFIT in message:
            return Misfit(f"{self.label} changed while it was read")
        line = re.search(r"[Ll]ine:? (\d+)", message)
        where = f" at line {line[1]}" if line else ""
        if "Invalid unicode" in message or "UTF-8" in message:
            return _wrong_encoding(self.label, "utf-8", where)
        lines = [line for line in message.partition("Possible")[0].splitlines() if line.strip()]
        reason = printable("; ".join(line[:200] for line in lines[:3]))
        hint = "" if self._delimiter is None else "; correct it, or pass delimiter= or skip="
        return FormatError(f"{self.label} cannot be read{where}: {reason}{hint}")

    @property
    def _kept(self) -> list[int]:
        """A column with neither name nor values is only a delimiter that ends each line."""
        readings = self._columns.readings
        return [at for at, name in enumerate(self._names) if name or readings[at] is not NOTHING]

    @property
    def schema(self) -> Any:
        names, readings = self._columns.names, self._columns.readings
        return pyarrow.schema([values.field_of(names[at], readings[at]) for at in self._kept])

    def batches(self) -> Iterator[Any]:
        columns, schema, kept = self._columns, self.schema, self._kept
        labels = [f"{self.label}: column {name!r}" for name in columns.names]
        with self._reporting():
            for batch in batches_of(self._connection.sql(columns.converted(self._rows))):
                arrays = [values.finish(batch[at], columns.readings[at], labels[at]) for at in kept]
                yield pyarrow.record_batch(arrays, schema=schema)
