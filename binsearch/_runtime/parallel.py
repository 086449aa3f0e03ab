"""Runs work that frees the GIL, such as decoding, on several threads."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat, takewhile
from typing import cast

from .settings import thread_count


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


@contextmanager
def ahead[Item](items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """The same items, each made by another thread while the one before is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        made = pool.map(next, repeat(items), repeat(None), buffersize=1)
        yield cast(Iterator[Item], takewhile(lambda item: item is not None, made))
