"""What differs between operating systems, on the Python side."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

CONTROL_GROUPS = "/sys/fs/cgroup"
OWN_GROUPS = "/proc/self/cgroup"

if sys.platform == "win32":
    READ_FLAGS = os.O_RDONLY | os.O_BINARY
    CACHES = os.environ.get("LOCALAPPDATA", "~")

    def _physical_memory() -> int:
        import ctypes

        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])

    def _process_limits() -> list[int]:
        return []

    def is_private(status: os.stat_result) -> bool:
        """The folder's access list sees to that."""
        return True

else:
    READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # a FIFO would wait for a writer
    CACHES = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"

    def _physical_memory() -> int:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

    def _process_limits() -> list[int]:
        import resource

        limits = (
            resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_DATA, resource.RLIMIT_AS)
        )
        return [limit for limit in limits if limit != resource.RLIM_INFINITY]

    def is_private(status: os.stat_result) -> bool:
        return status.st_uid == os.geteuid() and not status.st_mode & 0o022


if sys.platform == "linux":

    def _is_in_memory(descriptor: int) -> bool:
        device = os.fstat(descriptor).st_dev
        with open("/proc/self/mountinfo", "rb") as mounts:
            own = b" %d:%d " % (os.major(device), os.minor(device))
            return any(own in line and b" - tmpfs " in line for line in mounts)

    def expose_next_write(descriptor: int) -> bool:
        """Sees to it that the next write to a file will move its mtime, if that can be done.

        A write through a map does so only when it finds its page clean, as after a sync.
        """
        import fcntl
        from signal import SIGURG

        try:  # only a file that nobody has open for writing can be leased
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, SIGURG)  # a broken lease would else end us
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError:
            os.fsync(descriptor)
            return not _is_in_memory(descriptor)  # where pages never become clean
        return True

else:

    def expose_next_write(descriptor: int) -> bool:
        if os.name == "posix":
            os.fsync(descriptor)
        return True


def cache_folder() -> str:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(CACHES)
    return os.environ.get("BINSEARCH_CACHE_DIR") or os.path.join(caches, "binsearch")


def _words_of(path: str) -> list[str]:
    with suppress(OSError), open(path, "rb", 0) as file:
        return os.fsdecode(file.read()).split()
    return []


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's control group and each one above it."""
    for line in _words_of(OWN_GROUPS):
        controllers, _, path = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        steps = path.rstrip("/").split("/")
        for depth in range(len(steps)):
            folder = "/".join([CONTROL_GROUPS, controllers, *steps[: depth + 1]])
            words = [word for name in names for word in _words_of(f"{folder}/{name}")]
            if words and all(map(str.isdigit, words)):  # "max" and -1 mean no limit
                yield list(map(int, words))


@cache
def available_memory() -> int:
    """The machine's memory, or as much as its container or this process may have."""
    limits = _limits("memory", "memory.max", "memory.limit_in_bytes")
    return min([_physical_memory(), *_process_limits(), *(limit[0] for limit in limits)])


def allowed_cores() -> int:
    """The machine's cores, or as many as its container's quota of processor time keeps busy."""
    quotas = _limits("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([os.cpu_count() or 1, *(-(-quota[0] // quota[-1]) for quota in quotas)])
