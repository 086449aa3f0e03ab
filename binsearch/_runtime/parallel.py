"""Runs work that frees the GIL, such as decoding or waiting for a server, on several threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import repeat, takewhile
from typing import Any, cast

from .settings import thread_count

WAITING_THREADS = 32  # for work that mostly waits for a server
REQUESTS_AT_ONCE = 64


def in_order[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """Like map. Only a few items run ahead, which bounds both memory and the wait for Ctrl-C."""
    workers = min(thread_count(threads), len(items)) if len(items) > 1 else 1
    if workers == 1:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(workers) as pool:
        yield from pool.map(work, items, buffersize=2 * workers)


@cache
def _request_pool(process: int) -> Any:
    """A forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(REQUESTS_AT_ONCE, "binsearch requests")


def together[Item, Result](send: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like map, for single requests. All callers share the threads, so `send` starts no others."""
    if len(items) < 2:
        return list(map(send, items))
    return list(_request_pool(os.getpid()).map(send, items))


@contextmanager
def ahead[Item](items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """The same items, each made by another thread while the one before is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        made = pool.map(next, repeat(items), repeat(None), buffersize=1)
        yield cast(Iterator[Item], takewhile(lambda item: item is not None, made))
