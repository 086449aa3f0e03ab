"""Binlog: the files of one server's log, and the questions that can be put to them."""

__lazy_modules__ = ["binsearch._build.batching", "binsearch._build.sink"]

import os
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from .. import _core
from .._build.batching import regrouped
from .._build.sink import ARROW_FORMATS, Sink
from .._storage.blob import Path
from .._table.table import Table
from ..errors import ArgumentError
from .decode.records import Change, Event, Position, Where
from .export.columns import BY_POSITION, ColumnReader, event_table
from .reader import event_reader, row_history
from .reader.engine import Engine
from .reader.index import Selection
from .reader.markers import Marker, find_markers, interleaved
from .reader.sources import dump_text, list_files
from .reader.table_names import TableNames, check_known, tables_named
from .sql import scripts

if TYPE_CHECKING:
    from ..catalog import Catalog

BATCH_BYTES = 1 << 15  # few enough objects to stay in the cache


class Binlog:
    """A log as it was when it was opened. `binsearch.binlog.open` makes one.

    `start` and `stop` are aware datetimes, GTIDs or Positions, and the range is half-open.
    """

    __module__ = "binsearch.binlog"

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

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
        """The header of every top-level event, keyed by file and position."""
        return event_table(self._engine.outer_index.files)

    def seek(self, where: Where) -> Position | None:
        """The first transaction at or after a time, with a GTID, or at or after a position."""
        index = self._engine.outer_index
        number = index.find(where)
        return None if number is None or number == len(index) else index.position(number)

    def _select(
        self, names: frozenset[str] | None, start: Where | None, stop: Where | None
    ) -> tuple[Selection, list[Marker]]:
        engine = self._engine
        selection = engine.index.select(start, stop)
        engine.check_rows_tell_all(selection, names)
        return selection, [] if engine.rows_only else find_markers(engine, selection, names)

    def tables(self) -> list[str]:
        """The tables that have committed row changes, as "database.table"."""
        return sorted(self._engine.survey().maps)

    def changes(
        self, table: TableNames = None, start: Where | None = None, stop: Where | None = None
    ) -> Iterator[Change]:
        """Every committed change of a row, in commit order.

        table: "database.table", or a list of such names, in which * stands for any text.
        """
        makers = self._engine.makers
        batches = self._batches(
            table, start, stop, lambda reader: reader.changes(makers, BATCH_BYTES)
        )
        return chain.from_iterable(batches)

    def _batches[Batch](
        self,
        table: TableNames,
        start: Where | None,
        stop: Where | None,
        read: Callable[[_core.Reader], Batch],
    ) -> Iterator[Batch | list[Change]]:
        """What `read` makes of the rows, which is false for none, with the markers in between."""
        engine, names = self._engine, tables_named(self._engine, table)
        selection, markers = self._select(names, start, stop)
        resolve = engine.resolver(names)

        def batches() -> Iterator[Batch | list[Change]]:
            is_empty = True
            for part in interleaved(engine.groups(selection), markers):
                if isinstance(part, Marker):
                    yield [part.change(engine.index)]
                    continue
                for batch in engine.batches(part, resolve, read):
                    is_empty = False
                    yield batch
            if is_empty:
                check_known(engine, names)

        return batches()

    def _columns(self, name: str, start: Where | None, stop: Where | None) -> ColumnReader:
        engine, names = self._engine, self._one_table(name)
        selection, markers = self._select(names, start, stop)
        survey = engine.survey(selection)
        if names.isdisjoint(survey.maps):
            check_known(engine, names)
            survey = survey._replace(maps=engine.survey().maps)
        return ColumnReader(engine, names, survey, markers)

    def _one_table(self, name: str) -> frozenset[str]:
        names = tables_named(self._engine, name)
        if names is None or len(names) > 1:
            raise ArgumentError(f"name one table, as 'database.table', not {name!r}")
        return names

    def table(self, name: str, start: Where | None = None, stop: Where | None = None) -> Table:
        """A table's changes as columns, keyed by file and position. An update is two rows."""
        (table,) = self._columns(name, start, stop).read().values()
        return table

    def export(
        self, name: str, path: Path, start: Where | None = None, stop: Where | None = None
    ) -> None:
        """Writes what `table` gives to an Arrow or Parquet file, in bounded memory."""
        format = os.path.splitext(os.fsdecode(path))[1][1:].lower()
        if format not in ARROW_FORMATS:
            raise ArgumentError(f"{os.fsdecode(path)!r} must end in .arrow, .feather or .parquet")
        reader = self._columns(name, start, stop)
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
    ) -> dict[str, int]:
        """Appends each table's changes to a catalog, from where the last call stopped.

        Gives the number of rows that each table gained.
        """
        from .export.to_catalog import export

        return export(self._engine, catalog, table, start, stop)

    def history(
        self,
        name: str,
        key: Mapping[str, Any],
        start: Where | None = None,
        stop: Where | None = None,
    ) -> list[Change]:
        """The changes of each row that ever had this key, also while it had another."""
        names = self._one_table(name)
        return row_history.history(lambda: self.changes(names, start, stop), key)

    def sql(
        self,
        table: TableNames = None,
        start: Where | None = None,
        stop: Where | None = None,
        undo: bool = False,
        *,
        ignore_cascades: bool = False,
    ) -> Iterator[str]:
        """Statements that redo the changes, or that undo them in reverse order.

        An undo stops on a server whose foreign keys may have changed rows that the log lacks,
        unless `ignore_cascades` is true.
        """
        engine, names = self._engine, tables_named(self._engine, table)
        return scripts.script(
            engine, engine.index.select(start, stop), names, undo, ignore_cascades
        )

    def read(self, start: Where | None = None, stop: Where | None = None) -> Iterator[Event]:
        """Every event, decoded, with those of a compressed transaction after it."""
        return event_reader.read(self._engine, start, stop)

    def __repr__(self) -> str:
        names = " to ".join(map(repr, dict.fromkeys([self.files[0], self.files[-1]])))
        return f"<binsearch.binlog.Binlog of {names}, from {self._engine.files[0].server!r}>"


def open(
    source: Any,
    *,
    schema: str | Path | None = None,
    assume_signed: bool = False,
    rows_only: bool = False,
) -> Binlog:
    """Opens MySQL or MariaDB binlogs.

    source: a file; a list, folder or pattern of files; or an index file. Any file may be
        compressed with gzip, zstd, xz or bzip2.
    schema: the text or path of CREATE TABLE statements, for what the log itself does not say.
    assume_signed: read an integer of unknown sign as signed, where it would be an error.
    rows_only: pass over changes that are logged as statements, where they would be an error,
        and leave out the markers of TRUNCATE, DROP and RENAME.
    """
    return Binlog(Engine(list_files(source), dump_text(schema), assume_signed, rows_only))
