"""Refuses settings under which a table's files would be missed or lost.

For tables from before their catalog had settings, what they show on disk is all that can tell
whether an opener's options are the right ones.
"""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress

from ..._runtime.messages import option, printable
from ..._storage.table_folders import CATALOG_FILE
from ..._storage.urls import is_remote
from ...errors import ArgumentError
from ..backends.json_catalog import JsonStore
from ..backends.tree import ELSEWHERE, Home
from ..model import settings
from ..model.layers import INDEX_FOLDER, SETTINGS_FILE, Layers, Places
from ..model.names import DOCUMENT, JOURNAL_PREFIX
from ..model.settings import Link, Settings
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


def taken(url: str, link: Link | Settings) -> ArgumentError:
    return ArgumentError(
        f"{printable(url)} is a layer of the catalog in {printable(link.home)}, so this one may "
        f"not change it. Give this catalog a prefix of its own; or, if the other is gone, delete "
        f"{SETTINGS_FILE} there"
    )


def may_take(url: str, link: Link | Settings, setup: Setup, new: Settings) -> bool:
    """Whether the link is this catalog's, or is what a killed first write left here."""
    if link.id != new.id:
        return setup.stored is None and link.home == new.home
    return not setup.home or settings.is_layer(url, setup.home, new)


def check_owned(setup: Setup) -> None:
    """Call before remote files are written or deleted. A copy of the catalog, or an index that was
    imported elsewhere, still names the original's layers. A link that is missing is made."""
    for url in map(setup.stores.reach, setup.layers.urls):
        if stored := setup.stored:
            if not (link := settings.read(url)):
                settings.write(url, Link(stored.id, setup.home or stored.owner, url), True)
            elif not settings.is_layer(url, setup.home, stored, link):
                raise taken(url, link)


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
    places = Places(setup.layers.on_disk(setup.home), places.database, places.table)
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
        folder = places.data_folder(layer)
        if is_remote(folder) or os.path.isdir(folder) or "schema" not in view.state:
            continue
        if not all(e.source for e in store.read(Selection()).entries() if e.layer == layer):
            raise ArgumentError(
                f"the table's files in the layer {layer!r} are not in "
                f"{printable(places.data_folder(layer))}; check the root and {option('layers')}"
            )


def check_catalog(setup: Setup) -> bool:
    """Checks options before they are first stored. Gives whether any table is older than they."""
    has_tables = _table_below(setup, "*/*") is not None
    for names in {*setup.store.tables(), *setup.layers.on_disk(setup.home).tables()}:
        places, store = Places(setup.layers, *names), setup.store.table(*names)
        check_table(setup, places, store)
        view = store.read(ONLY_KEYS)
        if places.folders:
            _check_layers(places, store, view)
        has_tables |= bool(view.state or view.has_files)
    return has_tables


def check_new_layers(setup: Setup, new: Layers) -> None:
    """Refuses layers that would lose files. A layer's folder may have been moved already."""

    def is_ours(folder: str) -> bool:
        reached = setup.stores.reach(folder)
        return not setup.stored or settings.is_layer(reached, setup.home, setup.stored)

    old = setup.layers.roots
    moved = {name: to for name, to in new.roots.items() if to not in old.values() and is_ours(to)}
    moved = {name: to for name, to in moved.items() if is_remote(to) == is_remote(old.get(name))}
    roots = {name: was if is_ours(was) else moved.get(name, was) for name, was in old.items()}
    kept = {name for name, to in roots.items() if new.roots.get(name) == to and is_ours(to)}
    if roots and kept == roots.keys():
        return
    layers = Layers(roots, setup.layers.ttls)
    store = setup.redis or JsonStore(setup.home, layers, setup.durable, setup.grace)
    for names in set(store.tables()):
        partitions = store.table(*names).read(Selection()).partitions.values()
        leases = [lease for each in partitions for lease in each.leases.values()]
        used = {each.key[1] for each in partitions if each.entries or each.retired or each.leases}
        used |= {lease.layer for lease in leases if lease.layer}
        if not setup.redis:
            home = Home.of(Places(layers.on_disk(setup.home), *names))
            if os.path.exists(home.index_path):
                used.add(home.layer)
            is_renamed = home.layer not in new.roots and roots[home.layer] in new.roots.values()
            if is_renamed and not leases and not is_remote(roots[home.layer]):
                used.discard(home.layer)  # its name is not stored, so it may change
        for layer in used - kept:
            if layer in roots or (new.roots and layer not in new.roots):
                raise ArgumentError(
                    f"the layer {layer!r} has files or the index of {'.'.join(names)!r}, so it "
                    f"must keep its name and be in {printable(roots.get(layer, 'layers='))}. To "
                    "empty it, give it a short TTL and maintain; to move it, move its folder first"
                )


def check_no_new_expiry(old: Layers, new: Layers) -> None:
    """A forgotten layer must not turn the moves into it into deletions."""
    last, omitted = [*new.ttls][-1], [name for name in old.ttls if name not in new.ttls]
    had_next = any(name == last or old.roots[name] == new.roots[last] for name in [*old.roots][:-1])
    if omitted and had_next and new.ttls[last]:
        raise ArgumentError(
            f"{option('layers')} omits {omitted}, so the files of {last!r} would be deleted after "
            f"its TTL, and no longer moved. Give every layer; or to have them deleted, configure "
            f"{last!r} as the last layer with no TTL, and then again with one"
        )
