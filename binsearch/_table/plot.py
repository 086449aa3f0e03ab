"""A picture of a key: its values against their rows."""

import os
from typing import Any

import numpy as np

from .._columns import gather
from .._columns.plain_values import plain_values
from .._columns.types import NUMBER_KINDS, Kind
from .._columns.values import to_array
from .._runtime.extras import require
from .._search.key import describe_key
from .._search.searcher import Searcher
from ..errors import ArgumentError, NotSortedError
from .display import cell_text

LABELLED_TICKS = 7
LABEL_CHARACTERS = 20


def _as_words(text: str) -> str:
    return text.replace("$", r"\$")  # or matplotlib reads it as mathematics


def plot_key(searcher: Searcher, axes: Any, samples: int) -> Any:
    if samples < 2:
        raise ArgumentError(f"samples must be 2 or more, not {samples}")
    pyplot = require("matplotlib.pyplot", "plot")
    reader = searcher.reader
    try:
        order = searcher.prove() if searcher.assume_sorted else searcher.prepare()
        bad_row, verdict = None, "descending" if order.descending else "ascending"
    except NotSortedError as error:
        bad_row, verdict = error.row, "not sorted"
    rows = np.linspace(0, reader.rows - 1, min(samples, reader.rows)).astype(np.int64)
    if bad_row is not None:
        rows = np.union1d(rows, [bad_row - 1, bad_row])
    part = searcher.parts[0]
    column = gather.gather(*reader.select(part.position, rows))
    axes = axes or pyplot.subplots(layout="constrained")[1]
    array = to_array(column)
    if column.type.kind in (*NUMBER_KINDS, Kind.DECIMAL, Kind.DURATION):
        heights = np.ma.filled(part.field_of(array).astype(np.float64), np.nan)
    elif column.type.kind is Kind.TIME:
        heights = np.ma.getdata(array)
        dates = require("matplotlib.dates", "plot")
        axes.yaxis.set_major_locator(dates.AutoDateLocator())
        axes.yaxis.set_major_formatter(dates.ConciseDateFormatter(axes.yaxis.get_major_locator()))
    else:  # text has an order but no size, so its height is its rank
        texts = plain_values(column)
        distinct = sorted(set(texts) - {None})
        ranks = {text: rank for rank, text in enumerate(distinct)}
        heights = np.array([ranks.get(text, np.nan) for text in texts])
        ticks = np.unique(
            np.linspace(0, len(distinct) - 1, min(LABELLED_TICKS, len(distinct))).astype(int)
        )
        labels = [_as_words(cell_text(distinct[tick])[:LABEL_CHARACTERS]) for tick in ticks]
        axes.set_yticks(ticks, labels)
    axes.plot(rows, heights, marker="." if len(rows) < 100 else None)
    if bad_row is not None:
        axes.axvline(
            bad_row, color="tab:red", linestyle="--", label=f"order breaks at row {bad_row:,}"
        )
        axes.legend()
    axes.set_xlabel("row")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.locator_params("x", integer=True, nbins=6)
    axes.set_ylabel(_as_words(cell_text(describe_key(reader.names, [part]))))
    axes.set_title(
        _as_words(f"{os.path.basename(reader.label)}: {verdict}" if reader.files else verdict)
    )
    return axes
