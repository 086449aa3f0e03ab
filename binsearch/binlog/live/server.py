"""A log that a server sends over its replication protocol, with its tables' definitions."""

import datetime
import re
import tempfile
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from ..._runtime.messages import option
from ..._runtime.progress import Progress
from ..._storage.blob import Blob
from ...errors import ArgumentError, ServerError
from ..decode.gtids import GtidSet
from ..decode.records import Position
from ..reader.engine import Engine
from ..reader.files import FIRST_EVENT, MAGIC, LogFile, LogPart, mapped
from ..reader.index import microseconds
from ..schema.shapes import quoted
from .address import Address
from .connection import Connection, NoSuchPlace
from .origin import ConnectionLost, LogReplaced, Origin, Piece, Place

TABLES = """SELECT SCHEMA_NAME, TABLE_NAME, DEFAULT_CHARACTER_SET_NAME
    FROM information_schema.SCHEMATA LEFT JOIN information_schema.TABLES
    ON TABLE_SCHEMA = SCHEMA_NAME AND TABLE_TYPE <> 'VIEW'
    WHERE SCHEMA_NAME NOT IN ('information_schema', 'performance_schema', 'sys', 'mysql')
    ORDER BY BINARY SCHEMA_NAME"""
HEAD_BYTES = 1 << 16  # that hold a file's first events


class State(NamedTuple):
    """What a server has. The definitions are read first, so that the log holds all DDL before."""

    dump: str
    purged: GtidSet
    sizes: dict[str, int]
    end: Position


def _end(connection: Connection) -> Position:
    queries = "SHOW BINARY LOG STATUS", "SHOW MASTER STATUS"
    rows = (
        connection.ask_if_known(*queries)
        or connection.ask("SHOW BINARY LOGS", "REPLICATION CLIENT")[-1:]
    )
    return Position(*rows[0][:2])


def _gtids(connection: Connection, *variables: str) -> GtidSet:
    rows = connection.ask_if_known(*(f"SELECT @@GLOBAL.{name}" for name in variables))
    return GtidSet.parse(rows[0][0] if rows else "", is_state=True)


def _dump(connection: Connection) -> str:
    """As mysqldump --no-data has it. Empty if there are no tables to be seen."""
    connection.ask("SET sql_mode = '', sql_quote_show_create = 1")
    lines, has_tables = [], False
    for (database, charset), rows in groupby(connection.ask(TABLES), lambda row: row[::2]):
        name = quoted(database)
        lines.append(f"CREATE DATABASE {name} CHARACTER SET {charset};\nUSE {name};")
        for table in filter(None, (row[1] for row in rows)):
            shown = connection.ask_if_known(f"SHOW CREATE TABLE {name}.{quoted(table)}")
            lines += [f"{row[1]};" for row in shown]
            has_tables |= bool(shown)
    return "\n".join(lines) * has_tables


def _check_select(connection: Connection) -> None:
    """For a user who sees no table."""
    grants = " ".join(row[0] for row in connection.ask("SHOW GRANTS"))
    is_named = connection.ask_if_known("SELECT @@GLOBAL.binlog_row_metadata") == [("FULL",)]
    if not is_named and not re.search(r"\bSELECT\b|\bALL PRIVILEGES\b", grants):
        raise ServerError(
            f"{connection.label}: the user needs the privilege SELECT, to read the tables' "
            f"definitions; or pass {option('schema')}"
        )


