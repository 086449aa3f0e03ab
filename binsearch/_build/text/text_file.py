"""An input as plain UTF-8, which is unpacked and recoded into the scratch folder where needed."""

import codecs
import io
import mmap
import os
import re
import shutil
from collections.abc import Callable
from compression import bz2, gzip, lzma, zlib, zstd
from itertools import chain
from typing import Any

from ..._runtime.messages import option, printable
from ...errors import ArgumentError, FormatError
from ..options import TextOptions
from .comments import comment_spans
from .values import pyarrow

HEAD_CHARACTERS = 1 << 20
COPIED_BYTES = 1 << 20
DELIMITERS = "\t;|,"  # where two fit equally, the one that is rarer in values wins
# By their first bytes. DuckDB's own unpacking accepts cut and damaged files.
UNPACKERS: dict[bytes, Callable[[str], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x04\x22\x4d\x18": lambda path: pyarrow.input_stream(os.path.abspath(path), "lz4"),
}


def wrong_encoding(label: str, encoding: str, where: str) -> FormatError:
    return FormatError(
        f"{label} is not {encoding} text{where}; name its encoding with {option('encoding')}, such "
        "as 'cp1252' or 'utf-16'"
    )


class TextFile:
    def __init__(self, path: str, options: TextOptions, scratch: str) -> None:
        encoding = options.encoding or "utf-8"
        self.label = "the input" if path.startswith(scratch) else printable(path)
        self.path, self._scratch = path, scratch
        try:
            is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
        except LookupError:
            raise ArgumentError(f"{encoding!r} is not an encoding that Python knows") from None
        with open(path, "rb") as file:
            start = file.read(16)
        unpack = next((each for magic, each in UNPACKERS.items() if re.match(magic, start)), None)
        try:
            if unpack or not is_utf8:
                with unpack(path) if unpack else open(path, "rb") as source:
                    self._copy(source, None if is_utf8 else encoding)
            if options.comments and os.path.getsize(self.path):
                self._blank_comments(options)
            with self.open() as text:
                self.head = text.read(HEAD_CHARACTERS)
        except UnicodeError as error:
            raise wrong_encoding(self.label, encoding, f" ({printable(str(error))})") from None
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            if getattr(error, "errno", None):
                raise
            raise FormatError(f"{self.label} is cut short or damaged: {error}") from None
        if "\0" in self.head:
            raise FormatError(
                f"{self.label} holds NUL bytes; for UTF-16 pass {option('encoding')}, and for "
                "records with no header pass binsearch.open(path, dtype=...) as the data"
            )
        self.is_json = bool(
            re.search(r"(?i)\.(nd)?jsonl?(\.\w+)?$", path)
            or re.match(r'\s*(\[\s*)?\{\s*["}]', self.head)
        )

    def _copy(self, source: Any, encoding: str | None) -> None:
        self.path = self.new_path()
        with open(self.path, "w", -1, "utf-8", newline="") as copy:
            if encoding:
                shutil.copyfileobj(io.TextIOWrapper(source, encoding, newline=""), copy)
            else:
                shutil.copyfileobj(source, copy.buffer)

    def _blank_comments(self, options: TextOptions) -> None:
        """Leaves an empty line for each, so that the others keep their numbers."""
        quote = '"' if options.quote is None else options.quote[:1]
        with (
            open(self.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            spans = comment_spans(text, options.comments, quote, options.delimiter or DELIMITERS)
            if not (first := next(spans, None)):
                return
            self.path = self.new_path()
            with open(self.path, "wb") as copy:
                for start, stop in chain([first], spans, [(len(text), len(text))]):
                    for at in range(file.tell(), start, COPIED_BYTES):
                        copy.write(file.read(min(COPIED_BYTES, start - at)))
                    file.seek(stop)

    def new_path(self) -> str:
        return os.path.join(self._scratch, os.urandom(6).hex())

    def open(self) -> io.TextIOWrapper:
        return open(self.path, encoding="utf-8-sig", newline="")
