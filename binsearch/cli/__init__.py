"""The command line. It exits with 0 for found, 1 for not found and 2 for an error."""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
import warnings
from _thread import interrupt_main
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from .. import __version__
from .._runtime.messages import as_commands_do, printable, redacted
from ..errors import Error
from .arguments import COMMANDS, Parser

# Each has a module of its own, which is imported only if the group is chosen.
GROUPS = {"binlog": "read MySQL and MariaDB binlogs", "catalog": "keep tables of many files"}


def _run(
    program: str, about: str, module: str, groups: dict[str, str], words: Sequence[str]
) -> int:
    """Start-up time counts, so this makes only the parser that the words need."""
    commands = COMMANDS[import_module(f".{module}", __package__).__name__]
    summaries = {name: command[0] for name, command in commands.items()} | groups
    if not words or words[0] not in summaries:
        listing = "\n".join(f"  {name:12} {summary}" for name, summary in summaries.items())
        parser = Parser(
            program,
            description=f"{about}\n\ncommands:\n{listing}",
            epilog="exit status: 0 found, 1 not found, 2 error",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.add_argument("--version", action="version", version=__version__)
        parser.add_argument(
            "command", choices=summaries, metavar="COMMAND", help="one of the above"
        )
        parser.parse_args(words[:1])  # prints the help or the version, or raises
    name, *rest = words
    if name in groups:
        return _run(f"{program} {name}", f"Commands that {groups[name]}.", name, {}, rest)
    summary, option_groups, run = commands[name]
    parser = Parser(f"{program} {name}", description=f"{summary[0].upper()}{summary[1:]}.")
    for add_options in option_groups:
        add_options(parser)
    return run(parser.parse_intermixed_args(rest))


def _describe(error: BaseException) -> str:
    if isinstance(error, Error):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        name = redacted(os.fsdecode(error.filename or ""))
        return f"{name}: {error.strerror}" if name else error.strerror
    return f"{type(error).__name__}: {error}"


def _warn(message: Warning | str, *place: object, **more: object) -> None:
    print(f"binsearch: warning: {printable(str(message))}", file=sys.stderr)


def _stop(number: int, _: object) -> NoReturn:
    raise SystemExit(128 + number)  # unwinding removes temporary files


def _interrupt_again(lost: Any) -> None:
    """Python drops what a signal raises within a finalizer, and a follower would then run on."""
    if not isinstance(error := lost.exc_value, (KeyboardInterrupt, SystemExit)):
        sys.__unraisablehook__(lost)
        return
    from threading import Timer

    number = error.args[0] - 128 if isinstance(error, SystemExit) else signal.SIGINT
    Timer(0.05, interrupt_main, [number]).start()  # at once, it would be raised within this hook


class _NoPandas:
    """pyarrow and DuckDB import pandas wherever it is installed, which doubles a command's time."""

    def find_spec(self, name: str, *place: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the commands do without pandas", name=name)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # the process is ours
        sys.meta_path.insert(0, _NoPandas())
        sys.unraisablehook = _interrupt_again
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)  # the last collection would only delay the exit
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with as_commands_do(), warnings.catch_warnings():
            warnings.showwarning = _warn
            words = sys.argv[1:] if arguments is None else arguments
            status = _run("binsearch", "Look keys up in sorted files.", "commands", GROUPS, words)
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
