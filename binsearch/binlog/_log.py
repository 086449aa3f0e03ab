"""Binlog: the files of one server's log, and the questions that can be put to them."""

__lazy_modules__ = [
    "binsearch._build.batching",
    "binsearch._build.sink",
    "binsearch.binlog.live.server",
    "io",
]

import datetime
import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, Unpack

from .._build.batching import regrouped
from .._build.sink import ARROW_FORMATS, Sink
from .._runtime.extras import require
from .._runtime.messages import option
from .._storage.blob import Path
from .._table.table import Table
from ..errors import ArgumentError, ColumnError, Error
from .decode.records import Change, Event, Position, Where
from .export import activity
from .export.columns import BY_POSITION, ColumnReader, event_table
from .live.folder import Files
from .live.following import Follower
from .live.origin import Origin
from .live.server import Server
from .reader import event_reader, row_history
from .reader.changes import Read, as_objects, batches, checked_markers
from .reader.engine import PACKAGE, Engine, Tables
from .reader.filters import FilterOptions, Filters
from .reader.index import Selection, narrowed
from .reader.sources import dump_text
from .reader.table_names import TableNames, check_known, tables_named
from .sql import scripts

if TYPE_CHECKING:
    from ..catalog import Catalog

type OnConflict = Literal["stop", "skip", "overwrite"]
SCHEMES = ("mysql://", "mariadb://")
MOST_PLOTTED_BYTES = 4 << 30  # by a notebook, unasked


