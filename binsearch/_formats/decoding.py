"""Has pyarrow decode one piece of one column at a time."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from .._columns.arrow_import import import_column
from .._columns.column import Column
from .._runtime.extras import require
from .._storage.blob import Blob
from ..errors import Error, FormatError
from .piece_cache import CachedPieces
from .reader import Reader


@contextmanager
def reporting(blob: Blob, what: str) -> Iterator[None]:
    """Turns pyarrow's complaints into errors that name the file."""
    pyarrow = require("pyarrow", f"decoding {blob.label}")
    try:
        yield
    except Error:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, StopIteration) as error:
        blob.check()
        reason = " ".join(str(error).split())
        raise FormatError(f"{blob.label}: {what} cannot be decoded: {reason!r}") from error


@contextmanager
def borrowed(idle: list[Any], make: Callable[[], Any]) -> Iterator[Any]:
    """pyarrow's readers are costly to make, and serve one thread at a time."""
    try:
        item = idle.pop()
    except IndexError:
        item = make()
    yield item
    idle.append(item)


class DecodingReader(Reader):
    """A file whose pieces pyarrow decodes. They are kept in the process's cache of pieces."""

    def __init__(self, blob: Blob, format: str, piece_rows: Iterable[int]) -> None:
        self.label, self.format, self._blob = blob.label, format, blob
        self._starts = list(accumulate(piece_rows, initial=0))
        self.rows = self._starts[-1]
        self._cached = CachedPieces()

    @abstractmethod
    def _decode(self, position: int, piece: int) -> Any:
        """As a pyarrow array."""

    def _checked(self, position: int, piece: int) -> tuple[Column, int]:
        rows = self._starts[piece + 1] - self._starts[piece]
        with reporting(self._blob, f"chunk {piece} of {self.names[position]!r}"):
            values = self._decode(position, piece)
            if len(values) != rows:
                raise ValueError(f"it has {len(values)} rows and should have {rows}")
        self._blob.check()
        return import_column(values, self.column_label(position)), values.get_total_buffer_size()

    def pieces(self, position: int) -> Sequence[int]:
        return self._starts

    def read(self, position: int, pieces: Iterable[int]) -> list[Column]:
        return [self._cached.fetch(self._checked, position, piece) for piece in pieces]
