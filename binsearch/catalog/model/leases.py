"""Whether a lease still holds."""

__lazy_modules__ = ["platform"]

import os
import platform
from contextlib import suppress

from .partition import Lease, Partition


def _machine() -> str:
    """Process ids mean the same to all who give this answer."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{platform.node()} {namespace}"


def this_process() -> str:
    return f"{os.getpid()} {_machine()}"


def is_dead(holder: str) -> bool:
    process, _, machine = holder.partition(" ")
    if os.name != "posix" or machine != _machine():
        return False
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    with suppress(OSError), open(f"/proc/{process}/stat", "rb") as status:
        return status.read().rpartition(b")")[2].startswith(b" Z")  # dead, but not yet waited for
    return False


def is_held(lease: Lease, now: int) -> bool:
    return now < lease.until and not (lease.holder and is_dead(lease.holder))


def can_finish(lease: Lease, partition: Partition) -> bool:
    files = partition.retired if lease.kind == "drop" else partition.entries
    return all(path in files for path in lease.paths)


def leased_paths(partition: Partition, now: int) -> set[str]:
    leases = partition.leases.values()
    held = (lease for lease in leases if is_held(lease, now) and can_finish(lease, partition))
    return {path for lease in held for path in lease.paths}
