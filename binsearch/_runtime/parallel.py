"""Runs work that frees the GIL, such as decoding, on several threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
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


def in_background[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Works on one item while this thread makes the next."""
    from concurrent.futures import Future, ThreadPoolExecutor

    futures: list[Future[Result]] = []
    with ThreadPoolExecutor(1) as pool:
        for item in items:
            if futures:
                futures[-1].result()
            futures.append(pool.submit(work, item))
    return [future.result() for future in futures]


@contextmanager
def ahead[Item](items: Iterator[Item]) -> Iterator[Iterator[Item]]:
    """The same items, each made by another thread while the one before is in use."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        made = pool.map(next, repeat(items), repeat(None), buffersize=1)
        yield cast(Iterator[Item], takewhile(lambda item: item is not None, made))
