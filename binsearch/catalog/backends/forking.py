"""Makes a fork wait until no other thread holds a lock, which its child could never get."""

import concurrent.futures.thread  # noqa: F401  # see register_at_fork below
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager


class ForkBarrier:
    """Any number of threads may be inside `with barrier:`, but none while another thread forks."""

    def __init__(self) -> None:
        self._depths = Counter[int]()  # by thread
        self._reset()
        if hasattr(os, "register_at_fork"):
            # The last hook to be registered runs first. A thread inside may need the locks that
            # the hooks of thread pools and logging take, so those must be registered by now.
            os.register_at_fork(
                before=self._close, after_in_parent=self._open, after_in_child=self._reset
            )

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._forks = 0
        thread = threading.get_ident()
        self._depths = Counter({thread: self._depths[thread]})

    def _close(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: self._depths.total() == self._depths[thread])

    def _open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while self._forks and not self._depths[thread]:
                self._changed.wait()
            self._depths[thread] += 1

    def __exit__(self, *exception: object) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._depths[thread] -= 1
            if self._depths[thread] <= 0:
                del self._depths[thread]
            if self._forks:
                self._changed.notify_all()

    @contextmanager
    def left(self) -> Iterator[None]:
        """For a thread inside that holds no lock yet, and may wait long for one."""
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()


no_fork = ForkBarrier()
