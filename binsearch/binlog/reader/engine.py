"""Which rows of a log count, and what their tables look like. Every row interface runs on this."""

import copy
import os
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, partial
from itertools import chain, pairwise
from operator import methodcaller
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ... import _core
from ..._columns.types import Array
from ..._runtime.messages import option, printable
from ..._runtime.parallel import in_order
from ..._runtime.progress import Progress
from ..._storage.blob import Blob
from ...errors import ArgumentError, ColumnError, KeyTypeError
from ..decode.codecs import list_edits
from ..decode.events import QUERIES, TYPE_NAMES, Cursor, Server, read_fields
from ..decode.gtids import GtidSet
from ..decode.records import Change, Position, Where
from ..decode.table_map import TableMap, read_name, read_table_map
from ..schema.conditions import kind_of
from ..schema.definitions import LOST, Definition
from ..schema.history import Dump, Schema, follow, read_dump
from ..schema.shapes import Version, complete
from ..schema.statements import HIDDEN_CHANGE, INDIRECTION, Statement
from ..schema.tokenizer import Name
from .files import LogFile, LogPart, Resolve
from .filters import OPERATIONS, Filters
from .index import Index, Selection, as_index, narrowed, within

PACKAGE = os.path.dirname(os.path.dirname(__file__))  # a warning names the caller outside it
GROUP_BYTES = 4 << 20  # of the log, for one thread at a time
GROUP_TRANSACTIONS = 1 << 13
MIXING_SERVERS = ("5.1.", "5.2.", "5.3.")  # later ones log rows with no transaction apart
UNLOGGED = ("Incident", "Load", "Exec_load", "New_load")
REPLACED = "the definition that was recorded for the log's start takes its place"
OF_THE_FILES = ("outer_index", "index", "makers", "definitions", "schema", "_xa")
MAY_LACK_ROWS = _core.HAS_STATEMENT | _core.HAS_DDL | _core.XA_DECIDED
NOT_COMMITTED = _core.ROLLED_BACK | _core.XA_PREPARED | _core.LACKS_START

Tables = Collection[str] | None  # as "database.table"; None stands for all


class Group(NamedTuple):
    """Transactions whose rows lie in one file."""

    file: LogFile
    numbers: Array
    holders: Array
    skips: bytes


class Survey(NamedTuple):
    groups: list[Group]
    maps: dict[str, dict[tuple[bytes, int], LogFile]]  # each table's, in the order of the log


