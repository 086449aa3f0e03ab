"""Tables over files pickle as the way to open them again; tables in memory, by value."""

__lazy_modules__ = ["binsearch._columns.packing", "binsearch._dataset.views"]

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .._columns.packing import pack_column, unpack_column
from .._dataset.views import Sliced
from .._formats.reader import ColumnsReader, Reader
from .._runtime.messages import printable
from .._search.key import Key, Part
from .._search.opening import open_reader
from .._search.searcher import Order, Searcher
from ..errors import FileChangedError, FormatError

VERSION = 1


class FileReference(NamedTuple):
    paths: tuple[bytes | str, ...]  # text is a Url
    stamps: tuple[tuple[int, ...], ...]  # size and time of each file
    options: dict[str, Any]
    window: tuple[int, int]
    is_shards: bool = False  # even one shard gains the columns of its folders

    @classmethod
    def of(cls, reader: Reader, options: dict[str, Any]) -> FileReference | None:
        """None unless the rows can be had again from paths."""
        origin = reader.provenance
        paths = tuple(file.path for file in origin.files if file.path) if origin else ()
        if origin is None or len(paths) < len(origin.files):
            return None
        return cls(paths, _stamps(reader), options, (0, reader.rows), origin.are_shards)

    def sliced(self, start: int, stop: int) -> FileReference:
        return self._replace(window=(self.window[0] + start, self.window[0] + stop))


def _stamps(reader: Reader) -> tuple[tuple[int, ...], ...]:
    return tuple(file.version.stamp for file in reader.files)


def state_of(searcher: Searcher, reference: FileReference | None) -> tuple[Any, ...]:
    reader = searcher.reader
    with searcher.lock:
        searcher.inherit()
    order = searcher.order or searcher.inherited
    hint = order and (order.key.by_entry, order.descending)
    rows: Any = reference
    if reference is None:
        columns = [pack_column(reader.column(at)) for at in range(len(reader.names))]
        rows = (reader.label, reader.names, columns)
    reader.check()
    return VERSION, rows, searcher.parts, searcher.assume_sorted, searcher.threads, hint


def _reopen(reference: FileReference) -> Reader:
    paths = list(map(os.fsdecode, reference.paths))
    reader = None
    with suppress(FormatError):  # it could be read when it was pickled
        is_one_file = len(paths) == 1 and not reference.is_shards
        reader = open_reader(paths[0] if is_one_file else paths, **reference.options)
    if reader is None or _stamps(reader) != reference.stamps:
        label = printable(paths[0]) + " or a shard beside it" * (len(paths) > 1)
        raise FileChangedError(f"{label} has changed since its table was made; open it again")
    return reader if reference.window == (0, reader.rows) else Sliced(reader, *reference.window)


def arguments_of(
    version: int, rows: Any, parts: Sequence[Part], assume_sorted: bool, threads: int, hint: Any
) -> tuple[Any, ...]:
    """For the Table that has this state."""
    if version != VERSION:
        raise FileChangedError(
            "this table was pickled by a newer binsearch; upgrade, or open it again"
        )
    reference = rows if isinstance(rows, FileReference) else None
    if reference:
        reader = _reopen(reference)
    else:
        label, names, values = rows
        reader = ColumnsReader(
            label, "memory", names, [unpack_column(value, label) for value in values]
        )
    inherited = Order(Key(reader, parts, hint[0]), hint[1], False) if hint and reader.rows else None
    return reader, parts, assume_sorted, threads, reference, inherited
