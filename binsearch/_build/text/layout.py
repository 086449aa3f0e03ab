"""Where the table lies in a CSV file: its delimiter, and any title and header above its rows."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..._runtime.messages import option
from ...errors import ArgumentError, FormatError
from ..options import TextOptions

DELIMITERS = "\t;|,"  # where two fit equally, the one that is rarer in values wins
HEAD_ROWS = 500
VALUE = re.compile(
    r"[-+]?[\d.,:/ TZ+-]*\d[\d.,:/ TZ+-]*([eE][-+]?\d+)?|(?i:true|false|[\da-f]{16,})"
)
NO_VALUE = re.compile(r"(?i:n/?a|null|none|nan|inf)|\\N|[-?.]*|#N/[AD]|#NV|#\S+[!?]")


class Layout(NamedTuple):
    delimiter: str
    skip: int  # rows before the first with values
    names: list[str]  # the file's own; empty where a header has no name
    is_padded: bool  # a space follows each delimiter
    first_rows: list[list[str]]


class _Row(NamedTuple):
    number: int
    cells: list[str]


def split_rows(
    lines: Iterable[str], delimiter: str, quote: str | None, unpad: bool = True
) -> Iterator[list[str]]:
    quoting: Any = csv.QUOTE_NONE if quote == "" else csv.QUOTE_MINIMAL
    return csv.reader(
        lines,
        delimiter=delimiter,
        quotechar=quote or '"',
        quoting=quoting,
        skipinitialspace=unpad and delimiter != " ",
    )


def _rows(head: str, delimiter: str, options: TextOptions) -> list[_Row]:
    reader = split_rows(io.StringIO(head, newline=""), delimiter, options.quote)
    rows: list[_Row] = []
    with suppress(csv.Error):  # a very long field; DuckDB judges the whole file
        for number, cells in enumerate(reader):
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


def _is_padded(head: str, delimiter: str, options: TextOptions, rows: Sequence[_Row]) -> bool:
    reader = split_rows(io.StringIO(head, newline=""), delimiter, options.quote, unpad=False)
    with suppress(csv.Error):
        chosen = itertools.islice(reader, rows[0].number, rows[-1].number + 1)
        return {cell[0] for cells in chosen for cell in cells[1:] if cell} == {" "}
    return False


def _is_word(cell: str) -> bool:
    return not (NO_VALUE.fullmatch(cell) or cell[0].isdigit() or VALUE.fullmatch(cell))


def _is_header(rows: Sequence[_Row], known_names: Collection[str], nulls: list[str]) -> bool | None:
    """None where nothing tells."""
    first = ["" if cell in nulls else cell for cell in rows[0].cells]
    if any(cell in known_names and not cell.isdecimal() for cell in first):
        return True
    for at, cell in enumerate(first):
        below = [row.cells[at] for row in rows[1:] if at < len(row.cells) and row.cells[at]]
        values = sum(bool(VALUE.fullmatch(value)) for value in below)
        if _is_word(cell) and 2 * values > len(below) and not _is_word(below[0]):
            return True
    # A header may hold years, but only after a word.
    return False if any(map(VALUE.fullmatch, first)) and not _is_word(first[0]) else None


def _title_rows(rows: Sequence[_Row], width: int) -> int:
    """A title is narrower than the table, or else fills only its first field."""
    for at, row in enumerate(rows):
        if width < 2 or (len(row.cells) >= width and any(row.cells[1:])):
            return at
    return 0


def find_layout(head: str, label: str, options: TextOptions, wanted: Collection[str]) -> Layout:
    """Nothing is passed over as a title unless a header follows it."""
    skip = options.skip or 0
    if len(options.quote or "") > 1:
        raise ArgumentError("quote must be one character, or '' for none")
    delimiter = options.delimiter or _delimiter(head, options)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ArgumentError(
            f"{option('delimiter')} takes one character, such as ';' or '\\t', not {delimiter!r}"
        )
    rows = _rows(head, delimiter, options)
    given = options.given_names
    if not rows:
        if given:
            return Layout(delimiter, skip, given, False, [])
        raise FormatError(f"{label} is empty, so its columns are unknown; pass {option('names')}")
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
            f"{option('header', True)} or {option('header', False)}, and {option('skip')} for the "
            "number of rows above it"
        )
    top = rows[titles if header else 0]
    width = len(top.cells) if header else _usual_width(rows)[1]
    if given and len(given) != width:
        raise ArgumentError(
            f"names has {len(given)} items, and {label} has {width} columns when split at "
            f"{delimiter!r}; check names and delimiter"
        )
    names = top.cells if header else [f"f{at}" for at in range(width)]
    is_padded = _is_padded(head, delimiter, options, [top] if header else rows)
    first = top.number + header
    whole = rows[:-1]  # the head may end within its last row
    return Layout(
        delimiter, first, names, is_padded, [row.cells for row in whole if row.number >= first]
    )
