"""Numbers that callers and the environment may set."""

import operator
import os

from .errors import ArgumentError

MOST_THREADS = 256


def from_environment(name: str, default: int, least: int = 0) -> int:
    text = os.environ.get(name)
    if not text:
        return default
    if not (text.isascii() and text.isdigit() and int(text) >= least):
        raise ArgumentError(f"{name} must be a whole number from {least} up, not {text!r}")
    return int(text)


def thread_option(threads: int | None) -> int:
    """The count as the core takes it, with 0 for the default."""
    if threads is None:
        return 0
    if operator.index(threads) < 1:
        raise ArgumentError(f"threads must be 1 or more, not {threads}")
    return min(int(threads), MOST_THREADS)


def thread_count(threads: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return threads or min(from_environment("BINSEARCH_THREADS", cores or 1, 1), MOST_THREADS)
