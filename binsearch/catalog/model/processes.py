"""Names a process that holds a lease or writes files, and tells whether it has died."""

__lazy_modules__ = ["platform"]

import os
import platform
from contextlib import suppress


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