class Server(Origin):
    knows_definitions = True

    def __init__(self, url: str, since: datetime.datetime | str | None, *options: Any) -> None:
        super().__init__(*options)
        self._address, self._since = Address(url), since
        self.label, self._opened = self._address.label, self._state()
        self._start_of(self._opened.end.file)  # which fails without the privilege
        self._first_opened = self._first(self._opened, ())
        self.size = sum(list(self._opened.sizes.values())[self._first_opened :])

    def _state(self, connection: Connection | None = None) -> State:
        with connection or Connection(self._address) as connection:
            connection.ask("SHOW BINARY LOGS", "REPLICATION CLIENT")
            dump = "" if self._dump else _dump(connection)
            if not dump and not self._dump:
                _check_select(connection)
            purged, end = _gtids(connection, "gtid_purged"), _end(connection)
            sizes = {row[0]: row[1] for row in connection.ask("SHOW BINARY LOGS")}
            return State(dump, purged, sizes, end)

    def _sent(self, start: Position, end: Position | None) -> Generator[Piece]:
        """With no end, it waits for more."""
        with Connection(self._address) as connection:
            for piece in connection.pieces(*start, waits=end is None):
                if end and piece.file == end.file and piece.offset + len(piece.data) >= end.offset:
                    yield piece._replace(data=piece.data[: max(end.offset - piece.offset, 0)])
                    return
                yield piece

    def _start_of(self, name: str) -> LogFile:
        data = MAGIC
        with closing(self._sent(Position(name, FIRST_EVENT), Position(name, 2**62))) as pieces:
            for piece in pieces:
                if piece.file != name or len(data) > HEAD_BYTES:
                    break
                data += piece.data
        return LogFile(name, Blob(data, f"{self.label}/{name}"))

    def _last_before(self, names: Sequence[str], is_late: Callable[[LogFile], bool]) -> int:
        return bisect_left(names, True, 1, key=lambda name: is_late(self._start_of(name))) - 1

    def _first(self, state: State, places: Sequence[Place]) -> int:
        """The first file that is needed."""
        names, since = list(state.sizes), self._since
        if places:
            return min(self._file_of(names, place) for place in {p[:2]: p for p in places}.values())
        if isinstance(since, datetime.datetime):
            seconds = microseconds(since) // 10**6
            return self._last_before(names, lambda file: file.number_at(FIRST_EVENT, 4) >= seconds)
        if since is not None and since not in names:
            raise ArgumentError(
                f"{option('since')} takes a time with a zone, such as 2024-03-01T09:00Z, or a file "
                f"from {names[0]} to {names[-1]}, "
                f"not {since!r:.80}"
            )
        return 0 if since is None else names.index(since)

    def _file_of(self, names: Sequence[str], place: Place) -> int:
        if place.file in names and self._start_of(place.file).first_event == place.first_event:
            return names.index(place.file)
        gtids = place.gtids
        return self._last_before(names, lambda file: not gtids or bool(file.previous_gtids - gtids))

    def _with_state(self, files: Sequence[LogFile], state: State) -> Engine:
        engine = self._engine(files, state.dump)
        engine.has_servers_dump, engine.purged = not self._dump, state.purged
        return engine

    def _fetch(self, state: State, first: int) -> Engine:
        """Each file is copied to a temporary one that has no name."""
        names, files, done = list(state.sizes)[first:], [], 0
        total = sum(map(state.sizes.__getitem__, names))
        with Progress("Fetching the log", "B") as progress:
            pieces = self._sent(Position(names[0], FIRST_EVENT), state.end)
            for name, own in groupby(pieces, lambda piece: piece.file):
                with tempfile.TemporaryFile() as copy:
                    copy.write(MAGIC)
                    for piece in own:
                        progress(done := done + copy.write(piece.data), total)
                    files.append(LogFile(name, mapped(copy, piece.head.label)))
                    files[-1].is_all_there = True
        if not files or (files[-1].name, files[-1].size) != state.end:
            raise ServerError(f"{self.label} ended its log before {state.end}; open it again")
        return self._with_state(files, state)

    @cached_property
    def _as_opened(self) -> Engine:
        return self._fetch(self._opened, self._first_opened)

    def _from(self, state: State, places: Sequence[Place]) -> Engine:
        engine = self._fetch(state, first := self._first(state, places))
        return self._fetch(state, 0) if first and places and engine.lacks_prepared_rows else engine

    def as_opened(self, places: Sequence[Place] = ()) -> Engine:
        return self._from(self._opened, places) if places else self._as_opened

    def snapshot(self, places: Sequence[Place] = ()) -> Engine:
        return self._from(self._state(), places)

    def from_now_on(self) -> tuple[Engine, range]:
        """The few events that are logged while the definitions are read tell when those held."""
        connection = Connection(self._address)
        before, start = _gtids(connection, "gtid_executed", "gtid_binlog_state"), _end(connection)
        state = self._state(connection)
        if state.end.file != start.file:
            return self.from_now_on()
        pieces = list(self._sent(start, state.end))
        events = b"".join(piece.data for piece in pieces)
        engine = self._with_state(
            [LogPart(start.file, pieces[0].head, start.offset, events, before)], state
        )
        return engine, range(len(engine.index))

    def pieces(self, file: LogFile, offset: int) -> Iterator[Piece]:
        try:
            with closing(self._sent(Position(file.name, offset), None)) as pieces:
                first = next(pieces, None)
                if first and LogFile(first.file, first.head).first_event != file.first_event:
                    raise LogReplaced
                yield from filter(None, [first])
                yield from pieces
        except NoSuchPlace:
            raise LogReplaced from None
        raise ConnectionLost(f"{self.label} has ended the log")
