"""One cache, for the whole process, of the pieces that have been decoded.

Pieces leave at random. By age, a scan of a little more than the cache would never find one.
"""

__lazy_modules__ = ["random"]

from collections.abc import Callable
from random import Random
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from .._columns.column import Column
from .._runtime.settings import from_environment
from .._runtime.system import available_memory

type Decode = Callable[[int, int], tuple[Column, int]]  # gives a piece, and the bytes that it holds

OVERHEAD_BYTES = 2048  # of the objects around each piece
COUNTS = 16  # of all the pieces, while as much is added as the cache holds

_shares: WeakValueDictionary[int, CachedPieces] = WeakValueDictionary()
_reserved: WeakKeyDictionary[object, int] = WeakKeyDictionary()  # by those who hold whole columns
_uncounted = 0


def capacity() -> int:
    return from_environment("BINSEARCH_DECODED_BYTES", available_memory() // 4)


def room_to_reserve() -> int:
    return capacity() // 2 - sum(_reserved.copy().values())


def make_room(size: int) -> None:
    """For that many more bytes."""
    global _uncounted
    _uncounted += size
    if _uncounted > (step := capacity() // COUNTS):
        _uncounted = 0
        held = [
            (share, *lot) for share in _shares.copy().values() for lot in share.lots.copy().items()
        ]
        excess = size + step + sum(own for *_, own in held) - room_to_reserve() - capacity() // 2
        for share, keys, own in Random().sample(held, len(held)) if excess > 0 else ():
            share.drop(keys)
            if (excess := excess - own) <= 0:
                break


def reserve(holder: object, size: int) -> bool:
    """Takes room from the cache for as long as the holder lives."""
    if fits := size <= room_to_reserve():
        make_room(size)
        _reserved[holder] = _reserved.get(holder, 0) + size
    return fits


class CachedPieces(dict[Any, Any]):
    """One reader's share of the cache, which is freed with it."""

    def __init__(self) -> None:
        self.lots: dict[tuple[Any, ...], int] = {}  # the keys of pieces that share memory: its size
        self._passing: dict[int, tuple[int, int]] = {}
        _shares[id(self)] = self

    def add(self, pieces: dict[Any, Any], size: int) -> None:
        make_room(size)
        self.update(pieces)
        self.lots[tuple(pieces)] = size

    def drop(self, keys: tuple[Any, ...]) -> None:
        self.lots.pop(keys, None)
        for key in keys:
            self.pop(key, None)

    def fetch(self, decode: Decode, position: int, piece: int, keep: bool) -> Column:
        """A piece that is not to be kept stays only until the next such of its column."""
        if not (column := self.get((position, piece))):
            column, size = decode(position, piece)
            if not keep:
                self.drop((self._passing.get(position),))
                self._passing[position] = position, piece
            self.add({(position, piece): column}, size + OVERHEAD_BYTES)
        return column
