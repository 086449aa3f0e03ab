"""Catalog: a backend, its layers and its policy."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from .._runtime.messages import option
from .._storage.blob import Path
from ..errors import ArgumentError, KeyTypeError, MissingKeyError
from ._table import CatalogTable
from .backends.forking import no_fork
from .configuration.configured_table import ConfiguredTable
from .configuration.current import Configuration
from .configuration.setup import Options, locate
from .model.batch import checked_pair
from .model.layers import Layers, Stores, folder_or_prefix
from .model.names import check_name
from .model.records import Duration, Layer, MergeLevel
from .model.settings import Levels, find, levels_of
from .model.times import span

MergeLevels = Iterable[MergeLevel | tuple[Duration, int]]


def _checked(
    layers: Iterable[Layer] | None, merge_levels: MergeLevels | None, grace: Duration | None
) -> tuple[Layers | None, Levels | None, int | None]:
    return (
        None if layers is None else Layers.of(layers),
        None if merge_levels is None else levels_of(merge_levels),
        None if grace is None else span(grace, "grace"),
    )


class KeyValues(MutableMapping[str, bytes]):
    """The kv of whichever index the catalog has at each call."""

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration

    def _set(self, key: str, value: bytes | None) -> bool:
        self._configuration.save()
        return self._configuration.current().store.kv_set(key, value)

    def __getitem__(self, key: str) -> bytes:
        checked_pair(key)
        value = self._configuration.current().store.kv_get(key)
        if value is None:
            raise MissingKeyError(f"the catalog's kv lacks {key!r}")
        return value

    def __setitem__(self, key: str, value: bytes) -> None:
        self._set(*checked_pair(key, value))

    def __delitem__(self, key: str) -> None:
        if not self._set(checked_pair(key)[0], None):
            raise MissingKeyError(f"the catalog's kv lacks {key!r}")

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._configuration.current().store.kv_keys()))

    def __len__(self) -> int:
        return len(self._configuration.current().store.kv_keys())

    def __repr__(self) -> str:
        return "<the kv of a binsearch catalog>"


class Catalog:
    """Databases of tables of time-partitioned files. `binsearch.catalog.open` makes one."""

    __module__ = "binsearch.catalog"

    def __init__(self, configuration: Configuration) -> None:
        self._configuration = configuration
        self._stores: dict[tuple[str, str], ConfiguredTable] = {}
        self._tables: dict[tuple[str | None, ...], CatalogTable] = {}

    def configure(
        self,
        layers: Iterable[Layer] | None = None,
        merge_levels: MergeLevels | None = None,
        grace: Duration | None = None,
    ) -> None:
        """Changes the stored settings for every process. What is omitted stays as it is.

        A layer that holds files cannot be left out. Where tables are older than the settings,
        nothing expires until `layers` has been given here once.
        """
        self._configuration.check_open()
        self._configuration.configure(*_checked(layers, merge_levels, grace))

    @property
    def kv(self) -> MutableMapping[str, bytes]:
        """Bytes by name, for the whole catalog. Each change is stored at once."""
        self._configuration.check_open()
        return KeyValues(self._configuration)

    def databases(self) -> list[str]:
        """The names of the databases that have a table, in any layer."""
        return sorted({database for database, _ in self._configuration.table_names()})

    def tables(self, db: str) -> list[str]:
        """The names of a database's tables."""
        check_name(db, "database")
        return [name for database, name in self._configuration.table_names() if database == db]

    def table(
        self, db: str, name: str, *, time_column: str | None = None, key: str | None = None
    ) -> CatalogTable:
        """A table, which comes into being with its first commit.

        Args:
            db: The database's name.
            name: The table's name.
            time_column: The default is the stored one, else "__timestamp" in GigAPI's files, else
                "time".
            key: The column that files are sorted by. The default is the stored one, else the time.
        """
        names = check_name(db, "database"), check_name(name, "table")
        settings = {"time_column": time_column, "key": key}
        given = {setting: value for setting, value in settings.items() if value is not None}
        if not all(isinstance(value, str) for value in given.values()):
            raise KeyTypeError("time_column and key are each the name of one column")
        identity = (*names, time_column, key)
        with no_fork, self._configuration.lock:
            self._configuration.check_open()
            if identity not in self._tables:
                store = self._stores.setdefault(names, ConfiguredTable(self._configuration, *names))
                self._tables[identity] = CatalogTable(store, given)
            return self._tables[identity]

    def close(self) -> None:
        """Waits for submitted commits, and raises the first failure that nobody collected."""
        with no_fork, self._configuration.lock:
            self._configuration.is_closed = True
        submitters = [table._live_submitter for table in self._tables.values()]
        failures = [error for each in submitters if each for error in each.take_failures()]
        self._configuration.close()
        if failures:
            failures[0].add_note(f"Submitted commits that failed unseen: {len(failures)}")
            raise failures[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<binsearch.catalog.Catalog in {self._configuration.label}>"


def open(
    root: Path | None = None,
    *,
    index: str | None = None,
    layers: Iterable[Layer] | None = None,
    merge_levels: MergeLevels | None = None,
    durable: bool = True,
    grace: Duration | None = None,
    lease: Duration = 600,
    storage_options: Mapping[str, Any] | None = None,
) -> Catalog:
    """Opens a catalog. Nothing is created until something is stored.

    The first write stores the index, layers, merge levels and grace, so later calls may omit them.
    Another index or other layers are refused. Other merge levels or another grace hold for this
    call's catalog alone. `Catalog.configure` changes what is stored.

    Durations are seconds or timedeltas.

    Args:
        root: The folder of the files. With layers, it says where the settings and kv.json lie.
        index: A `redis://` or `rediss://` URL. A new catalog with none keeps its index beside the
            files.
        layers: From the one that new files go to, to the one that they expire from. The default is
            one layer in `root`, named "default".
        merge_levels: For the files of level 1, level 2, and so on. The default delays are 10, 100,
            1,000 and 4,200 seconds, with 100, 400, 4,000 and 4,000 MiB.
        durable: False lets a commit return before it is safe from a power cut.
        grace: How long a removed file stays, so that running readers finish. The default is an
            hour.
        lease: How long a plan is one worker's, unless it is renewed.
        storage_options: As for `binsearch.open`, for remote layers and files. They are never
            stored.
    """
    folder = None if root is None else folder_or_prefix(root)
    checked = _checked(layers, merge_levels, grace)
    options = Options(
        folder, index, *checked, span(lease, "lease"), bool(durable), Stores(storage_options)
    )
    if not options.lease:
        raise ArgumentError("lease must be longer than 0")
    if options.places and not options.folders and index is None:
        raise ArgumentError(
            f"an index cannot lie in an object store; give a Redis URL in {option('index')}, or a "
            "local folder as the root and the URL as a layer"
        )
    if not options.folders and index is None:
        raise ArgumentError("a catalog needs a root, layers or an index")
    if options.layers:  # the index is checked on first use, as an import may be about to change it
        locate(options, find(options.folders))
    return Catalog(Configuration(options))
