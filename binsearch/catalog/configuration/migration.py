"""Tables from before their catalog had settings. What they show on disk is all that can tell
whether an opener's options are the right ones."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress

from ..._runtime.messages import option, printable
from ..._storage.table_folders import CATALOG_FILE
from ...errors import ArgumentError
from ..backends.tree import ELSEWHERE, Home
from ..model.layers import INDEX_FOLDER, Places
from ..model.names import DOCUMENT, JOURNAL_PREFIX
from ..model.store import ONLY_KEYS, ONLY_STATE, Selection, TableStore, View
from .setup import Setup

FOOTER_BYTES = 1 << 20


def _matches(folder: str, pattern: str) -> Iterator[str]:
    return (os.path.join(folder, path) for path in glob.iglob(pattern, root_dir=folder))


def _is_written_by_us(path: str) -> bool:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - FOOTER_BYTES, 0))
        return b"binsearch" in file.read()  # the name of the metadata that holds its key
    return False


def _unlisted_file(places: Places, store: TableStore) -> str | None:
    """A file that an append or a merge made for another index."""
    data_folders = {layer: places.data_folder(layer) for layer in places.folders}
    files = {
        (layer, path.replace(os.sep, "/"))
        for layer, folder in data_folders.items()
        for path in glob.iglob("date=*/hour=*/*", root_dir=folder)
        if CATALOG_FILE.fullmatch(os.path.basename(path))
    }
    # In this order, a file that is being appended is in its journal or else in the index.
    for layer, folder in data_folders.items():
        for journal in _matches(folder, f"{JOURNAL_PREFIX}*"):
            with suppress(FileNotFoundError), open(journal, errors="replace") as file:
                files -= {(layer, line.strip()) for line in file}
    for (_, layer), partition in store.read(Selection()).partitions.items() if files else ():
        files -= {(layer, path) for path in [*partition.entries, *partition.retired]}
        files -= {(lease.layer, lease.path) for lease in partition.leases.values()}
    return next(filter(_is_written_by_us, (places.at(*file) for file in sorted(files))), None)


def check_only_index(places: Places, store: TableStore) -> None:
    """An index that was imported into another must not change the files that they share."""
    if path := _unlisted_file(places, store):
        raise ArgumentError(
            f"this index does not list {printable(path)}, so another may have taken its place; "
            f"open the catalog with the {option('index')} that is in use. If this is it, move that "
            "file away"
        )


def _table_below(setup: Setup, names: str) -> str | None:
    """A table in a folder below the root that is not one of the layers."""
    found = _matches(setup.home, f"*/{names}/data/date=*") if setup.home else ()
    folders = (os.path.normpath(f"{path}/../../../..") for path in found)
    return next((folder for folder in folders if folder not in setup.folders.values()), None)


def check_root(setup: Setup, names: str = "*/*") -> None:
    """Call where no layer has these tables."""
    if folder := _table_below(setup, names):
        raise ArgumentError(
            f"the tables of {printable(setup.home)} seem to lie in {printable(folder)}, which is "
            f"not one of its layers; open it with the {option('layers')} that it was written with. "
            "To begin another catalog here, give its layers to configure"
        )


def check_table(setup: Setup, places: Places, store: TableStore) -> None:
    """Refuses layers or an index that would miss the table's rows. It reads very little."""
    folders = places.folders.values()
    if not folders:
        return
    name = f"{places.database}.{places.table}"
    if setup.redis:
        if store.read(ONLY_STATE).state or store.read(ONLY_KEYS).has_files:
            return
        is_indexed_elsewhere = any(os.path.exists(f"{each}/{INDEX_FOLDER}") for each in folders)
    else:
        if any(map(os.path.exists, Home.of(places)[1:])):
            return
        if any(os.path.exists(f"{folder}/{ELSEWHERE}") for folder in folders):
            raise ArgumentError(
                f"the table {name!r} has its index in a layer that is not among {setup.layers}; "
                f"open the catalog with the {option('layers')} that it was written with"
            )
        if any(any(_matches(folder, f"data/date=*/hour=*/{DOCUMENT}")) for folder in folders):
            return
        is_indexed_elsewhere = False
    if is_indexed_elsewhere or _unlisted_file(places, store):
        raise ArgumentError(
            f"the table {name!r} in {printable(setup.home)} has files that the index in "
            f"{setup.store.label if setup.redis else 'JSON'} does not list; open the catalog with "
            f"the {option('index')} that it was written with"
        )
    if not any(map(os.path.isdir, folders)):
        check_root(setup, glob.escape(f"{places.database}/{places.table}"))


def _check_layers(places: Places, store: TableStore, view: View) -> None:
    """Each layer to which rows were written must be named, with a folder that has them."""
    for layer in {layer for (_, layer), has_files in view.has_files.items() if has_files}:
        if os.path.isdir(places.data_folder(layer)) or "schema" not in view.state:
            continue
        if not all(e.source for e in store.read(Selection()).entries() if e.layer == layer):
            raise ArgumentError(
                f"the table's files in the layer {layer!r} are not in "
                f"{printable(places.data_folder(layer))}; check the root and {option('layers')}"
            )


def check_catalog(setup: Setup) -> bool:
    """Checks options before they are first stored. Gives whether any table is older than they."""
    has_tables = _table_below(setup, "*/*") is not None
    for names in {*setup.store.tables(), *setup.layers.tables()}:
        places, store = Places(setup.layers, *names), setup.store.table(*names)
        check_table(setup, places, store)
        view = store.read(ONLY_KEYS)
        if places.folders:
            _check_layers(places, store, view)
        has_tables |= bool(view.state or view.has_files)
    return has_tables
