"""DuckDB, set up to stay offline, within a budget and inside the scratch folder."""

import errno
import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..._runtime.extras import require
from ..._runtime.messages import option, printable
from ..._runtime.settings import thread_count
from ...errors import ArgumentError, Error

BATCH_ROWS = 122_880  # DuckDB's own unit


def literal(text: str) -> str:
    if "\0" in text:
        raise ArgumentError(f"{text!r} holds a NUL character")
    return "'" + text.replace("'", "''") + "'"


def file_literal(path: str) -> str:
    """DuckDB reads a path as a pattern, or as a URL."""
    return literal(glob.escape(os.path.abspath(path)))


def connect(scratch: str, memory: int, thread_bytes: int) -> Any:
    """thread_bytes is what each thread needs to work in."""
    duckdb = require("duckdb", "reading text")
    settings = {
        "memory_limit": f"{memory}B",
        "threads": max(min(thread_count(0), memory // thread_bytes), 1),
        "temp_directory": os.path.join(scratch, os.urandom(4).hex()),
        "autoinstall_known_extensions": False,
        "python_enable_replacements": False,
        "arrow_large_buffer_size": True,
    }
    connection = duckdb.connect(config=settings)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    connection.execute(f"SET streaming_buffer_size = '{memory // 8}B'")  # to work ahead of us
    return connection


@contextmanager
def reporting_resources() -> Iterator[None]:
    """Turns DuckDB's words for a full disk, too little memory and Ctrl-C into Python's own."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        message = printable(str(error).partition("\n")[0])
        if isinstance(error.__cause__ or error.__context__, (KeyboardInterrupt, SystemExit)):
            raise (error.__cause__ or error.__context__) from None  # type: ignore[misc]
        if re.match("INTERRUPT Error|Query interrupted", message):
            raise KeyboardInterrupt from None
        if message.startswith("Out of Memory") and "temp_directory" not in str(error):
            raise ArgumentError(f"the build needs more {option('memory')}: {message}") from None
        for code in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            full = os.strerror(code) in message or "max_temp_directory_size" in str(error)
            if full and not getattr(error, "errno", None):
                raise OSError(code, f"{os.strerror(code)}, beside the output") from None
        raise
