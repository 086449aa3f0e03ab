"""Runs work that frees the GIL, such as decoding, on several threads."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from ._settings import thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """Like map. Only a few items run ahead, which bounds both memory and the wait for Ctrl-C."""
    workers = min(thread_count(threads), len(items)) if len(items) > 1 else 1
    if workers == 1:
        yield from map(work, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