class Engine:
    """A log's files, with its index, DDL and table versions, each worked out on first use."""

    filters = Filters()
    has_servers_dump = False
    purged = GtidSet()  # what the server has executed, and has in no file
    _continues = False

    def __init__(
        self, files: Sequence[LogFile], dump: str, assume_signed: bool, rows_only: bool
    ) -> None:
        self.files, self.assume_signed, self.rows_only = files, assume_signed, rows_only
        self.dump_text = dump
        self._versions: dict[tuple[bytes, int, bool], Version] = {}
        self._whole_survey: Survey | None = None
        self._warned: set[str] = set()
        self._lock = threading.RLock()
        self._at_start: Mapping[Name, Definition | None] = {}

    def starting_with(self, tables: Mapping[Name, Definition | None]) -> Engine:
        """The same log, where these tables are known to have been so at its start."""
        engine = copy.copy(self)
        engine._at_start, engine._versions = tables, {}
        vars(engine).pop("schema", None)
        return engine

    def filtered(self, filters: Filters) -> Engine:
        """The same log, whose row interfaces give only those changes."""
        if filters == self.filters:
            return self
        self.index  # noqa: B018, so that both have the same
        engine = copy.copy(self)
        engine.filters, engine._versions = filters, {}
        return engine

    def continued(self, part: LogPart) -> Engine:
        """The log that goes on in that part. It keeps what XA has prepared and not yet decided."""
        engine = Engine.__new__(Engine)
        vars(engine).update({n: own for n, own in vars(self).items() if n not in OF_THE_FILES})
        engine.files, engine._whole_survey = [*self._undecided, part], None
        if not self._continues or len(self.index.with_ddl):
            engine._at_start, engine.dump = self.schema.at_end()
            engine._versions, engine._continues = {}, True
        return engine

    @property
    def _undecided(self) -> Iterator[LogPart]:
        for number in sorted(self._xa[1].values()):
            file = self.index.file_of(number)
            start, stop = self.index.transactions[number].tolist()[:2]
            head = Blob(file.head, file.label)
            yield LogPart(file.name, head, start, file.read(start, stop - start), GtidSet())

    def narrow(self, selection: Selection) -> Selection:
        """Those of the transactions that the filters leave."""
        index, (_, _, gtids, threads) = self.index, self.filters
        if gtids is not None:
            selection = narrowed(selection, index.are_among(selection, gtids))
        if threads is not None:
            own = index.transactions[as_index(selection)]
            if ((own["thread"] == 0) & (own["traits"] & _core.HAS_ROWS != 0)).any():
                raise ArgumentError(
                    f"{option('thread_id')} cannot be used, as this log does not say which session "
                    f"changed its rows, and MariaDB does so only from 11.5; use {option('gtids')}"
                )
            selection = narrowed(selection, np.isin(own["thread"], threads))
        return selection

    def select(self, start: Where | None, stop: Where | None) -> Selection:
        if gtids := self.filters.gtids:
            named = gtids & self.files[0].previous_gtids
            if start is None and named:  # which would pass for transactions that changed nothing
                raise ArgumentError(f"the GTIDs {named} lie before the first file of this log")
            if not self.index.are_among(range(len(self.index)), gtids).any():
                raise ArgumentError(f"none of the GTIDs {gtids} is in this log")
        return self.narrow(self.index.select(start, stop))

    def check_where(self, selection: Selection, names: Tables, must_fit: bool = True) -> None:
        """Raises where a mistyped column or value would pass for one that no row has."""
        if not self.filters.where:
            return
        survey = self.survey(selection)
        tables = [name for name in survey.maps if names is None or name in names]
        versions = [own for name in tables for own in self.versions(name, survey)]
        for own in versions:
            if not own.has_names and None in own.asked.values():
                raise ColumnError(
                    f"the names of the columns of {own.table.name} are unknown, so "
                    f"{option('where')} cannot be used; pass {option('schema')}, or other tables"
                )
        if not (versions and must_fit) or any(not own.misfits for own in versions):
            return
        nearest = min(
            versions[::-1], key=lambda own: (None in own.asked.values(), len(own.misfits))
        )
        name, table = nearest.misfits[0], nearest.table.name
        if (at := nearest.asked[name]) is None:
            others = " and nor has another table" * (len(tables) > 1)
            raise ColumnError(f"{table} has no column {name!r}{others}; it has {nearest.names}")
        kind, value = kind_of(nearest.formats[at]), self.filters.where[name]
        raise KeyTypeError(f"the column {name!r} of {table} holds {kind}, not {value!r:.80}")

    @cached_property
    def outer_index(self) -> Index:
        """Enough for seeking: it leaves compressed transactions shut."""
        return Index(self.files, False)

    @cached_property
    def index(self) -> Index:
        outer = self.outer_index
        return Index(self.files, True) if len(outer.having(_core.IS_PACKED)) else outer

    @cached_property
    def makers(self) -> tuple[Any, ...]:
        """As csrc/python/binlog_objects.c takes them."""
        names = tuple(file.name for file in self.files)
        return Change, Position, Decimal, list_edits, OPERATIONS, names, self.index.source_names

    def statements(self, number: int) -> Iterator[tuple[int, Statement]]:
        """A transaction's queries and the events that stand for one, each after its ordinal."""
        file = self.index.file_of(number)
        with file.reading(self.index.items(np.array([number]))) as reader:
            for ordinal, event in enumerate(iter(partial(reader.event, self.makers), None)):
                type, position = TYPE_NAMES[event[3]], Position(file.name, event[0])
                if type in QUERIES:
                    yield ordinal, Statement.read(event[7], position, event[2])
                elif type in (*UNLOGGED, "XA_prepare"):
                    xid = type == "XA_prepare" and read_fields(type, event[6])["xid"]
                    text = f"XA PREPARE {xid}" if xid else ""
                    yield ordinal, Statement(text, "", {}, position, event=type)

    @cached_property
    def definitions(self) -> dict[int, list[Statement]]:
        """The statements of each transaction that may hold DDL."""
        numbers = self.index.with_ddl.tolist()
        return {number: [each for _, each in self.statements(number)] for number in numbers}

    @cached_property
    def dump(self) -> Dump:
        return read_dump(self.dump_text)

    @cached_property
    def schema(self) -> Schema:
        dump = dict(self.dump.tables)
        for _, table in [name for name in dump if not name[0]]:
            mapped = {read_name(Cursor(next(iter(own))[0])) for own in self.survey().maps.values()}
            own = sorted(name for name in mapped if name[1] == table)
            if len(own) > 1:
                reason = f"{option('schema')} names no database, and the log has {own}"
                raise ArgumentError(f"{reason}; begin it with USE")
            dump |= dict.fromkeys(own, dump.pop(("", table)))
        logged, server = list(self.definitions.values()), Server.named(self.files[-1].server)
        return follow(self.dump._replace(tables=dump), logged, self._at_start, server)

    def _complete(self, table: TableMap, epoch: int) -> None:
        """Adds what DDL and the dump say of the table, and warns where the dump is of no use."""
        definition = self.schema.at(name := (table.database, table.table), epoch)
        misfit = complete(table, definition) if definition and definition.columns else None
        reasons = []
        for column in table.columns:
            if any(LOST in label for label in column.labels or ()):
                column.labels = None
                reasons.append(
                    f"the labels of {table.name}.{column.name}: a dump has '?' in place of "
                    "characters such as emoji, so the values stay numbers"
                )
        if not all(column.name for column in table.columns) and self.dump_text:
            why = REPLACED if name in self._at_start else self.schema.why_unused(self.dump, name)
            if self.has_servers_dump and not (self._continues or self.dump.find(name)):
                why = "the table is gone, or this user lacks the privilege SELECT on it"
            reasons.append(f"{table.name}: {misfit or why}")
        for reason in reasons:
            if reason not in self._warned:
                self._warned.add(reason)
                given = "the server's definition" if self.has_servers_dump else option("schema")
                message = f"{given} cannot be used for {printable(reason)}"
                warnings.warn(message, skip_file_prefixes=(PACKAGE,))

    def version(self, file: LogFile, body: bytes, epoch: int, for_sql: bool = False) -> Version:
        """Only DDL says which columns are generated, so SQL needs it even with full metadata."""
        with self._lock:
            if (body, epoch, for_sql) not in self._versions:
                table = read_table_map(body, Server.named(file.server))
                if for_sql or table.key is None:
                    self._complete(table, epoch)
                self._versions[body, epoch, for_sql] = Version(
                    table, self.assume_signed, self.filters.operations, self.filters.where
                )
            return self._versions[body, epoch, for_sql]

    def versions(self, table: str, survey: Survey) -> list[Version]:
        return [self.version(file, *key) for key, file in survey.maps.get(table, {}).items()]

    def resolver(self, table: Tables, choose: Any = None, for_sql: bool = False) -> Resolve:
        """choose(version) gives the shape for a table that is wanted, in place of its own."""

        def resolve(file: LogFile, body: bytes, epoch: int) -> Any:
            if table is not None and ".".join(read_name(Cursor(body))) not in table:
                return None
            version = self.version(file, body, epoch, for_sql)
            return choose(version) if choose else version.shape

        return resolve

    @cached_property
    def _xa(self) -> tuple[dict[int, int | None], dict[str, int]]:
        """For each XA COMMIT, the transaction that holds its rows. Then those that still wait."""
        prepared: dict[str, int] = {}
        holders: dict[int, int | None] = {}
        for number in self.index.having(_core.XA_PREPARED | _core.XA_DECIDED).tolist():
            for _, statement in self.statements(number):
                match statement.text.lower().split(maxsplit=3):
                    case ["xa", "prepare", xid]:
                        prepared[xid] = number
                    case ["xa", "commit", xid, *_]:
                        holders[number] = prepared.pop(xid, None)
                    case ["xa", "rollback", xid, *_]:
                        prepared.pop(xid, None)
        return holders, prepared

    @property
    def _prepared_in(self) -> dict[int, int | None]:
        return self._xa[0]

    @property
    def lacks_prepared_rows(self) -> bool:
        return None in self._prepared_in.values()

    def _skips(self, number: int) -> list[tuple[int, int, int]]:
        start, saved, skips = self.index.position(number).offset, {}, []
        for ordinal, statement in self.statements(number):
            text = statement.text.lower()
            if text.startswith("savepoint "):
                saved[text.removeprefix("savepoint ").strip('`" ')] = ordinal
            elif text.startswith("rollback to "):
                name = text.removeprefix("rollback to ").removeprefix("savepoint ").strip('`" ')
                skips.append((start, saved.get(name, 0), ordinal))
        return skips

    def groups(self, selection: Selection) -> Iterator[Group]:
        """The committed transactions that hold rows, in commit order."""
        index = self.index
        for first in range(0, len(selection), 16 * GROUP_TRANSACTIONS):
            part = selection[first : first + 16 * GROUP_TRANSACTIONS]
            numbers = np.arange(part.start, part.stop) if isinstance(part, range) else part
            traits = index.transactions["traits"][numbers]
            counts = traits & (_core.HAS_ROWS | NOT_COMMITTED) == _core.HAS_ROWS
            holders = numbers.copy()
            for at in (traits & _core.XA_DECIDED).nonzero()[0]:
                holder = self._prepared_in.get(int(numbers[at]))
                counts[at], holders[at] = holder is not None, holder or 0
            numbers, holders = numbers[counts], holders[counts]
            held, files = index.transactions.take(holders), index.file_numbers(holders)
            steps = (held["stop"] - held["start"]).cumsum() // GROUP_BYTES
            (lasts,) = ((steps[1:] != steps[:-1]) | (files[1:] != files[:-1])).nonzero()
            for start, stop in pairwise([0, *(lasts + 1).tolist(), len(held)] if len(held) else []):
                its = holders[start:stop]
                partly = its[held["traits"][start:stop] & _core.PARTLY_ROLLED_BACK != 0]
                skips = [skip for number in partly.tolist() for skip in self._skips(number)]
                packed = np.array(skips, np.int64).tobytes()
                yield Group(index.files[files[start]], numbers[start:stop], its, packed)

    def batches[Batch](
        self,
        group: Group,
        resolve: Resolve,
        read: Callable[[_core.Reader], Batch],
        full_images: bool = False,
    ) -> Iterator[Batch]:
        """What `read` makes of each next stretch of a group, unless that is empty."""
        items = self.index.items(group.numbers, group.holders)
        with group.file.reading(items, resolve, group.skips, full_images) as reader:
            while not reader.is_done:
                if batch := read(reader):
                    yield batch

    def look(
        self, group: Group, resolve: Resolve, full_images: bool = False
    ) -> set[tuple[_core.Shape, int, int]]:
        """Checks a group's CRCs, once, and resolves its table maps. Gives its kinds of change."""
        seen = self.batches(group, resolve, methodcaller("look", 16 * GROUP_BYTES), full_images)
        kinds = set(chain.from_iterable(seen))
        self.index.transactions["traits"][group.holders] |= _core.IS_VERIFIED
        return kinds

    def survey(self, selection: Selection | None = None) -> Survey:
        """Of the whole log, unless a part is selected."""
        selection = range(len(self.index)) if selection is None else selection
        is_whole = len(selection) == len(self.index)
        if is_whole and self._whole_survey:
            return self._whole_survey

        def maps_in(group: Group) -> dict[tuple[bytes, int], LogFile]:
            seen: dict[tuple[bytes, int], LogFile] = {}
            self.look(group, lambda file, body, epoch: seen.update({(body, epoch): file}))
            return seen

        groups, maps = survey = Survey(list(self.groups(selection)), {})
        with Progress("Checking the log", "parts") as progress:
            for done, seen in enumerate(in_order(maps_in, groups, 0), 1):
                for (body, epoch), file in seen.items():
                    maps.setdefault(".".join(read_name(Cursor(body))), {})[body, epoch] = file
                progress(done, len(groups))
        if is_whole:
            self._whole_survey = survey
        return survey

    def _reaches(self, tables: Tables) -> Callable[[Statement], bool]:
        """A test of whether a statement may change the tables, itself or by a view or trigger."""
        if tables is None:
            return lambda statement: True
        is_indirect = any(
            statement.begins(INDIRECTION) and any(map(statement.may_name, tables))
            for statement in chain.from_iterable(self.definitions.values())
        )
        return lambda statement: (
            statement.begins(HIDDEN_CHANGE)
            or (is_indirect and not statement.defines_tables)
            or any(map(statement.may_name, tables))
        )

    def check_rows_tell_all(
        self, selection: Selection, table: Tables, always: bool = False, replays: bool = False
    ) -> None:
        """Raises for a change in the range that has no rows, unless the caller replays it."""
        if self.rows_only and not always:
            return
        index, reaches, traits = self.index, None, self.index.transactions["traits"]

        def refuse(number: int, reason: str, offset: int = 0) -> NoReturn:
            advice = f"pass {option('rows_only', True)} to go on without it"
            if always:
                advice = "it cannot be undone, so choose a range without it"
            offset = offset or index.position(number).offset
            raise index.file_of(number).refusal(offset, f"{reason}; {advice}")

        for number in within(index.having(_core.LACKS_START), selection):
            refuse(number, "this transaction begins in an earlier relay log, which is not given")
        for number in within(index.having(_core.ROLLED_BACK), selection):
            may_mix = index.file_of(number).server.startswith(MIXING_SERVERS)
            if may_mix and traits[number] & _core.HAS_ROWS:
                reason = "this transaction was rolled back, but its MyISAM rows stayed changed"
                refuse(number, f"{reason}, and the log does not say which")
        for number in within(index.having(MAY_LACK_ROWS), selection):
            is_xa = traits[number] & _core.XA_DECIDED
            holder = self._prepared_in.get(number, number) if is_xa else number
            if holder is None:
                refuse(number, "the rows of this XA COMMIT lie in an earlier file")
            if traits[number] & _core.XA_PREPARED:
                continue
            for _, statement in self.statements(holder):
                if statement.event in UNLOGGED:
                    reason = f"this {statement.event} event stands for changes with no rows"
                    refuse(holder, reason, statement.position.offset)
                if (
                    statement.changes_rows
                    and not (replays and statement.is_repeatable)
                    and (always or not statement.begins(r"TRUNCATE\b"))  # which has a marker
                ):
                    reaches = reaches or self._reaches(table)
                    if reaches(statement):
                        reason = f"{statement.text[:80]!r} is logged without rows"
                        refuse(holder, reason, statement.position.offset)
