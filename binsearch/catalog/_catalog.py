"""Catalog: a backend, its layers and its policy."""

import os
import threading
from collections.abc import Iterable, MutableMapping
from typing import Self

from .._files import Path, printable
from ..errors import ArgumentError, KeyTypeError
from ._forking import no_fork
from ._layers import Layers, Places, local_folder
from ._names import check_name
from ._planning import Policy
from ._records import Duration, Layer, MergeLevel
from ._store import Store, TableStore
from ._table import CatalogTable


class Catalog:
    """Databases of tables of time-partitioned files. `binsearch.catalog.open` makes one."""

    __module__ = "binsearch.catalog"

    def __init__(self, store: Store, layers: Layers, policy: Policy, durable: bool) -> None:
        self._store, self._layers, self._policy = store, layers, policy
        self._durable = durable
        self._lock = threading.RLock()
        self._is_closed = False
        self._stores: dict[tuple[str, str], TableStore] = {}
        self._tables: dict[tuple[str | None, ...], CatalogTable] = {}

    def _check_open(self) -> None:
        if self._is_closed:
            raise ArgumentError(f"the catalog in {self._store.label} is closed; open it again")

    @property
    def kv(self) -> MutableMapping[str, bytes]:
        """Bytes by name, for the whole catalog. Each change is stored at once."""
        self._check_open()
        return self._store.kv

    def databases(self) -> list[str]:
        """The names of the databases that have a table, in any layer."""
        self._check_open()
        return sorted({database for database, _ in self._store.tables()})

    def tables(self, db: str) -> list[str]:
        """The names of a database's tables."""
        self._check_open()
        check_name(db, "database")
        return sorted({name for database, name in self._store.tables() if database == db})

    def table(
        self, db: str, name: str, *, time_column: str | None = None, key: str | None = None
    ) -> CatalogTable:
        """A table, which comes into being with its first commit.

        time_column: the default is the stored one, else "__timestamp" in GigAPI's files, else
            "time".
        key: the column that files are sorted by. The default is the stored one, else the time.
        """
        names = check_name(db, "database"), check_name(name, "table")
        settings = {"time_column": time_column, "key": key}
        given = {setting: value for setting, value in settings.items() if value is not None}
        if not all(isinstance(value, str) for value in given.values()):
            raise KeyTypeError("time_column and key are each the name of one column")
        identity = (*names, time_column, key)
        with no_fork, self._lock:
            self._check_open()
            if identity not in self._tables:
                store = self._stores.setdefault(names, self._store.table(*names))
                places = Places(self._layers, *names)
                self._tables[identity] = CatalogTable(self, store, places, self._policy, given)
            return self._tables[identity]

    def close(self) -> None:
        """Waits for submitted commits, and raises the first failure that nobody collected."""
        with no_fork, self._lock:
            self._is_closed = True
        submitters = [table._live_submitter for table in self._tables.values()]
        failures = [error for each in submitters if each for error in each.take_failures()]
        self._store.close()
        if failures:
            failures[0].add_note(f"Submitted commits that failed unseen: {len(failures)}")
            raise failures[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<binsearch.catalog.Catalog in {self._store.label}>"


def open(
    root: Path | None = None,
    *,
    index: str | None = None,
    layers: Iterable[Layer] | None = None,
    merge_levels: Iterable[MergeLevel | tuple[Duration, int]] | None = None,
    durable: bool = True,
    grace: Duration = 3600,
    lease: Duration = 600,
) -> Catalog:
    """Opens a catalog. Nothing is created until something is stored.

    root: the folder of the files. With layers, it only says where kv.json lies.
    index: None to keep the index in JSON beside the files, or a redis:// or rediss:// URL.
    layers: from the one that new files go to, to the one that they expire from.
    merge_levels: for the files of level 1, level 2, and so on.
    durable: False lets a commit return before it is safe from a power cut.
    grace: seconds from a file's removal until it may be deleted.
    lease: seconds for which a plan is one worker's, unless it is renewed.
    """
    known, policy = Layers(root, layers), Policy.of(merge_levels, grace, lease)
    for folder in known.roots.values():
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise ArgumentError(f"{printable(folder)} is a file; a catalog's root is a folder")
    if index is not None:
        from ._redis import RedisStore

        return Catalog(RedisStore(index, bool(durable)), known, policy, bool(durable))
    if not known.roots:
        raise ArgumentError("a catalog needs a root, layers or an index")
    from ._json import JsonStore

    folders = list(known.roots.values()) if root is None else [local_folder(root)]
    home = next((each for each in folders if os.path.exists(f"{each}/kv.json")), folders[0])
    return Catalog(
        JsonStore(home, known, bool(durable), policy.grace), known, policy, bool(durable)
    )
