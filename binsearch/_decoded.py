"""One cache, for the whole process, of the pieces that have been decoded."""

import itertools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable

from ._column import Column
from ._settings import from_environment

DEFAULT_BYTES = 256 << 20
OVERHEAD_BYTES = 2048  # of the objects around each piece

_pieces: OrderedDict[tuple[int, int, int], tuple[Column, int]] = OrderedDict()
_lock = threading.RLock()
_owners = itertools.count()
_used = 0


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock_in_child)


def _drop(key: tuple[int, int, int]) -> None:
    global _used
    _used -= _pieces.pop(key, (None, 0))[1]


class DecodedPieces:
    """Wraps decode(piece, position), which gives a column and the bytes that it holds."""

    def __init__(self, decode: Callable[[int, int], tuple[Column, int]]) -> None:
        self._decode = decode
        self._owner = next(_owners)
        self._keys: set[tuple[int, int, int]] = set()

    def __call__(self, piece: int, position: int) -> Column:
        global _used
        key = (self._owner, piece, position)
        with _lock:
            if key in _pieces:
                _pieces.move_to_end(key)
                return _pieces[key][0]
        column, size = self._decode(piece, position)
        capacity = from_environment("BINSEARCH_DECODED_BYTES", DEFAULT_BYTES)
        with _lock:
            _drop(key)
            _pieces[key] = column, size + OVERHEAD_BYTES
            _used += size + OVERHEAD_BYTES
            self._keys.add(key)
            while _used > capacity and len(_pieces) > 1:
                _drop(next(iter(_pieces)))
        return column

    def __del__(self) -> None:
        if _lock is not None and _drop is not None:  # they go first when Python shuts down
            with _lock:
                for key in self._keys:
                    _drop(key)
