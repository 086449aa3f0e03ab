"""Changing the stored settings, so that no file is left behind."""

import os
from contextlib import ExitStack

from ..._runtime.messages import option, printable
from ..._storage.atomic import make_folders
from ...errors import ArgumentError
from ..backends.json_catalog import JsonStore
from ..backends.sqlite import locked
from ..backends.tree import Home
from ..model import settings
from ..model.layers import Layers, Places
from ..model.settings import Link, Settings
from ..model.store import Selection
from .setup import Setup


def check_new_layers(setup: Setup, new: Layers) -> None:
    """Refuses layers that would lose files. A layer's folder may have been moved already."""

    def is_ours(folder: str) -> bool:
        return not setup.stored or settings.is_layer(folder, setup.home, setup.stored)

    old = setup.layers.roots
    moved = {name: to for name, to in new.roots.items() if to not in old.values() and is_ours(to)}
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
            home = Home.of(Places(layers, *names))
            if os.path.exists(home.index_path):
                used.add(home.layer)
            is_renamed = home.layer not in new.roots and roots[home.layer] in new.roots.values()
            if is_renamed and not leases:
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


def _check_unowned(folder: str, setup: Setup, new: Settings) -> None:
    if not settings.is_layer(folder, new.home, new):
        owner = settings.find([folder])
        if owner and owner[1].is_confirmed and owner[0] != setup.home:
            raise ArgumentError(
                f"{printable(folder)} is a layer of the catalog in {printable(owner[0])}"
            )


def store_settings(setup: Setup, new: Settings) -> bool:
    """Gives False if another process changed them first. The home's file is the commit."""
    folders = {new.home, *new.layers.roots.values()} - {""}
    with ExitStack() as locks:
        for folder in folders - {*setup.folders.values()}:
            settings.check_outside_tables(folder)
        for folder in sorted(folders):
            make_folders(folder, setup.durable)
            locks.enter_context(locked(settings.path_in(folder)))
        if settings.have_changed(setup.texts):
            return False
        for folder in folders:
            _check_unowned(folder, setup, new)
        for folder in folders - {new.home}:
            settings.write(folder, Link(new.id, new.home, folder), setup.durable)
        if setup.redis and not setup.redis.swap_settings(setup.in_redis, new):
            return False
        if new.home:
            settings.write(new.home, new, setup.durable)
        former = {*setup.texts, *setup.layers.roots.values()}
        former.update(setup.stored.layers.roots.values() if setup.stored else ())
        for folder in former - folders:
            is_former_home = folder in setup.texts and isinstance(settings.read(folder), Settings)
            if is_former_home or settings.is_layer(folder, new.home, new):
                os.unlink(settings.path_in(folder))
    return True
