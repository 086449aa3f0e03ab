"""The command line. It exits with 0 for found, 1 for not found and 2 for an error."""

import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from .._files import printable
from ..errors import Error
from .arguments import parse

OPTION_NAMES = (
    "dtype|key|names|types|memory|delimiter|quote|skip|encoding|date_format|decimal|offset|schema"
    "|index|root"
)


def _in_own_terms(message: str) -> str:
    """The library's messages name its keyword arguments, and these are options here."""
    message = message.replace("header=True", "--header").replace("header=False", "--no-header")
    message = message.replace("durable=False", "--no-durable").replace("layers=", "--layer options")
    message = re.sub(r"\b(assume|rows)_(signed|only)=True", r"--\1-\2", message)
    message = re.sub(r"such as dtype=\[.*?\)\]", "such as --dtype 'key:>u4,value:>u4'", message)
    message = re.sub(
        rf"\b({OPTION_NAMES})=(?=(.?))",
        lambda found: f"--{found[1].replace('_', '-')}" + " " * (found[2] not in " ,:;"),
        message,
    )
    return message.replace("binsearch.write", "binsearch build")


def _describe(error: BaseException) -> str:
    if isinstance(error, Error):
        return _in_own_terms(str(error))
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
        )
    return f"{type(error).__name__}: {error}"


def _stop(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)  # unwinding removes temporary files


def main(arguments: Sequence[str] | None = None) -> int:
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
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
