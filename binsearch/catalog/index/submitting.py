"""Commits in the background. Those that wait together share a write."""

import logging
import os
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from typing import Any

from ...errors import ArgumentError, ConflictError, FormatError
from ..model.batch import Batch


class Submission(Future[None]):
    """A commit under way. Wait with `result()` or `await`; it cannot be cancelled."""

    __module__ = "binsearch.catalog"

    def __init__(self, unseen: dict[object, BaseException]) -> None:
        super().__init__()
        self._unseen, self._token = unseen, object()
        self.set_running_or_notify_cancel()

    def _fail(self, error: BaseException) -> None:
        self._unseen[self._token] = error
        self.set_exception(error)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """What the commit raised, if anything."""
        error = super().exception(timeout)
        self._unseen.pop(self._token, None)
        return error

    def result(self, timeout: float | None = None) -> None:
        """Waits until the commit is stored, and raises what it raised."""
        self.exception(timeout)
        super().result()

    def _get_snapshot(self) -> Any:
        """From Python 3.15, asyncio collects the outcome here, and not through `exception`."""
        if self.done():
            self.exception()
        return super()._get_snapshot()  # type: ignore[misc]

    def __await__(self) -> Generator[Any]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def __del__(self) -> None:
        if self._token in self._unseen:
            error = self._unseen[self._token]
            logging.getLogger("binsearch").error("A submitted commit failed: %s", error)


def _attempt(work: Callable[[], Any]) -> tuple[Any, Exception | None]:
    """The error has no traceback, whose frames would keep its future from being reported."""
    try:
        return work(), None
    except Exception as error:
        error.__context__ = None
        return None, error.with_traceback(None)


class Submitter:
    """Each group has a thread, and gains batches while that waits for the one before it."""

    def __init__(self, write: Callable[[Sequence[Batch]], None]) -> None:
        self._write = write
        self.process = os.getpid()
        self._lock = threading.Lock()
        self._waiting: list[tuple[Batch, Submission]] = []
        self._last: threading.Thread | None = None  # ends when all that was submitted is stored
        self._storing: threading.Thread | None = None
        self._unseen: dict[object, BaseException] = {}

    def submit(self, make_batch: Callable[[], Batch]) -> Submission:
        future = Submission(self._unseen)
        batch, error = _attempt(make_batch)
        if error:
            future._fail(error)
            return future
        with self._lock:
            if not self._waiting:  # no daemon, so the interpreter waits for it
                thread = threading.Thread(
                    target=self._run, name="binsearch commits", args=[self._last], daemon=False
                )
                thread.start()
                self._last = thread
            self._waiting.append((batch, future))
        return future

    def _store(self, group: Sequence[tuple[Batch, Submission]]) -> None:
        _, error = _attempt(lambda: self._write([batch for batch, _ in group]))
        if len(group) > 1 and isinstance(error, (ArgumentError, ConflictError, FormatError)):
            for each in group:  # one bad batch does not fail the others
                self._store([each])
            return
        for _, future in group:
            if error:
                future._fail(error)
            else:
                future.set_result(None)

    def _run(self, previous: threading.Thread | None) -> None:
        if previous:
            previous.join()
        with self._lock:
            group, self._waiting, self._storing = self._waiting, [], threading.current_thread()
        self._store(group)

    def wait(self) -> None:
        """Until all that was submitted before is stored. A future's callback cannot wait."""
        if self._last and self._storing is not threading.current_thread():
            self._last.join()

    def take_failures(self) -> list[BaseException]:
        self.wait()
        return [error for token in list(self._unseen) if (error := self._unseen.pop(token, None))]
