"""A CSV or TSV file: where its table lies, and SQL that gives DuckDB every value as text."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ..._runtime.messages import option
from ...errors import ArgumentError, FormatError
from ..options import TextOptions
from .database import file_literal, literal
from .text_file import COPIED_BYTES, DELIMITERS, TextFile

HEAD_ROWS = 500
VALUE = re.compile(
    r"[-+]?[\d.,:/ TZ+-]*\d[\d.,:/ TZ+-]*([eE][-+]?\d+)?|(?i:true|false|[\da-f]{16,})"
)
NO_VALUE = re.compile(r"(?i:n/?a|null|none|nan|inf)|\\N|[-?.]*|#N/[AD]|#NV|#\S+[!?]")
SWALLOWED = "binsearch swallowed rows"
MOST_LINE_BYTES = 2 << 20


class _Row(NamedTuple):
    number: int
    cells: list[str]


def _split_rows(
    text: str, delimiter: str, quote: str | None, unpad: bool = True
) -> Iterator[list[str]]:
    quoting: Any = csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL
    return csv.reader(
        io.StringIO(text, newline=""),
        delimiter=delimiter,
        quotechar=quote or '"',
        quoting=quoting,
        skipinitialspace=unpad and delimiter != " ",
    )


def _rows(head: str, delimiter: str, options: TextOptions) -> list[_Row]:
    rows: list[_Row] = []
    with suppress(csv.Error):  # a very long field; DuckDB judges the whole file
        for number, cells in enumerate(_split_rows(head, delimiter, options.quote)):
            if number >= (options.skip or 0) and any(map(str.strip, cells)):
                rows.append(_Row(number, [cell.strip() for cell in cells]))
            if len(rows) == HEAD_ROWS:
                break
    return rows


def _usual_width(rows: Sequence[_Row]) -> tuple[float, int]:
    """The share of rows that have the commonest number of fields, and that number."""
    counts = Counter(len(row.cells) for row in rows)
    count, width = max(((count, width) for width, count in counts.items()), default=(0, 0))
    return count / max(len(rows), 1), width


def _delimiter(head: str, options: TextOptions) -> str:
    def score(delimiter: str) -> float:
        share, width = _usual_width(_rows(head, delimiter, options))
        return share if width > 1 else 0

    best = max(DELIMITERS, key=score)
    return best if score(best) else ","


def _is_word(cell: str) -> bool:
    return not (NO_VALUE.fullmatch(cell) or cell[0].isdigit() or VALUE.fullmatch(cell))


def _may_be_names(values: Sequence[str]) -> bool:
    """Columns are often named for years or dates, or counted from 0 or 1."""
    counts = [list(map(str, range(start, start + len(values)))) for start in (0, 1)]
    is_counted = values in counts and values != ["1"]
    return is_counted or all(re.search(r"\b(19|20)\d\d\b", value) for value in values)


def _is_header(rows: Sequence[_Row], known_names: Collection[str], nulls: list[str]) -> bool | None:
    """None where nothing tells."""
    first = ["" if cell in nulls else cell for cell in rows[0].cells]
    if any(cell in known_names and not cell.isdecimal() for cell in first):
        return True
    for at, cell in enumerate(first):
        below = [row.cells[at] for row in rows[1:] if at < len(row.cells) and row.cells[at]]
        values = sum(bool(VALUE.fullmatch(value)) for value in below)
        if _is_word(cell) and 2 * values > len(below) and not _is_word(below[0]):
            return _may_be_names([own for own in first if VALUE.fullmatch(own)]) or None
    # A header may hold years, but only after a word.
    return False if any(map(VALUE.fullmatch, first)) and not _is_word(first[0]) else None


def _title_rows(rows: Sequence[_Row], width: int) -> int:
    """A title is narrower than the table, or else fills only its first field."""
    for at, row in enumerate(rows):
        if width < 2 or (len(row.cells) >= width and any(row.cells[1:])):
            return at
    return 0


def _has_quote(path: str) -> bool:
    with open(path, "rb", 0) as file:
        return any(b'"' in part for part in iter(partial(file.read, COPIED_BYTES), b""))


class CsvFile:
    def __init__(
        self, connection: Any, file: TextFile, options: TextOptions, wanted: Collection[str]
    ) -> None:
        self.file, self._connection, self._options = file, connection, options
        if len(options.quote or "") > 1:
            raise ArgumentError("quote must be one character, or '' for none")
        self.delimiter = options.delimiter or _delimiter(file.head, options)
        if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
            raise ArgumentError(
                f"{option('delimiter')} takes one character, such as ';' or '\\t', "
                f"not {self.delimiter!r}"
            )
        self.skip = options.skip or 0  # rows before the first with values
        self.names = options.given_names  # a header's replace them, and may be empty
        self.has_header = False
        self._is_padded = False  # whether a space follows each delimiter
        self._first_rows: list[list[str]] = []
        if rows := _rows(file.head, self.delimiter, options):
            self._lay_out(rows, wanted)
        elif not self.names:
            raise FormatError(
                f"{file.label} is empty, so its columns are unknown; pass {option('names')}"
            )
        line_ends = set(re.findall("\r\n?|\n", file.head.rstrip("\r")))
        self._line_end = literal("\r" if line_ends == {"\r"} else "\n")
        is_untidy = len(line_ends) > 1 or re.search(r"(?m)^[ \t]* \r?$", file.head)
        self.path = self._tidied() if is_untidy or self._is_padded else file.path
        # Only a stray quote can swallow rows, and a search for one is far quicker than the guard.
        self._may_swallow = options.quote is None and ('"' in file.head or _has_quote(self.path))

    def _lay_out(self, rows: list[_Row], wanted: Collection[str]) -> None:
        """Nothing is passed over as a title unless a header follows it."""
        head, label, options = self.file.head, self.file.label, self._options
        delimiter, given = self.delimiter, options.given_names
        titles = 0 if options.skip is not None else _title_rows(rows, _usual_width(rows)[1])
        looks_so = _is_header(rows[titles:], [*given, *wanted], options.null_texts)
        header = options.header
        if header is None and given:
            is_named = [cell.lower() for cell in rows[titles].cells] == list(map(str.lower, given))
            has_value = any(map(VALUE.fullmatch, rows[titles].cells))
            header = is_named or (False if has_value and not looks_so else None)
        elif header is None:
            header = True if looks_so is None and len(rows) == 1 else looks_so
        is_meant = given or options.decimal or header is False or rows[0].cells[0] in wanted
        if options.delimiter and not is_meant and all(len(row.cells) == 1 for row in rows):
            other = _delimiter(head, options)
            split = _rows(head, other, options)
            if len(split[0].cells) == _usual_width(split)[1] > 1:
                raise FormatError(
                    f"{label} is one column with {option('delimiter', delimiter)}; pass "
                    f"{option('delimiter', other)}, or name the one column with {option('names')}"
                )
        if header is None or (header and titles and not looks_so):
            raise FormatError(
                f"{label}: the row {rows[titles].cells} may be a header or values; pass "
                f"{option('header', True)} or {option('header', False)}, and {option('skip')} "
                "for the number of rows above it"
            )
        top = rows[titles if header else 0]
        width = len(top.cells) if header else _usual_width(rows)[1]
        if given and len(given) != width:
            raise ArgumentError(
                f"names has {len(given)} items, and {label} has {width} columns when split at "
                f"{delimiter!r}; check names and delimiter"
            )
        self.names = top.cells if header else [f"f{at}" for at in range(width)]
        self.skip, self.has_header = top.number + header, bool(header)
        whole = rows[:-1]  # the head may end within its last row
        self._first_rows = [row.cells for row in whole if row.number >= self.skip]
        with suppress(csv.Error):
            reader = _split_rows(head, delimiter, options.quote, unpad=False)
            shown = itertools.islice(reader, top.number, (top if header else rows[-1]).number + 1)
            self._is_padded = {cell[0] for cells in shown for cell in cells[1:] if cell} == {" "}

    def _tidied(self) -> str:
        """A copy with one kind of line end and no padding, as DuckDB needs."""
        copy, quote, delimiter = self.file.new_path(), self._options.quote, self.delimiter
        quoting: Any = csv.QUOTE_NONE if quote == "" else csv.QUOTE_NOTNULL
        form: Any = {"delimiter": delimiter, "quotechar": '"' if quote is None else quote or None}
        with self.file.open() as text, open(copy, "w", -1, "utf-8", newline="") as tidy:
            padded = self._is_padded
            rows = csv.reader(text, quoting=quoting, skipinitialspace=padded, strict=True, **form)
            writer, line = csv.writer(tidy, quoting=quoting, **form), 1
            try:
                for row in rows:
                    is_blank = len(row) == 1 and (row[0] is None or row[0].isspace())
                    writer.writerow([] if is_blank else row)
                    line = rows.line_num + 1
            except csv.Error as error:
                raise FormatError(
                    f"{self.file.label} cannot be read at line {line}: {error}; look for a stray "
                    f"quote, or pass {option('quote', '')} if quotes are part of the values"
                ) from None
        return copy

    def sql(self, names: Sequence[str], chosen: Sequence[int]) -> str:
        """The chosen ones of the named columns as c0, c1, ..."""
        columns = [f"field{at}" for at in range(len(self.names))]
        quote = literal('"' if self._options.quote is None else self._options.quote)
        rows = f"""
            FROM read_csv({file_literal(self.path)}, auto_detect = false, header = false,
                delim = {literal(self.delimiter)}, quote = {quote}, escape = {quote},
                skip = {int(self.skip)}, allow_quoted_nulls = false, compression = 'none',
                columns = {{{", ".join(f"{column}: 'VARCHAR'" for column in columns)}}},
                max_line_size = {MOST_LINE_BYTES}, buffer_size = {4 * MOST_LINE_BYTES},
                hive_partitioning = false)
            WHERE coalesce({", ".join(columns)}) IS NOT NULL"""
        self._check_start(rows)
        order = self._order(names)
        cells = (f"{self._cell(order[at], at)} AS c{to}" for to, at in enumerate(chosen))
        unread = sorted(set(range(len(columns))) - {order[at] for at in chosen})
        for at in unread if self._may_swallow else ():  # these may swallow rows too
            place = order.index(at)
            rows += f" AND CASE {self._guard(at, place)} ELSE true END"
        return f"SELECT {', '.join(cells)} {rows}"

    def _order(self, names: Sequence[str]) -> Sequence[int | None]:
        """Where this file has each column. Names that the caller gave go by position."""
        is_named = len(set(names)) == len(names) and set(names) >= set(self.names)
        if not is_named or (self._options.names and set(names) != set(self.names)):
            return range(len(names))
        return [self.names.index(name) if name in self.names else None for name in names]

    def _cell(self, at: int | None, place: int) -> str:
        """`place` is that among the columns of all the files."""
        if at is None:
            return "NULL::VARCHAR"
        field, nulls = f"field{at}", ", ".join(map(literal, ["", *self._options.null_texts]))
        guard = self._guard(at, place) if self._may_swallow else ""
        if self._options.quote is None and not (guard or self._options.null_texts):
            return field  # with no quotes, an empty field is null already
        return f"CASE WHEN {field} IN ({nulls}) THEN NULL {guard} ELSE {field} END"

    def _guard(self, at: int, place: int) -> str:
        return f"""WHEN if(contains(field{at}, {self._line_end}), {self._holds_rows(at)}, false)
            THEN error('{SWALLOWED} {place} ' || field{at})"""

    def _holds_rows(self, at: int) -> str:
        """SQL for whether a value of several lines is really the rows between two stray quotes."""
        field, gaps, delimiter = f"field{at}", len(self.names) - 1, self.delimiter
        if not gaps:
            return "true"

        def count(text: str, mark: str = delimiter) -> str:
            return f"(len(string_split({text}, {literal(mark)})) - 1)"

        is_prose = "0" if self._is_padded else f"2 * {count(field, delimiter + ' ')}"
        return (
            f"{count(field)} > {is_prose} AND {count(field)} % {gaps} = 0 "
            f"AND {count(f'split_part({field}, {self._line_end}, 1)')} = {gaps - at}"
        )

    def _check_start(self, sql: str) -> None:
        """A stray quote in a title could make DuckDB skip rows that hold values."""

        def words(rows: Sequence[Sequence[str | None]]) -> list[str]:
            return re.findall(r"\w+", " ".join(cell for row in rows for cell in row if cell))

        expected = self._first_rows
        found = words(self._connection.sql(f"{sql} LIMIT {len(expected) + 1}").fetchall())
        if found[: len(words(expected))] != words(expected)[: len(found) or None]:
            raise FormatError(f"{self.file.label} has a stray quote in its first rows; correct it")

    def holds(self, line: str, names: Sequence[str], at: int, value: str) -> bool:
        """Whether the line has this value in the column names[at]."""
        cells = next(_split_rows(line, self.delimiter, self._options.quote))
        own = self._order(names)[at]
        return own is not None and own < len(cells) and cells[own].strip() == value
