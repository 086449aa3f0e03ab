"""What differs between operating systems, on the Python side."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

MEMORY_LIMIT_FILES = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]

if sys.platform == "win32":
    READ_FLAGS = os.O_RDONLY | os.O_BINARY
    CACHES = os.environ.get("LOCALAPPDATA", "~")

    def _physical_memory() -> int:
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])

    def is_private(status: os.stat_result) -> bool:
        """The folder's access list sees to that."""
        return True

    def after_fork(work: Callable[[], None]) -> None:
        """Nothing forks here."""

else:
    READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # a FIFO would wait for a writer
    CACHES = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"

    def _physical_memory() -> int:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

    def is_private(status: os.stat_result) -> bool:
        return status.st_uid == os.geteuid() and not status.st_mode & 0o022

    def after_fork(work: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=work)


def available_memory() -> int:
    """The machine's memory, or its container's."""
    memory = _physical_memory()
    for path in MEMORY_LIMIT_FILES:
        with suppress(OSError, ValueError), open(path) as limit:
            memory = min(memory, int(limit.read()))
    return memory


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1
