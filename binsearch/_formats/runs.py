"""Arithmetic on runs of rows, and on the pieces that they lie in.

Pieces are given by their `starts`: the first row of each, and then the row after the last.
"""

from typing import Any

import numpy as np

from .. import _core
from .._columns.types import Array

type Runs = Array  # a row for each: its start and its stop. They rise, and none is empty.


def one_run(start: int, stop: int) -> Runs:
    return np.array([[start, stop]], np.int64)


def runs_of(starts: Array, pieces: Array) -> Runs:
    """The rows of those pieces, which rise. Neighbours make one run."""
    edges = np.empty((len(pieces), 2), np.int64)
    edges[:, 0], edges[:, 1] = starts[pieces], starts[pieces + 1]
    if len(pieces) < 2:
        return edges
    is_edge = np.ones(edges.shape, bool)
    is_edge[1:, 0] = is_edge[:-1, 1] = edges[1:, 0] != edges[:-1, 1]
    return edges[is_edge].reshape(-1, 2)


def rows_in(starts: Array, stops: Array) -> Array:
    """Every number from each start up to its stop."""
    lengths = stops - starts
    rows: Array = np.repeat(stops - np.cumsum(lengths), lengths)
    return rows + np.arange(len(rows))


def pieces_of(starts: Array, rows: Array) -> Array:
    """The piece that holds each row, and -1 for a missing one."""
    return np.asarray(_core.searchsorted(starts, rows, "right") - 1)


def cut(starts: Array, runs: Runs) -> dict[int, Runs]:
    """For each piece that the runs touch, those in it, counted from its first row."""
    found: dict[int, list[tuple[int, int]]] = {}
    for start, stop in runs.tolist():
        while start < stop:
            piece = int(starts.searchsorted(start, "right")) - 1
            base, end = starts[piece : piece + 2].tolist()
            found.setdefault(piece, []).append((start - base, min(stop, end) - base))
            start = end
    return {piece: np.array(own, np.int64) for piece, own in found.items()}


def thinned(starts: Array, rows: int) -> Array:
    """Joins small neighbours into pieces of about that many rows. Empty pieces go."""
    is_kept = np.diff(starts // rows, prepend=-1) > 0
    return np.append(starts[is_kept & (starts < starts[-1])], starts[-1])


def divided(starts: Array, rows: int) -> Array:
    """Cuts each piece into equal parts, as many as have at least that many rows."""
    sizes = np.diff(starts)
    counts = np.maximum(sizes // rows, 1)
    owners = np.repeat(np.arange(len(sizes)), counts)
    within = rows_in(np.zeros_like(counts), counts) * (sizes // counts)[owners]
    return np.append(starts[owners] + within, starts[-1])


def group_by_piece(pieces: Array, count: int) -> dict[int, Array]:
    """The positions at which each piece is named. Numbers that name no piece are left out."""
    narrow: Any = np.uint16 if count < 65534 else np.int64  # 16 bits sort by radix
    numbers = (pieces + 1).astype(narrow)
    order = np.argsort(numbers, kind="stable")
    stops = np.cumsum(np.bincount(numbers, minlength=count + 2))
    used = np.flatnonzero(np.diff(stops[: count + 1])).tolist()
    return {piece: order[stops[piece] : stops[piece + 1]] for piece in used}
