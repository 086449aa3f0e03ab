"""How a command declares its options, and the options that several share."""

import argparse
import re
from collections.abc import Callable
from operator import methodcaller
from typing import Any, NoReturn

from .._runtime.messages import redacted
from .._search.key import Bits
from ..errors import ArgumentError

type AddOptions = Callable[[Parser], object]
type Run = Callable[[argparse.Namespace], int]

# By module and name: a summary, the functions that add the options, and the one that runs.
COMMANDS: dict[str, dict[str, tuple[str, list[AddOptions], Run]]] = {}
KEYS_HELP = "with none, or -, one a line from standard input"
KEY_HELP = "columns by name or position, parted by commas; COLUMN:SHIFT:WIDTH is a bit field"


class _Once(argparse.Action):
    """Stores an option's value. argparse's own action lets a second value replace the first."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        if self in parser.given:
            raise argparse.ArgumentError(self, "may be given only once")
        parser.given.add(self)
        setattr(namespace, self.dest, values)


class _YesOrNo(_Once, argparse.BooleanOptionalAction):
    def __call__(self, parser: Any, namespace: Any, values: Any, option: str | None = None) -> None:
        super().__call__(parser, namespace, not str(option).startswith("--no-"))


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, **settings: Any) -> None:
        super().__init__(prog, **settings)
        self.given: set[argparse.Action] = set()
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        raise ArgumentError(f"{redacted(message)}; see {self.prog} --help")


def command(summary: str, *shared: AddOptions) -> Callable[[Run], Run]:
    """Enters a function in COMMANDS by its name, with shared options and then its own."""

    def enter(run: Run) -> Run:
        options = [*shared, *vars(run).get("options", ())]
        COMMANDS.setdefault(run.__module__, {})[run.__name__.rstrip("_")] = summary, options, run
        return run

    return enter


def option(*flags: str, **settings: Any) -> Callable[[Run], Run]:
    """Stands below @command, and takes what argparse's add_argument takes."""

    def attach(run: Run) -> Run:
        add = methodcaller("add_argument", *flags, **settings)
        vars(run).setdefault("options", []).insert(0, add)  # decorators apply from the bottom up
        return run

    return attach


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError
    return int(text)


def key_columns(text: str) -> tuple[str | Bits, ...]:
    fields = [re.fullmatch(r"(.+):(\d+):(\d+)", part) or part for part in listed(text)]
    return tuple(f if isinstance(f, str) else Bits(f[1], int(f[2]), int(f[3])) for f in fields)


def _dtype(text: str) -> Any:
    if ":" not in text:
        return text
    return [tuple(field.rpartition(":")[::2]) for field in listed(text)]


def _types(text: str) -> list[tuple[str, str]]:
    pairs = [
        re.fullmatch(r"(.+)[:=](.+)", item.strip()) for item in re.split(r",(?! ?\d+\))", text)
    ]
    if not all(pairs):
        raise argparse.ArgumentTypeError(f"expected COLUMN:TYPE, not {text!r}")
    return [(pair[1], pair[2]) for pair in pairs if pair]


def add_key(parser: Parser) -> None:
    parser.add_argument("-k", "--key", type=key_columns, help=KEY_HELP)


def add_source(parser: Parser) -> None:
    parser.add_argument("file", help="a file, or a folder or quoted pattern of shards")
    add_key(parser)
    parser.add_argument("--dtype", type=_dtype, help="headerless records, as 'key:>u4,value:>u4'")
    parser.add_argument("--offset", type=count, default=0, help="bytes before the first record")
    parser.add_argument("--names", type=listed, help="new names for the columns")
    parser.add_argument("--assume-sorted", action="store_true", help="skip the proof of order")
    parser.add_argument("--threads", type=count, help="default: every core")


def add_format(parser: Parser, *more: str) -> None:
    parser.add_argument(
        "-f",
        "--format",
        choices=["table", "csv", "raw-csv", "jsonl", *more],
        help="default: table in a terminal, csv elsewhere; raw-csv does not escape formulas",
    )


def add_columns(parser: Parser) -> None:
    add_format(parser, "hex")
    parser.add_argument("-c", "--columns", type=listed, help="the columns to print")
    parser.set_defaults(row_numbers=False, no_header=False)


def add_output(parser: Parser) -> None:
    add_columns(parser)
    parser.add_argument("--no-header", action="store_true", help="leave the names out")


def add_rows(parser: Parser) -> None:
    add_source(parser)
    add_output(parser)
    parser.add_argument("--row-numbers", action="store_true", help="add each row's number")


def add_text_options(parser: Parser) -> None:
    add = parser.add_argument
    add("-t", "--types", type=_types, action="extend", help="such as sha1:hex,address:ip,n:uint32")
    add("--memory", help="how much to use, such as 2GiB")
    add("--names", type=listed, help="names for the columns")
    add("-d", "--delimiter", type=lambda text: text.replace("\\t", "\t"), help="one character")
    add("--quote", help="the character around fields, or '' for none")
    add("--header", action=_YesOrNo, help="whether a row names the columns")
    add("--skip", type=count, help="rows to pass over")
    add("--encoding", help="default: utf-8")
    add("--date-format", help="such as %%d/%%m/%%Y")
    add("--decimal", choices=[".", ","], metavar="MARK", help="a point or a comma")
    add("--null", action="append", help="text that stands for a null; may be repeated")
    add("--comment", action="append", help="pass over lines that begin so; may be repeated")
