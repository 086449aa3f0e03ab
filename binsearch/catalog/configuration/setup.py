"""Finds the catalog that an opener's options name, and refuses options that contradict it."""

__lazy_modules__ = ["binsearch.catalog.backends.redis_catalog"]

import os
from collections.abc import Mapping
from typing import NamedTuple

from ..._runtime.messages import option, printable
from ..._storage.urls import is_remote
from ...errors import ArgumentError
from ..backends.json_catalog import JsonStore
from ..backends.redis_catalog import RedisStore
from ..model import settings
from ..model.layers import BARE_LAYER, NO_LAYERS, SETTINGS_FILE, Layers, Places, Stores
from ..model.settings import DEFAULT_GRACE, DEFAULT_LEVELS, Levels, Settings, new_id

type Store = JsonStore | RedisStore


class Options(NamedTuple):
    """What the opener gave, with times in nanoseconds. None is what it omitted."""

    root: str | None
    url: str | None
    layers: Layers | None
    merge_levels: Levels | None
    grace: int | None
    lease: int
    durable: bool
    stores: Stores

    @property
    def places(self) -> list[str]:
        layers = (self.layers or NO_LAYERS).roots.values()
        return [*([self.root] if self.root else []), *layers]

    @property
    def folders(self) -> list[str]:
        """Those of the places that are local."""
        return [place for place in self.places if not is_remote(place)]


class Location(NamedTuple):
    home: str  # empty where the catalog's folders are not at hand
    layers: Layers
    stored: Settings | None
    is_new: bool  # the layers or the index are the opener's own, and are not stored yet


def _contradiction(options: Options, home: str, layers: Layers) -> str | None:
    if options.layers and options.layers != layers:
        return (
            f"the catalog in {printable(home or 'Redis')} has the layers {layers}, but "
            f"{option('layers')} gives {options.layers}; omit {option('layers')}, or change them "
            "with configure"
        )
    if options.root and options.root not in (home, *layers.roots.values()):
        root = home or layers.roots[layers.first]
        return f"the root of this catalog is {printable(root)}, not {printable(options.root)}"
    return None


def locate(options: Options, found: tuple[str, Settings] | None) -> Location:
    """Settings that nobody has confirmed may be the mistaken ones, so they give way."""
    home, stored = found or ("", None)
    if stored:
        layers = settings.layers_now(home, stored, options.layers)
        problem = _contradiction(options, home, layers)
        if not problem:
            return Location(home, layers, stored, is_new=False)
        if stored.is_confirmed:
            raise ArgumentError(problem)
    for folder in options.folders:
        settings.check_outside_tables(folder)
    with_kv = (folder for folder in options.folders if os.path.exists(f"{folder}/kv.json"))
    root = options.root if options.root in options.folders else None
    home = root or home or next(with_kv, None) or next(iter(options.folders), "")
    bare = Layers.of([(BARE_LAYER, options.root or home)]) if options.root or home else NO_LAYERS
    return Location(home, options.layers or bare, stored, is_new=True)


def check_present(location: Location) -> None:
    """Remote layers are checked only before they are changed, by `check_owned`."""
    home, layers, stored, is_new = location
    for name, folder in layers.roots.items():
        if (
            not is_remote(folder)
            and stored
            and not is_new
            and not settings.is_layer(folder, home, stored)
        ):
            if (found := settings.read(folder)) and found.id == stored.id:
                raise ArgumentError(
                    f"the catalog in {printable(home)} is a copy, but its layer {name!r} leads to "
                    f"the original's {printable(folder)}; copy that folder, not a symlink to it"
                )
            raise ArgumentError(
                f"the layer {name!r} of the catalog in {printable(home)} is not in "
                f"{printable(folder)}: that folder has no {SETTINGS_FILE}, or one of another "
                f"catalog. Put the layer there, or give its new folder in {option('layers')}"
            )


