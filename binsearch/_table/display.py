"""A table at a glance, as text and as HTML. Neither starts a pass."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._columns import gather
from .._columns.plain_values import plain_values
from .._formats.reader import Reader
from .._runtime.messages import printable
from .._search.key import describe_key
from .._search.searcher import Searcher
from ..errors import Error

END_ROWS = 5
MOST_COLUMNS = 12
MOST_CHARACTERS = 48
GAP = "…"


def order_in_words(searcher: Searcher) -> str:
    with searcher.lock:
        order = searcher.order or searcher.inherited or searcher.recall()
    if order is None:
        return "assumed sorted" if searcher.assume_sorted else "order not checked yet"
    direction = "descending" if order.descending else "ascending"
    return direction if order.proven or not searcher.assume_sorted else f"assumed {direction}"


def _summary(searcher: Searcher) -> str:
    reader = searcher.reader
    key = describe_key(reader.names, searcher.parts)
    rows = f"{reader.rows:,} row{'s' * (reader.rows != 1)}"
    return f"{reader.label}: {reader.format}, {rows}, key {key!r}, {order_in_words(searcher)}"


def cell_text(value: Any) -> str:
    return "null" if value is None else printable(str(value))


def _short(value: Any) -> str:
    text = cell_text(value)
    return text if len(text) <= MOST_CHARACTERS else text[: MOST_CHARACTERS - 1] + GAP


def _grid(reader: Reader) -> list[list[str]]:
    """Names, types, and then the first and last rows."""
    is_cut = reader.rows > 2 * END_ROWS
    rows = (
        np.r_[:END_ROWS, reader.rows - END_ROWS : reader.rows] if is_cut else np.arange(reader.rows)
    )

    def cells(at: int) -> list[str]:
        try:
            values = plain_values(gather.take(*reader.select(at, rows)))
        except Error:
            values = ["?"] * len(rows)
        return list(map(_short, [reader.names[at], reader.types[at], *values]))

    shown = range(min(len(reader.names), MOST_COLUMNS))
    columns = [["", "", *map(str, rows)], *reader.each(cells, shown)]
    if len(reader.names) > MOST_COLUMNS:
        columns.append([f"{len(reader.names) - MOST_COLUMNS} more", "", *[GAP] * len(rows)])
    grid = list(map(list, zip(*columns)))
    if is_cut:
        grid.insert(2 + END_ROWS, [GAP] * len(columns))
    return grid


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def aligned(grid: Sequence[Sequence[str]], widths: list[int]) -> str:
    """Rows set flush right. The widths grow to fit, so that later rows can line up."""
    for at, cells in enumerate(zip(*grid)):
        widths[at] = max(widths[at], *map(_width, cells))
    return "\n".join(
        "  ".join(" " * (width - _width(cell)) + cell for cell, width in zip(row, widths))
        for row in grid
    )


def as_text(searcher: Searcher) -> str:
    grid = _grid(searcher.reader)
    return f"<binsearch.Table of {_summary(searcher)}>\n{aligned(grid, [0] * len(grid[0]))}"


def as_html(searcher: Searcher) -> str:
    from html import escape

    def row_of(cells: Sequence[str], tag: str, style: str = "") -> str:
        rest = "".join(f"<{tag}{style}>{escape(cell)}</{tag}>" for cell in cells[1:])
        return f"<tr><th>{escape(cells[0])}</th>{rest}</tr>"

    names, types, *rows = _grid(searcher.reader)
    head = row_of(names, "th") + row_of(types, "td", ' style="opacity: 0.6"')
    body = "".join(row_of(row, "td") for row in rows)
    # These classes keep a notebook from reading dollar signs in the data as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>binsearch.Table</strong> of {escape(_summary(searcher))}</p>"
        f'<table class="dataframe"><thead>{head}</thead><tbody>{body}</tbody></table></div>'
    )