class Binlog:
    """A log as it was when it was opened. `binsearch.binlog.open` makes one.

    `table` is "database.table", or a list of such names, in which `*` stands for any text.

    `start` and `stop` are datetimes with a zone, GTIDs or Positions. The range leaves out `stop`.

    The methods that give rows take these filters:

    * `ops`: the ops to keep, such as `["update", "delete"]`.
    * `where`: values by column, which a row must have before or after its change.
    * `gtids`: a GTID set, as the server prints it.
    * `thread_id`: the id of a session.
    """

    __module__ = "binsearch.binlog"

    def __init__(self, origin: Origin) -> None:
        self._origin = origin

    @property
    def _engine(self) -> Engine:
        return self._origin.as_opened()

    @property
    def files(self) -> list[str]:
        """The base names of the files, in order."""
        return [file.name for file in self._engine.files]

    @property
    def end(self) -> Position:
        """Where the last complete transaction ends."""
        last = self._engine.outer_index.files[-1]
        return Position(last.name, last.complete)

    @property
    def unfinished(self) -> list[Position]:
        """For each file that ends within a transaction, where that transaction begins."""
        files = self._engine.outer_index.files
        return [Position(file.name, file.complete) for file in files if file.complete < file.size]

    @cached_property
    def events(self) -> Table:
        """The header of every top-level event, keyed by file and position.

        Its other columns are `end_position`, `time`, `type`, `server_id` and `flags`.
        """
        return event_table(self._engine.outer_index.files)

    def seek(self, where: Where) -> Position | None:
        """The first transaction at or after a time, with a GTID, or at or after a position."""
        index = self._engine.outer_index
        number = index.find(where)
        return None if number is None or number == len(index) else index.position(number)

    def _chosen(
        self, table: TableNames, start: Where | None, stop: Where | None, filters: FilterOptions
    ) -> tuple[Engine, Selection, Tables]:
        checked = Filters.of(filters)
        engine = self._engine.filtered(checked)
        return engine, engine.select(start, stop), tables_named(engine, table)

    @cached_property
    def transactions(self) -> Table:
        """Every transaction, with its session, tables and numbers of rows, keyed by its place."""
        return self._transactions(None, None, None, {})

    def _transactions(self, *choice: Any) -> Table:
        engine, selection, names = self._chosen(*choice)
        check_known(engine, names)
        engine.check_where(selection, names)
        return activity.transactions(engine, selection, names)

    def _tally(self, *choice: Any) -> activity.Tally:
        engine, selection, names = self._chosen(*choice)
        engine.check_rows_tell_all(selection, names)
        engine.check_where(selection, names)
        found = activity.tally(engine, selection, names, False)
        if not len(found.numbers):
            check_known(engine, names)
        return found

    def stats(
        self,
        table: TableNames = None,
        start: Where | None = None,
        stop: Where | None = None,
        *,
        by: str | Sequence[str] = ("minute", "table"),
        **filters: Unpack[FilterOptions],
    ) -> Table:
        """The numbers of inserts, updates and deletes, by "minute", by "table", or by both."""
        key = [by] if isinstance(by, str) else list(by)
        if not key or not {"minute", "table"}.issuperset(key):
            raise ArgumentError(f"by must be 'minute', 'table' or both, not {by!r}")
        return activity.stats(self._engine, self._tally(table, start, stop, filters), key)

    def plot(
        self,
        table: TableNames = None,
        start: Where | None = None,
        stop: Where | None = None,
        *,
        ax: Any = None,
        **filters: Unpack[FilterOptions],
    ) -> Any:
        """Draws how many rows of each table changed in each minute."""
        pyplot, found = (
            require("matplotlib.pyplot", "plot"),
            self._tally(table, start, stop, filters),
        )
        return activity.plot(self._engine, found, ax or pyplot.subplots(layout="constrained")[1])

    def _repr_png_(self) -> bytes | None:
        if not find_spec("matplotlib") or self._origin.size > MOST_PLOTTED_BYTES:
            return None
        figure = require("matplotlib.figure", "").Figure((8, 3), layout="constrained")
        with suppress(Error), io.BytesIO() as image:
            engine = self._engine
            found = activity.tally(engine, range(len(engine.index)), None, False)
            activity.plot(engine, found, figure.subplots())
            figure.savefig(image, format="png")
            return image.getvalue()
        return None

    def tables(self) -> list[str]:
        """The tables that have committed row changes, as "database.table"."""
        return sorted(self._engine.survey().maps)

    def changes(
        self,
        table: TableNames = None,
        start: Where | None = None,
        stop: Where | None = None,
        **filters: Unpack[FilterOptions],
    ) -> Iterator[Change]:
        """Every committed change of a row, in commit order."""
        return chain.from_iterable(self._batches(table, start, stop, filters, as_objects))

    def _batches[Batch](
        self,
        table: TableNames,
        start: Where | None,
        stop: Where | None,
        filters: FilterOptions,
        read: Read[Batch],
    ) -> Iterator[Batch | list[Change]]:
        engine, selection, names = self._chosen(table, start, stop, filters)
        markers = checked_markers(engine, selection, names)
        found = batches(engine, selection, names, markers, read)

        def checked() -> Iterator[Batch | list[Change]]:
            count = 0
            for batch in found:
                count += 1
                yield batch
            if count == len(markers):
                check_known(engine, names)

        return checked()

    def follow(
        self, table: TableNames = None, start: Where | None = None, **filters: Unpack[FilterOptions]
    ) -> Iterator[Change]:
        """The changes from `start` on, or else from now on. It waits for more, without end."""
        found = self._followed(table, start, filters, as_objects)
        return (change for batch in found for change in batch)

    def _followed[Batch](
        self, table: TableNames, start: Where | None, filters: FilterOptions, read: Read[Batch]
    ) -> Iterator[Batch | list[Change]]:
        checked, origin = Filters.of(filters), self._origin
        table = list(table) if isinstance(table, Iterable) and not isinstance(table, str) else table
        selection: Selection
        engine, selection = origin.from_now_on() if start is None else (origin.snapshot(), range(0))
        engine = engine.filtered(checked)
        if start is not None:
            selection = engine.index.select(start, None)
        names = tables_named(engine, table, checks=False)
        try:
            check_known(engine, names)
        except ColumnError as error:
            warnings.warn(f"{error}; waiting for it", skip_file_prefixes=(PACKAGE,))
        engine.check_where(engine.narrow(selection), names)
        follower = Follower(origin, engine)
        steps = follower.steps()

        def of(engine: Engine, selection: Selection) -> Iterator[Batch | list[Change]]:
            if follower.ahead:
                selection = narrowed(selection, ~engine.index.are_among(selection, follower.ahead))
            if len(selection := engine.narrow(selection)):
                names = tables_named(engine, table, checks=False)
                markers = checked_markers(engine, selection, names, is_whole=False)
                yield from batches(engine, selection, names, markers, read)

        def endless() -> Iterator[Batch | list[Change]]:
            yield from of(engine, selection)
            for step in steps:
                own: Selection = step.selection
                if isinstance(start, datetime.datetime):
                    own = narrowed(own, step.engine.index.are_from(own, start))
                yield from of(step.engine, own)

        return endless()

    def _columns(
        self, name: str, start: Where | None, stop: Where | None, filters: FilterOptions
    ) -> ColumnReader:
        names = self._one_table(name)
        engine, selection, _ = self._chosen(names, start, stop, filters)
        markers, survey = checked_markers(engine, selection, names), engine.survey(selection)
        if names.isdisjoint(survey.maps):
            check_known(engine, names)
            survey = survey._replace(maps=engine.survey().maps)
        return ColumnReader(engine, names, survey, markers)

    def _one_table(self, name: str) -> frozenset[str]:
        names = tables_named(self._engine, name)
        if names is None or len(names) > 1:
            raise ArgumentError(f"name one table, as 'database.table', not {name!r}")
        return names

    def table(
        self,
        name: str,
        start: Where | None = None,
        stop: Where | None = None,
        **filters: Unpack[FilterOptions],
    ) -> Table:
        """A table's changes as columns, keyed by file and position. An update is two rows."""
        (table,) = self._columns(name, start, stop, filters).read().values()
        return table

    def export(
        self,
        name: str,
        path: Path,
        start: Where | None = None,
        stop: Where | None = None,
        **filters: Unpack[FilterOptions],
    ) -> None:
        """Writes what `table` gives to an Arrow or Parquet file, in bounded memory."""
        format = os.path.splitext(os.fsdecode(path))[1][1:].lower()
        if format not in ARROW_FORMATS:
            raise ArgumentError(f"{os.fsdecode(path)!r} must end in .arrow, .feather or .parquet")
        reader = self._columns(name, start, stop, filters)
        (columns,) = reader.tables.values()
        sink = Sink(path, format, columns.names, [each.type for each in columns.empty], BY_POSITION)
        batches = (batch for part in reader.parts for _, batch in reader.batches(part))
        sink.write(None, regrouped(batches, 1 << 16, 16 << 20))

    def append_to(
        self,
        catalog: Catalog,
        table: TableNames = None,
        start: Where | None = None,
        stop: Where | None = None,
        *,
        follow: bool = False,
        **filters: Unpack[FilterOptions],
    ) -> dict[str, int]:
        """Appends each table's changes to a catalog, from where the last call stopped.

        Gives the number of rows that each table gained. With `follow`, it goes on until Ctrl-C.
        """
        from .export.to_catalog import Export

        export, origin = Export(self._origin, catalog, table, Filters.of(filters)), self._origin
        if follow and stop is not None:
            raise ArgumentError(f"{option('follow', True)} has no end, so it takes no stop")
        if follow:
            with suppress(KeyboardInterrupt):
                export.follow(start)
        else:
            places = export.places() if origin.knows_definitions and start is stop is None else []
            export.catch_up(origin.as_opened(places), start, stop)
        return export.rows

    def history(
        self,
        name: str,
        key: Mapping[str, Any],
        start: Where | None = None,
        stop: Where | None = None,
        **filters: Unpack[FilterOptions],
    ) -> list[Change]:
        """The changes of each row that ever had this key, also while it had another."""
        names = self._one_table(name)
        where = row_history.narrowing(self._engine, self._engine.select(start, stop), names, key)
        found = row_history.history(partial(self.changes, names, start, stop), key, where)
        if Filters.of(filters) == Filters():
            return found
        # A row is followed through all its changes, so the filters come afterwards.
        spelled = set(map(repr, found))
        return [own for own in self.changes(names, start, stop, **filters) if repr(own) in spelled]

    def sql(
        self,
        table: TableNames = None,
        start: Where | None = None,
        stop: Where | None = None,
        undo: bool = False,
        *,
        on_conflict: OnConflict = "stop",
        ignore_cascades: bool = False,
        **filters: Unpack[FilterOptions],
    ) -> Iterator[str]:
        """Statements that redo the changes, or that undo them in reverse order.

        Args:
            on_conflict: What happens at a row that is no longer as the log has it: "stop" with
                nothing changed, "skip" and report it, or "overwrite" it.
            ignore_cascades: Undo even where foreign keys may have changed rows that the log lacks.
        """
        chosen = self._chosen(table, start, stop, filters)
        return scripts.script(*chosen, undo, on_conflict, ignore_cascades)

    def dry_run(
        self,
        table: TableNames = None,
        start: Where | None = None,
        stop: Where | None = None,
        undo: bool = False,
        **filters: Unpack[FilterOptions],
    ) -> Table:
        """How many rows of each table the script of `sql` would insert, update and delete."""
        engine, selection, names = self._chosen(table, start, stop, filters)
        scripts.script(engine, selection, names, undo, "stop", False)  # for what it refuses
        found = activity.tally(engine, selection, names, False)
        done = found._replace(counts=found.counts[:, ::-1]) if undo else found
        return activity.stats(engine, done, ["table"])

    def read(self, start: Where | None = None, stop: Where | None = None) -> Iterator[Event]:
        """Every event, decoded, with those of a compressed transaction after it.

        This includes events that were rolled back.
        """
        return event_reader.read(self._engine, start, stop)

    def __repr__(self) -> str:
        return f"<binsearch.binlog.Binlog of {self._origin.label}>"


def open(
    source: Any,
    *,
    schema: str | Path | None = None,
    assume_signed: bool = False,
    rows_only: bool = False,
    since: datetime.datetime | str | None = None,
) -> Binlog:
    """Opens MySQL or MariaDB binlogs.

    Args:
        source: A file, an index file, or a list, folder or pattern of files. Any file may be
            compressed with gzip, zstd, xz or bzip2. A server is `"mysql://user@host:3306"`.
        schema: The text or path of CREATE TABLE statements, for what the log itself does not say.
        assume_signed: Read an integer of unknown sign as signed, where it would be an error.
        rows_only: Pass over changes that are logged as statements, where they would be an error. It
            also leaves out the markers of TRUNCATE, DROP and RENAME.
        since: A time, or a file's name. A server's files from before it are not fetched.
    """
    options = dump_text(schema), assume_signed, rows_only
    if isinstance(source, str) and source.lower().startswith(SCHEMES):
        return Binlog(Server(source, since, *options))
    if since is not None:
        raise ArgumentError(
            f"{option('since')} is for a server; of files, pass those that you want"
        )
    return Binlog(Files(source, *options))
