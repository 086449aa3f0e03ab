"""One cache, for the whole process, of the pieces that have been decoded."""

import itertools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable

from .._columns.column import Column
from .._runtime.settings import from_environment
from .._runtime.system import after_fork

DEFAULT_BYTES = 256 << 20
OVERHEAD_BYTES = 2048  # of the objects around each piece

_pieces: OrderedDict[tuple[int, int, int], tuple[Column, int]] = OrderedDict()
_lock = threading.RLock()
_owners = itertools.count()
_used = 0
_reserved = 0  # the part of that which whole columns hold


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.RLock()


after_fork(_unlock_in_child)


def _drop(key: tuple[int, int, int]) -> None:
    global _used
    _used -= _pieces.pop(key, (None, 0))[1]


def capacity() -> int:
    return from_environment("BINSEARCH_DECODED_BYTES", DEFAULT_BYTES)


def room_to_reserve() -> int:
    return capacity() // 2 - _reserved


def _release(size: int) -> None:
    global _reserved, _used
    with _lock:
        _reserved, _used = _reserved - size, _used - size


def reserve(holder: object, size: int) -> bool:
    """Takes room from the cache for as long as the holder lives."""
    with _lock:
        if size > room_to_reserve():
            return False
        _release(-size)
        while _used > capacity() and _pieces:
            _drop(next(iter(_pieces)))
    weakref.finalize(holder, _release, size)
    return True


class CachedPieces:
    """One reader's share of the cache, which is freed with it."""

    def __init__(self) -> None:
        self._owner = next(_owners)
        self._keys: set[tuple[int, int, int]] = set()

    def get(
        self, decode: Callable[[int, int], tuple[Column, int]], position: int, piece: int
    ) -> Column:
        """`decode` gives the piece, and the bytes that it holds."""
        global _used
        key = (self._owner, piece, position)
        with _lock:
            if key in _pieces:
                _pieces.move_to_end(key)
                return _pieces[key][0]
        column, size = decode(position, piece)
        most = capacity()
        with _lock:
            _drop(key)
            _pieces[key] = column, size + OVERHEAD_BYTES
            _used += size + OVERHEAD_BYTES
            self._keys.add(key)
            while _used > most and len(_pieces) > 1:
                _drop(next(iter(_pieces)))
        return column

    def __del__(self) -> None:
        if _lock is not None and _drop is not None:  # they go first when Python shuts down
            with _lock:
                for key in self._keys:
                    _drop(key)