def _by_index(options: Options, redis: RedisStore, stored: Settings) -> Location:
    """Where no folder of the opener's has settings, but its index has."""
    if not options.folders:
        # At another address, this may be a copy of the index that those folders use.
        found = settings.read(stored.home) if stored.home else None
        if isinstance(found, Settings) and (found.id, stored.address) == (stored.id, redis.address):
            return locate(options, (stored.home, found))
        if stored.layers.roots and not stored.home:
            if options.places or stored.address == redis.address:
                return locate(options, ("", stored))
        elif options.places and not stored.home:
            return locate(options, None)._replace(stored=stored)
        elif options.places:
            raise ArgumentError(
                f"the index in {redis.label} is of the catalog whose root is "
                f"{printable(stored.home)}; open that root"
            )
        return Location("", Layers({}, stored.layers.ttls), stored, is_new=False)
    is_named = {stored.home, *stored.layers.roots.values()}.intersection(options.folders)
    if is_named and settings.was_begun(stored.home):
        found = settings.read(stored.home)
        if found is None or found == stored:
            return locate(options, (stored.home, stored))
    if stored.layers.roots and stored.is_confirmed:
        root = stored.home or stored.layers.urls[0]
        raise ArgumentError(
            f"the index in {redis.label} is of the catalog whose root is "
            f"{printable(root)}, and {printable(options.folders[0])} has no "
            f"{SETTINGS_FILE} of it; check the root, or give another catalog its own ?prefix="
        )
    return locate(options, None)._replace(stored=stored)


def _check_not_copied(home: str, redis: RedisStore, in_redis: Settings) -> None:
    """Two mounts of one folder may share an index, but two copies may not."""
    if not home or in_redis.home in ("", home) or in_redis.address != redis.address:
        return
    original = settings.read(in_redis.home)
    is_in_use = isinstance(original, Settings) and original.index_id == in_redis.index_id
    if is_in_use and not os.path.samefile(in_redis.home, home):
        raise ArgumentError(
            f"the root {printable(home)} is a copy of {printable(in_redis.home)}, whose files the "
            f"index in {redis.label} lists; import that index into the copy"
        )


def with_index(
    options: Options, location: Location, redis: RedisStore, in_redis: Settings | None
) -> Location:
    """Checks that Redis and the folders hold one catalog, at whichever address Redis is."""
    if in_redis and not location.stored:
        location = _by_index(options, redis, in_redis)
    stored = location.stored
    if not stored:
        return location
    if in_redis and in_redis.index_id == stored.index_id:
        if not location.is_new:
            _check_not_copied(location.home, redis, in_redis)
        return location
    is_taken = in_redis and in_redis.layers.roots and in_redis.is_confirmed
    if options.url and not stored.is_confirmed and not is_taken:
        return location._replace(is_new=True)
    if not in_redis and redis.address == stored.address:
        raise ArgumentError(
            f"{redis.label} has lost the keys of the catalog in {printable(location.home)}; "
            "restore the server's data from a backup"
        )
    raise ArgumentError(
        f"{redis.label} does not hold the index of the catalog in {printable(location.home)}, "
        f"which was stored in {printable(stored.address or 'JSON')}; check {option('index')}. To "
        "change the index, import the catalog"
    )


class Setup:
    """The settings that hold for one opener at one moment, and the index that they name."""

    def __init__(
        self,
        options: Options,
        location: Location,
        redis: RedisStore | None,
        in_redis: Settings | None,
        texts: Mapping[str, bytes | None],
    ) -> None:
        self.location = home, layers, stored, is_new = location
        self.home, self.layers, self.stored, self.is_new = location
        self.redis, self.address = redis, redis.address if redis else None
        self.in_redis = in_redis  # the copy of the settings that Redis had
        self.texts = texts  # of the settings files that this was made from, by folder
        self.is_confirmed = bool(stored and stored.is_confirmed and not is_new)
        self.folders = (
            {"": home, **layers.roots} if home else dict(layers.roots)
        )  # the home has no name
        levels = stored.merge_levels if stored else DEFAULT_LEVELS
        grace = stored.grace if stored else DEFAULT_GRACE
        self.merge_levels = levels if options.merge_levels is None else options.merge_levels
        self.grace = grace if options.grace is None else options.grace
        self.lease, self.durable, self.stores = options.lease, options.durable, options.stores
        self.store: Store = redis or JsonStore(home, layers, self.durable, self.grace)

    def places(self, database: str, table: str) -> Places:
        return Places(self.layers, database, table, self.stores)

    def is_outdated(self) -> bool:
        """With no folder to look in, this goes by what Redis sent with the last read."""
        if self.redis and not self.texts:
            return self.redis.settings != self.in_redis
        return settings.have_changed(self.texts)

    def as_settings(self, is_confirmed: bool) -> Settings:
        stored = self.stored
        is_same_index = stored and self.in_redis and self.in_redis.index_id == stored.index_id
        return Settings(
            stored.id if stored else new_id(),
            self.home,
            self.layers,
            self.address,
            stored.index_id if stored and is_same_index else new_id(),
            self.merge_levels,
            self.grace,
            is_confirmed,
            {**self.folders, **(stored.first_folders if stored else {})},
        )
