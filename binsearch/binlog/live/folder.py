"""A log in files, which its server may go on writing."""

import os
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..._runtime.messages import printable
from ..._storage.blob import Blob, is_path
from ...errors import ArgumentError
from ..reader.engine import Engine
from ..reader.files import FIRST_EVENT, FLAGS_AT, NUMBERED, LogFile
from ..reader.sources import list_paths, open_files
from .origin import LogReplaced, Origin, Piece, Place

PIECE_BYTES = 4 << 20
SHORTEST_WAIT, LONGEST_WAIT = 0.001, 0.05


def _is_whole(path: str, following: str) -> bool:
    """A copy may lag behind the next file."""
    file = LogFile.open(path)
    file.scan(False)
    return file.is_whole(LogFile.open(following))


class Files(Origin):
    def __init__(self, source: Any, *options: Any) -> None:
        super().__init__(*options)
        self._source = source if is_path(source) or isinstance(source, bytes) else list(source)
        self._opened = self.snapshot()
        self.size = sum(file.size for file in self._opened.files)
        names = (self._opened.files[at].name for at in (0, -1))
        self.label = " to ".join(map(repr, dict.fromkeys(names)))
        self.label += f", from {self._opened.files[0].server!r}"

    def as_opened(self, places: Sequence[Place] = ()) -> Engine:
        return self._opened

    def snapshot(self, places: Sequence[Place] = ()) -> Engine:
        paths = list_paths(self._source)
        self._last = os.path.abspath(paths[-1])
        return self._engine(open_files(paths))

    def from_now_on(self) -> tuple[Engine, range]:
        engine = self.snapshot()
        return engine, range(len(engine.index), len(engine.index))

    def pieces(self, file: LogFile, offset: int) -> Iterator[Piece]:
        numbered = NUMBERED.fullmatch(os.path.basename(self._last))
        if file.is_relay or not numbered or numbered[3]:
            raise ArgumentError(
                f"{file.label} cannot be followed; that takes a server's own binlogs, not "
                "compressed, with names such as binlog.000001"
            )
        return self._pieces(os.path.dirname(self._last), file, offset)

    def _pieces(self, folder: str, file: LogFile, offset: int) -> Iterator[Piece]:
        stem, _, digits = file.name.rpartition(".")
        number, wait = int(digits), SHORTEST_WAIT
        head = None if file.size < len(file.head) + FIRST_EVENT else Blob(file.head, file.label)
        while True:
            path, following = (os.path.join(folder, f"{stem}.{n:06}") for n in (number, number + 1))
            is_over = (
                os.path.exists(following) and os.path.exists(path) and _is_whole(path, following)
            )
            try:
                with open(path, "rb") as opened:
                    start = opened.read(FIRST_EVENT + FLAGS_AT)
                    is_cut = opened.seek(0, os.SEEK_END) < offset and head
                    opened.seek(offset)
                    data = opened.read(PIECE_BYTES)
                    while is_over and len(data) == PIECE_BYTES and head:  # with no more checks
                        yield Piece(os.path.basename(path), head, offset, data, True)
                        offset, data = offset + len(data), opened.read(PIECE_BYTES)
            except FileNotFoundError:
                raise LogReplaced from None
            if is_cut or (head and head.read(0, FIRST_EVENT + FLAGS_AT) != start):
                raise LogReplaced
            if not head and len(start) == FIRST_EVENT + FLAGS_AT:
                begun = LogFile.open(path)
                if begun.size > len(begun.head):
                    head, offset = Blob(begun.head, printable(path)), FIRST_EVENT
                    continue
            if head:
                yield Piece(os.path.basename(path), head, offset, data, len(data) == PIECE_BYTES)
                offset += len(data)
            if is_over:
                number, head, offset = number + 1, None, FIRST_EVENT
            elif not (data and head):
                time.sleep(wait)
            wait = SHORTEST_WAIT if data else min(2 * wait, LONGEST_WAIT)
