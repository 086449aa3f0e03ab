"""The rows of CSV, TSV and JSON Lines files, typed. DuckDB reads them."""

import codecs
import csv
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
from .layout import find_layout, split_rows
from .options import TextOptions
from .values import NOTHING, Misfit, pyarrow

SWALLOWED = "binsearch swallowed rows"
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
        self._options, self._scratch = options, scratch
        self._connection = connect(
            scratch, max(memory // READER_SHARE, READER_THREAD_BYTES), READER_THREAD_BYTES
        )
        self._delimiter: str | None = None
        with self._reporting():
            wanted = [*_names_in(key), *types]
            tables = [self._table(self._as_utf8(path), wanted) for path in paths]
            self._names = tables[0][1]
            for path, (_, names) in zip(paths, tables):
                if names != self._names:
                    raise FormatError(
                        f"{path!r} has the columns {names}, and {paths[0]!r} has {self._names}"
                    )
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

    def _as_utf8(self, path: str) -> str:
        encoding = self._options.encoding or "utf-8"
        try:
            is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        except LookupError:
            raise ArgumentError(f"{encoding!r} is not an encoding that Python knows") from None
        if is_utf8 and not path.endswith((".bz2", ".lz4")):  # which DuckDB does not unpack
            return path
        copy = self._new_file()
        with _open_text(path, encoding) as text, open(copy, "w", -1, "utf-8", newline="") as file:
            shutil.copyfileobj(text, file)
        return copy

    def _table(self, path: str, wanted: Sequence[str]) -> tuple[str, list[str]]:
        """SQL for a file's rows as the columns c0, c1, ..., and their names."""
        with _open_text(path, "utf-8-sig") as text:
            head = text.read(HEAD_CHARACTERS)
        if "\0" in head:
            raise FormatError(
                f"{self.label} holds NUL bytes; for UTF-16 pass encoding=, and for records with no "
                "header pass binsearch.open(path, dtype=...) as the data"
            )
        is_json = re.search(r"\.(nd)?jsonl?(\.\w+)?$", path) or re.match(
            r'\s*(\[\s*)?\{\s*["}]', head
        )
        if is_json and not self._options.delimiter:
            return self._json_table(path)
        layout = find_layout(head, self.label, self._options, wanted)
        if len(set(re.findall("\r\n?|\n", head.rstrip("\r")))) > 1 or re.search(
            "(?m)^ +\r?$", head
        ):
            path = self._tidied(path, layout.delimiter)
        self._delimiter = layout.delimiter
        self._check_width(len(layout.names))
        columns = [f"c{at}" for at in range(len(layout.names))]
        nulls = self._options.null or ()
        nulls = ["", *map(str, nulls if isinstance(nulls, (list, tuple, set)) else [nulls])]
        quote = literal('"' if self._options.quote is None else self._options.quote)
        swallowed = " OR ".join(
            f"(contains({c}, chr(10)) AND contains({c}, chr(9)))" for c in columns
        )
        is_in_doubt = layout.delimiter == "\t" and self._options.quote is None
        sql = f"""
            FROM read_csv({file_literal(path)}, auto_detect = false, header = false,
                delim = {literal(layout.delimiter)}, quote = {quote}, escape = {quote},
                skip = {int(layout.skip)}, nullstr = [{", ".join(map(literal, nulls))}],
                columns = {{{", ".join(f"{column}: 'VARCHAR'" for column in columns)}}},
                max_line_size = {MOST_LINE_BYTES}, buffer_size = {4 * MOST_LINE_BYTES},
                hive_partitioning = false)
            WHERE coalesce({", ".join(columns)}) IS NOT NULL"""
        if is_in_doubt:  # many writers of TSV quote nothing, so a quote may be a value's own
            sql += f" AND CASE WHEN {swallowed} THEN error('{SWALLOWED}') ELSE true END"
        self._check_start(sql, layout.first_rows, nulls)
        return f"({sql})", layout.names

    def _tidied(self, path: str, delimiter: str) -> str:
        """A copy with one kind of line end and no lines of spaces, as DuckDB needs."""
        copy, quote = self._new_file(), self._options.quote
        quoting: Any = csv.QUOTE_NONE if quote == "" else csv.QUOTE_ALL
        with (
            _open_text(path, "utf-8-sig") as text,
            open(copy, "w", -1, "utf-8", newline="") as file,
        ):
            rows = split_rows(text, delimiter, quote)
            writer = csv.writer(
                file,
                delimiter=delimiter,
                quotechar=None if quote == "" else quote or '"',
                quoting=quoting,
            )
            writer.writerows(row if any(map(str.strip, row)) else [] for row in rows)
        return copy

    def _new_file(self) -> str:
        return os.path.join(self._scratch, os.urandom(6).hex())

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
            raise FormatError(
                f"{self.label} has {count} columns; from 1 to {MOST_COLUMNS} can be read"
            )

    def _check_numbers(self, objects: str) -> None:
        """DuckDB reads a JSON fraction as a float."""
        rounded = self._connection.sql(rf"""
            FROM (SELECT unnest(regexp_extract_all(
                    regexp_replace(json, '"([^"\\]|\\.)*"', '', 'g'), '\d+\.\d+([eE]?)')) AS number
                FROM {objects} WHERE regexp_matches(json, '[0-9.]{{16}}'))
            WHERE NOT ({values.EXACT_FLOAT.replace("@", "number")}) LIMIT 1""").fetchall()
        if rounded:
            raise FormatError(
                f"{self.label} holds {rounded[0][0]}, which has more digits than a float; "
                "put such numbers in quotes, and name a decimal with types="
            )

    def _json_table(self, path: str) -> tuple[str, list[str]]:
        objects = (
            f"read_json_objects({file_literal(path)}, format = 'auto', hive_partitioning = false)"
        )
        shapes = self._connection.sql(f"""
            SELECT json_keys(json) AS names, json_type(json), min(line) AS first
            FROM (SELECT json, row_number() OVER () AS line FROM {objects})
            GROUP BY ALL ORDER BY first""").fetchall()
        for keys, kind, row in shapes:
            if kind != "OBJECT" or len(set(keys)) < len(keys):
                raise FormatError(f"{self.label}: row {row} is no object with distinct names")
        self._check_numbers(objects)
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
        if SWALLOWED in message:
            return FormatError(
                f"{self.label}: a quoted field spans what look like rows; pass quote='' if quotes "
                "are part of the values, or quote='\"' if they are not"
            )
        line = re.search(r"[Ll]ine:? (\d+)", message)
        where = f" {'at' if self._delimiter else 'near'} line {line[1]}" if line else ""
        if "Invalid unicode" in message or "UTF-8" in message:
            return _wrong_encoding(self.label, "utf-8", where)
        lines = [line for line in message.partition("Possible")[0].splitlines() if line.strip()]
        reason = printable("; ".join(line[:200] for line in lines[:3]))
        hint = (
            "" if self._delimiter is None else "; correct it, or pass delimiter=, quote= or skip="
        )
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
