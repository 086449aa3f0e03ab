"""`binsearch join`: reads its left side, and chooses among the joins."""

import tempfile
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from .._build.building import read_as_listed
from .._build.options import TextOptions
from .._columns.types import TIME_KINDS, Kind, Type
from .._runtime.settings import memory_option
from .._storage.blob import STANDARD_INPUT
from .._storage.urls import located
from .._table.joining import joins
from .._table.joining.right import opened, pairs_of
from .._table.table import Table
from ..errors import ArgumentError
from .keys import read_values

NEEDS = {"direction": "asof", "tolerance": "asof", "points": "overlap", "inclusive": "overlap"}


def _pair(text: str) -> tuple[str, str]:
    left, _, right = text.partition("=")
    return left, right or left


def _text_type(type: Type) -> str | None:
    """How to read text that is to meet this type. Inference serves for other numbers and times."""
    if type.holds_addresses:
        return "ip"
    if type.kind is Kind.INTEGER:
        return "uint64" if type.dtype.name == "uint64" else "int64"
    return {Kind.TEXT: "text", Kind.DIGEST: "hex"}.get(type.kind)


def _check(options: Namespace) -> None:
    if options.asof and (options.overlap or options.how):
        raise ArgumentError("--asof goes with neither --overlap nor --how")
    for name, needed in NEEDS.items():
        if getattr(options, name) and not getattr(options, needed):
            raise ArgumentError(f"--{name} needs --{needed}")


def _left(options: Namespace, types: Mapping[str, Type], scratch: str) -> Any:
    """Where CSV comes out, the columns that are not compared stay as they were typed."""
    return read_as_listed(
        STANDARD_INPUT if options.left == "-" else options.left,
        scratch,
        list(types),
        dict(options.types or ()),
        memory_option(options.memory),
        TextOptions(**{name: getattr(options, name) for name in TextOptions._fields}),
        {name: own for name, type in types.items() if (own := _text_type(type))},
        None if options.format == "jsonl" else "text",
    )


def joined(options: Namespace) -> Table:
    _check(options)
    given = options.on and dict(map(_pair, options.on))
    right = opened(located(options.right), given)
    on, reader = pairs_of(given, right.key), right._reader
    left_end, right_end = _pair(options.overlap or "")
    compared = on | ({left_end: right_end} if options.overlap and not options.points else {})
    types = {name: reader.types[reader.position(own)].values for name, own in compared.items()}
    named = {name: getattr(options, name) for name in ("how", "direction", "inclusive", "suffix")}
    named = {name: value for name, value in named.items() if value is not None}
    join: Any = joins.join_asof if options.asof else joins.join
    if options.overlap:
        join, named["end"] = joins.join_overlap, (None if options.points else left_end, right_end)
    if tolerance := options.tolerance:
        time = types[list(on)[-1]]
        is_number = time.kind not in TIME_KINDS
        named["tolerance"] = (
            read_values([tolerance], time, "the key")[0] if is_number else tolerance
        )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        table: Table = join(_left(options, types, scratch), right, on, **named)
    return table
