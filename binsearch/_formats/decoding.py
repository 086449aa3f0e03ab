"""Readers whose pieces are decoded one at a time, each into a column of its own."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from .._columns import gather
from .._columns.column import Column, concatenate, empty_column
from .._columns.types import Array
from .._runtime.parallel import in_order
from .piece_cache import CachedPieces
from .reader import Reader
from .runs import Runs, cut, group_by_piece, pieces_of

FEW_ROWS = 4096  # threads would cost more than copying these


def joined_alike(parts: Sequence[Column]) -> Column:
    """As `concatenate`, for parts that may store the same kind of value in different ways."""
    layouts = {(type.layout, type.width, type.swap) for type in (part.type for part in parts)}
    return concatenate(parts if len(layouts) == 1 else list(map(gather.gather, parts)))


def select_by_piece(
    starts: Array, rows: Array, select: Callable[[int, Array], tuple[Column, Array]], threads: int
) -> tuple[Column, Array] | None:
    """`select` is as Reader's, for a piece and rows that count from its start. None for no rows."""
    groups = group_by_piece(pieces_of(starts, rows), len(starts) - 1)
    found = in_order(lambda at: select(at, rows[groups[at]] - starts[at]), list(groups), threads)
    places, parts, base = np.full(len(rows), -1), [], 0
    for members, (column, own) in zip(groups.values(), found):
        places[members] = own + base
        parts.append(column)
        base += column.rows
    return (joined_alike(parts), places) if parts else None


class DecodingReader(Reader):
    """The pieces that searches use are kept in the process's cache."""

    @abstractmethod
    def _decode(self, position: int, piece: int) -> tuple[Column, int]:
        """Also gives the bytes that it holds."""

    @cached_property
    def _cached(self) -> CachedPieces:
        return CachedPieces()

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        cuts = cut(self.pieces(position), runs)
        pieces = in_order(
            lambda piece: self._cached.fetch(self._decode, position, piece, keep),
            list(cuts),
            1
            if all((position, piece) in self._cached for piece in cuts)
            else self.threads_for(threads),
        )
        pairs = zip(pieces, cuts.values())
        return concatenate([piece.slice(*run) for piece, own in pairs for run in own.tolist()])

    def select(self, position: int, rows: Array, threads: int = 0) -> tuple[Column, Array]:
        starts, type = self.pieces(position), self.types[position]
        if len(rows) == 1 and rows[0] >= 0:
            piece = int(starts.searchsorted(rows[0], "right")) - 1
            return self._cached.fetch(self._decode, position, piece, True), rows - starts[piece]
        in_place = len(rows) < FEW_ROWS and not type.entries and self._has_all(position, rows)

        def select(piece: int, own: Array) -> tuple[Column, Array]:
            column = self._cached.fetch(self._decode, position, piece, True)
            return (column, own) if in_place else (gather.take(column, own, 1), np.arange(len(own)))

        found = select_by_piece(starts, rows, select, 1 if in_place else self.threads_for(threads))
        return found or (empty_column(type, self.column_label(position)), rows)

    def _has_all(self, position: int, rows: Array) -> bool:
        pieces = set(pieces_of(self.pieces(position), rows).tolist()) - {-1}
        return all((position, piece) in self._cached for piece in pieces)
