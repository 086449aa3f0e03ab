"""The conversions that the core leaves to its host; see csrc/binlog/events.h."""

import zlib
from compression import zstd
from typing import Any

from ...errors import FormatError
from . import charsets

ZLIB, DEFLATE, ZSTD, APPLY_EDITS, FIRST_CHARSET = range(5)


def _unpack(task: int, size: int, data: bytes) -> bytes:
    """Memory grows with what the data holds, up to the size that it claims."""
    unpacker: Any
    failure: type[Exception]
    if task == ZSTD:
        unpacker, failure = zstd.ZstdDecompressor(), zstd.ZstdError
    else:
        unpacker, failure = zlib.decompressobj(-15 if task == DEFLATE else 15), zlib.error
    try:
        unpacked: bytes = unpacker.decompress(data, size + 1)
    except failure as error:
        raise FormatError(f"compressed data is damaged ({error})") from None
    if len(unpacked) != size:
        raise FormatError(f"compressed data does not unpack to the {size} bytes that it claims")
    return unpacked


def convert(task: int, size: int, data: bytes) -> bytes:
    if task >= FIRST_CHARSET:
        return charsets.decode(data, charsets.NAMES[task - FIRST_CHARSET]).encode()
    if task == APPLY_EDITS:
        from .json_edits import apply_edits

        return apply_edits(data[:size], data[size:])
    return _unpack(task, size, data)
