"""What a binlog gives back."""

import datetime
from typing import Any, Literal, NamedTuple

MarkerOp = Literal["truncate", "drop", "rename_old", "rename_new"]


class Position(NamedTuple):
    """A place in a log: a file's base name and a byte offset."""

    file: str
    offset: int

    def __str__(self) -> str:
        return f"{self.file}:{self.offset}"


class Change(NamedTuple):
    """One committed change of a row. The time, GTID and position are its transaction's.

    With neither `old` nor `new`, it marks that the whole table was emptied, dropped or renamed.
    """

    op: Literal["insert", "update", "delete"] | MarkerOp
    table: str
    old: dict[str, Any] | None
    new: dict[str, Any] | None
    time: datetime.datetime
    gtid: str | None
    position: Position


class Event(NamedTuple):
    """One event: its header, and in `data` the fields of its type."""

    type: str
    file: str
    position: int
    end_position: int
    time: datetime.datetime
    server_id: int
    flags: int
    data: dict[str, Any]


class JsonEdits(NamedTuple):
    """Edits of a JSON value whose earlier form the log lacks: each an op, a path and JSON text."""

    edits: tuple[tuple[str, str, str | None], ...]


Where = datetime.datetime | str | Position

for _record in Position, Change, Event, JsonEdits:
    _record.__module__ = "binsearch.binlog"  # which is what pickles then name
