"""A reader's rows in another order."""

import numpy as np

from .._columns import gather
from .._columns.column import Column
from .._columns.types import Array
from .._formats.reader import Reader
from .._formats.runs import Runs, rows_in
from .views import View

PIECE_ROWS = 256


class Permuted(View):
    """Row i is the inner reader's row `order[i]`. `topic` tells this order from others."""

    def __init__(self, inner: Reader, order: Column, topic: object) -> None:
        super().__init__(inner)
        self.order, self.is_mapped, self.metadata, self.records = order, False, {}, None
        self.file_starts = [0] * len(inner.files)
        if origin := inner.provenance:
            self.provenance = origin._replace(interpretation=(origin.interpretation, topic))

    def pieces(self, position: int | None) -> Array:
        step = PIECE_ROWS * (4096 if position is None else 1)
        return np.append(np.arange(0, self.rows, step), self.rows)

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        return gather.take(*self.select(position, rows_in(*runs.T), threads), threads)

    def _select(self, position: int, rows: Array, threads: int) -> tuple[Column, Array]:
        stored, is_row = gather.flat_values(self.order, rows, threads)
        return self.inner.select(position, np.where(is_row, stored.astype(np.int64), -1), threads)
