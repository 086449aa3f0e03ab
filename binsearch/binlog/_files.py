"""The files of a log, each with the transactions that a pass over it finds."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import _core
from .._files import Bytes, Path, map_descriptor, map_path, printable
from .._types import Array
from ..errors import ArgumentError, FormatError, NoFilesError
from . import _codecs
from ._records import Position

MAGIC, ENCRYPTED_MAGIC, GZIP_MAGIC = b"\xfebin", b"\xfdbin", b"\x1f\x8b"
SOURCE_BYTES = 72
STOP, ROTATE = 3, 4
NUMBERED = re.compile(r"(.*)\.(\d{6,})(\.gz)?")
OTHER_LOGS = re.compile("relay|^aria_log$")  # which a data folder also holds
TRANSACTION = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("time", "i8"),
        ("number", "u8"),
        ("source", "i4"),
        ("traits", "i4"),
    ]
)
ITEM = np.dtype([*TRANSACTION.descr, ("epoch", "i8"), ("file", "i8"), ("position", "i8")])

Resolve = Callable[["LogFile", bytes, int], _core.Shape | None]


def _unzipped(path: str) -> _core.Mapping:
    import gzip
    import shutil
    import tempfile
    import zlib

    with tempfile.TemporaryFile() as copy:
        try:
            with gzip.open(path) as packed:
                shutil.copyfileobj(packed, copy, 1 << 20)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FormatError(f"{printable(path)} is damaged: {error}") from None
        copy.flush()
        return map_descriptor(os.dup(copy.fileno()), None, printable(path))


class _Host:
    convert = staticmethod(_codecs.convert)

    def __init__(self, file: LogFile, resolve: Resolve | None) -> None:
        self._file, self._resolve = file, resolve

    def resolve(self, body: bytes, epoch: int) -> _core.Shape | None:
        return self._resolve(self._file, body, epoch) if self._resolve else None

    def __str__(self) -> str:
        return self._file.label


class LogFile:
    """The file as it was when it was opened; a server may go on writing."""

    def __init__(self, path: str) -> None:
        self.name = os.path.basename(path).removesuffix(".gz")
        self.label = printable(path)
        self.mapping = map_path(path)
        if Bytes(self.mapping, self.label).read(0, 2) == GZIP_MAGIC:
            self.mapping = _unzipped(path)
        self.mapping.close_descriptor()
        self.contents = Bytes(self.mapping, self.label)
        self.size = self.contents.size
        head = self.contents.read(0, 75)
        if head.startswith(ENCRYPTED_MAGIC):
            raise FormatError(
                f"{self.label} at offset 0: the log is encrypted; fetch it through its server "
                "with mysqlbinlog --raw"
            )
        if not MAGIC.startswith(head[:4]):
            raise FormatError(f"{self.label} at offset 0: it is not a binlog")
        self.server = head[25:].partition(b"\0")[0].decode(errors="backslashreplace")
        self.transactions: Array = np.zeros(0, TRANSACTION)
        self.sources: list[bytes] = []
        self.complete = self._last_position = 0
        self._was_in_use = False

    @contextmanager
    def reading(
        self,
        items: Array | None = None,
        resolve: Resolve | None = None,
        skips: bytes = b"",
        full_images: bool = False,
    ) -> Iterator[_core.Reader]:
        """A reader, whose complaints come to name the file and the offset."""
        reader = None
        try:
            given = b"" if items is None else items.tobytes()
            reader = _core.Reader(self.mapping, _Host(self, resolve), given, skips, full_images)
            yield reader
        except (FormatError, UnicodeError) as error:
            if hasattr(error, "position"):
                raise
            column = f"column {reader.doubted!r}: " if reader and reader.doubted else ""
            is_text = isinstance(error, UnicodeError)
            reason = "its text is not valid in its character set" if is_text else str(error)
            raise self.refusal(reader.position if reader else 4, column + reason) from None

    def refusal(self, offset: int, reason: str) -> FormatError:
        error = FormatError(f"{self.label} at offset {offset}: {printable(reason)}")
        error.position = Position(self.name, offset)  # type: ignore[attr-defined]
        return error

    def scan(self, looks_inside: bool) -> None:
        with self.reading() as reader:
            found, sources, self.complete, self._last_position, in_use = reader.scan(looks_inside)
        self.transactions, self._was_in_use = found.view(TRANSACTION), bool(in_use)
        self.sources = sources.view(f"S{SOURCE_BYTES}").tolist()

    @property
    def is_closed(self) -> bool:
        last = self.contents.read(self._last_position, 5).ljust(5, b"\0")
        return last[4] in (STOP, ROTATE) and self.complete == self.size

    def check_leads_to(self, following: LogFile) -> None:
        """A server that crashes leaves its file marked as in use, and starts the next number."""
        ours, theirs = NUMBERED.fullmatch(self.name), NUMBERED.fullmatch(following.name)
        if ours and theirs and ours[1] == theirs[1] and int(ours[2]) + 1 != int(theirs[2]):
            wanted = f"{ours[1]}.{int(ours[2]) + 1:06}"
            raise self.refusal(
                self.complete, f"{wanted} is missing, as the next file given is {following.name}"
            )
        if not self._was_in_use and not self.is_closed:
            raise self.refusal(
                self.complete, f"the file is cut short, so changes before {following.name} are lost"
            )


def _in_order(paths: Sequence[str]) -> list[str]:
    """By number where all have one, which a plain sort gets wrong after 999999."""
    found: list[Any] = [NUMBERED.fullmatch(os.path.basename(path)) for path in paths]
    if not all(found) or len({each[1] for each in found}) > 1:
        return list(paths)
    return [path for _, path in sorted(zip((int(each[2]) for each in found), paths))]


def _in_folder(folder: str) -> list[str]:
    numbered = [found for name in sorted(os.listdir(folder)) if (found := NUMBERED.fullmatch(name))]
    stems = {found[1] for found in numbered}
    own = {stem for stem in stems if not OTHER_LOGS.search(stem)} or stems
    if len(own) > 1:
        raise ArgumentError(
            f"{printable(folder)} holds several logs, {sorted(own)}; "
            "pass one's index file or a pattern"
        )
    return [os.path.join(folder, found[0]) for found in numbered if found[1] in own]


def _in_index(path: str) -> list[str]:
    """Logs are often copied, so the files are looked for beside their index first."""
    folder, paths = os.path.dirname(path), []
    with open(path, "rb") as index:
        lines = [
            os.fsdecode(line) for line in index.read().removeprefix(b"\xef\xbb\xbf").splitlines()
        ]
    for line in filter(None, map(str.strip, lines)):
        beside = os.path.join(folder, re.split(r"[/\\]", line)[-1])
        found = list(filter(os.path.exists, [beside, beside + ".gz", os.path.join(folder, line)]))
        if not found:
            raise FormatError(f"{printable(path)} lists {printable(line)}, which is missing")
        paths.append(found[0])
    return paths


def list_files(source: Any) -> list[LogFile]:
    path: Path = source
    if not isinstance(path, (str, bytes, os.PathLike)):
        paths = list(map(os.fsdecode, source))
    elif os.path.isdir(path):
        paths = _in_folder(os.fsdecode(path))
    elif os.fsdecode(path).endswith(".index"):
        paths = _in_index(os.fsdecode(path))
    elif os.path.lexists(path) or not re.search(r"[*?\[]", os.fsdecode(path)):
        paths = [os.fsdecode(path)]
    else:
        import glob

        paths = sorted(glob.glob(os.fsdecode(path)))
    if len(paths) > 1:  # as a pattern such as binlog.* also matches
        paths = [each for each in paths if not each.endswith((".index", ".idx", ".state"))]
    if not paths:
        raise NoFilesError(f"{source!r} holds no binlogs, which have names such as binlog.000001")
    files = list(map(LogFile, _in_order(paths)))
    if len({file.name for file in files}) < len(files):
        raise ArgumentError("two of the files have the same name, so positions would be ambiguous")
    return files
