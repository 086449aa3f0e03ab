"""The command line. It exits with 0 for found, 1 for not found and 2 for an error."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from .._runtime.messages import as_commands_do, printable
from ..errors import Error
from .arguments import parse


def _describe(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
        )
    return f"{type(error).__name__}: {error}"


def _warn(message: Warning | str, *place: object, **more: object) -> None:
    print(f"binsearch: warning: {printable(str(message))}", file=sys.stderr)


def _stop(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)  # unwinding removes temporary files


def main(arguments: Sequence[str] | None = None) -> int:
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with as_commands_do(), warnings.catch_warnings():
            warnings.showwarning = _warn
            options = parse(sys.argv[1:] if arguments is None else arguments)
            status: int = options.run(options)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        status = 0
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except Exception as error:
        print(f"binsearch: {printable(_describe(error))}", file=sys.stderr)
        status = 2
    try:
        sys.stdout.flush()
    except OSError:  # or Python would try again as it exits, and complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status
