"""Codecs. Each fills its second argument from its first, and says how many bytes it made."""

from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

from .._runtime.extras import require

FUNCTIONS = {
    "snappy": "snappy.decompress_raw_into",
    "gzip": "gzip.decompress_into",
    "brotli": "brotli.decompress_into",
    "zstd": "zstd.decompress_into",
    "lz4": "lz4.decompress_into",
    "lz4 block": "lz4.decompress_block_into",
}


@cache
def decompressor(codec: str) -> Callable[[Any, Any], int]:
    function = attrgetter(FUNCTIONS[codec])(require("cramjam", f"decompressing {codec}"))
    if codec == "lz4 block":  # which else looks for its size in front
        return lambda block, output: function(block, output, len(output))
    return function  # type: ignore[no-any-return]
