"""Numbers that callers and the environment may set."""

__lazy_modules__ = ["binsearch._runtime.units"]

import operator
import os

from .. import _core
from ..errors import ArgumentError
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
