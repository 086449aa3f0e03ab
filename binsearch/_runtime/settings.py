"""Numbers that callers and the environment may set."""

__lazy_modules__ = ["binsearch._runtime.units"]

import operator
import os
from typing import Any

from .. import _core
from ..errors import ArgumentError, TooLargeError
from .system import allowed_cores, available_memory
from .units import parse_size

MOST_THREADS = 256
LEAST_MEMORY = 256 << 20

_core.limit_cores(allowed_cores())


def from_environment(name: str, default: int) -> int:
    text = os.environ.get(name)
    if not text:
        return default
    if not (text.isascii() and text.isdigit()):
        raise ArgumentError(f"{name} must be a whole number from 0 up, not {text!r}")
    return int(text)


def thread_option(threads: int | None) -> int:
    """The count as the core takes it, with 0 for the default."""
    if threads is None:
        return 0
    if operator.index(threads) < 1:
        raise ArgumentError(f"threads must be 1 or more, not {threads}")
    return min(int(threads), MOST_THREADS)


def thread_count(threads: int) -> int:
    return threads or _core.thread_count()


def memory_option(memory: int | str | None) -> int:
    if memory is None:
        return max(available_memory() * 3 // 4, LEAST_MEMORY)
    total = parse_size(str(memory))
    if not total or total < LEAST_MEMORY:
        raise ArgumentError(f"memory must be a size from 256MiB up, such as '2GiB', not {memory!r}")
    return total


def check_room(counts: Any, row_bytes: int, what: str) -> None:
    """`counts` is a number of rows, or an array with the rows that each key would give."""
    rows = counts if isinstance(counts, int) else counts.sum(dtype=float)
    if rows * row_bytes <= available_memory():
        return
    advice = "pass fewer keys at a time"
    if not isinstance(counts, int):
        most = f"the key at position {counts.argmax()} alone has {counts.max():,}"
        advice = f"{most}. Match on more columns, or {advice}"
    raise TooLargeError(
        f"{what} would be {rows:,.0f} rows of {rows * row_bytes / 2**30:,.1f} GiB, which is more "
        f"than the memory; {advice}"
    )
