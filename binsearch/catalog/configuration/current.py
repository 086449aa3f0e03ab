"""One opener's hold on a catalog's settings: following them, and storing them."""

__lazy_modules__ = ["binsearch.catalog.backends.redis_catalog"]

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import NoReturn

from ..._runtime.messages import printable
from ..._storage.atomic import make_folders
from ..._storage.bulk import delete
from ..._storage.urls import Url
from ...errors import ArgumentError, KeyTypeError
from ..backends.redis_catalog import RedisStore
from ..backends.sqlite import locked
from ..model import settings
from ..model.layers import Layers, Places
from ..model.settings import Levels, Link, Settings
from . import guards
from .setup import Location, Options, Setup, check_present, locate, with_index


def _check_unowned(folder: str, setup: Setup, new: Settings) -> None:
    if isinstance(folder, Url):
        if (link := settings.read(folder)) and not guards.may_take(folder, link, setup, new):
            raise guards.taken(folder, link)
    elif not settings.is_layer(folder, new.home, new):
        owner = settings.find([folder])
        if owner and owner[1].is_confirmed and owner[0] != setup.home:
            raise ArgumentError(
                f"{printable(folder)} is a layer of the catalog in {printable(owner[0])}"
            )


def store_settings(setup: Setup, new: Settings) -> bool:
    """Gives False if another process changed them first.

    The home's file is the commit. With no home it is Redis's copy, which the links then follow.
    """
    folders = set(map(setup.stores.reach, {new.home, *new.layers.roots.values()} - {""}))
    local = sorted(folder for folder in folders if not isinstance(folder, Url))

    def write_links() -> None:
        for folder in folders - {new.home}:
            settings.write(folder, Link(new.id, new.owner, folder), setup.durable)

    with ExitStack() as locks:
        for folder in {*local} - {*setup.folders.values()}:
            settings.check_outside_tables(folder)
        for folder in local:
            make_folders(folder, setup.durable)
            locks.enter_context(locked(settings.path_in(folder)))
        if settings.have_changed(setup.texts):
            return False
        for folder in folders:
            _check_unowned(folder, setup, new)
        if new.home:
            write_links()
        if setup.redis and not setup.redis.swap_settings(setup.in_redis, new):
            return False
        if new.home:
            settings.write(new.home, new, setup.durable)
        else:
            write_links()
        former = {*setup.texts, *setup.layers.roots.values()}
        former.update(setup.stored.layers.roots.values() if setup.stored else ())
        for folder in map(setup.stores.reach, former - folders):
            is_former_home = folder in setup.texts and isinstance(settings.read(folder), Settings)
            if is_former_home or settings.is_layer(folder, new.home, new):
                delete([settings.path_in(folder)])
    return True


def _first_settings(setup: Setup) -> Settings:
    has_tables = guards.check_catalog(setup)
    return setup.as_settings(is_confirmed=not has_tables)


class Configuration:
    """`pinned` is for the target of an import, whose index does not list its folders' files yet.
    That setup is neither followed, checked nor stored."""

    def __init__(self, options: Options, pinned: Setup | None = None) -> None:
        self.options, self.pinned = options, pinned
        self._servers: dict[str, RedisStore] = {}
        self._setup = pinned
        self.lock = threading.RLock()  # for closing, and for what must not follow it
        self.is_closed = self._has_saved = self._has_found = False
        if options.url is not None:
            self.redis(options.url)  # a malformed URL is refused at once

    def redis(self, url: str) -> RedisStore:
        if url not in self._servers:
            self._servers.setdefault(url, RedisStore(url, self.options.durable))
        return self._servers[url]

    def check_open(self) -> None:
        if self.is_closed:
            raise ArgumentError(f"the catalog in {self.label} is closed; open it again")

    def table_names(self) -> list[tuple[str, str]]:
        self.check_open()
        setup = self.current()
        names = sorted(set(setup.store.tables()))
        if not names and not setup.is_confirmed:
            guards.check_root(setup)
        return names

    def __reduce__(self) -> NoReturn:
        raise KeyTypeError(
            "a catalog and its tables cannot be pickled, as they hold locks and connections; pass "
            "the root or the index, and call binsearch.catalog.open in the other process"
        )

    def close(self) -> None:
        for store in self._servers.values():
            store.server.close()

    @property
    def label(self) -> str:
        if setup := self._setup:
            return setup.store.label
        url = self.options.url
        return self.redis(url).label if url else printable(self.options.folders[0])

    def _resolve(self) -> Setup:
        # Noted first, as another thread may store the first settings meanwhile.
        options, had_settings = self.options, self._has_found or self._has_saved
        texts = {folder: settings.text_in(folder) for folder in options.folders}
        if found := settings.find(options.folders):
            texts.setdefault(found[0], settings.text_in(found[0]))
        location, in_redis = locate(options, found), None
        url = options.url or (location.stored.address if location.stored else None)
        redis = self.redis(url) if url else None
        if redis:
            in_redis = redis.read_settings()
            try:
                location = with_index(options, location, redis, in_redis)
            except ArgumentError:
                if not settings.have_changed(texts):
                    raise
                return self._resolve()
        if location.stored:
            self._has_found = True
        elif had_settings:
            raise ArgumentError(
                f"the catalog in {self.label} was moved or deleted while it was open; open it "
                "again where it now lies"
            )
        if location.home and not location.is_new:
            text = settings.text_in(location.home)
            if text and settings.decode(text, settings.path_in(location.home)) != location.stored:
                return self._resolve()  # they changed meanwhile
            texts = {location.home: text}
        return Setup(options, location, redis, in_redis, texts)

    def current(self) -> Setup:
        """Notices what any process has changed, at the cost of reading one small file."""
        setup = self._setup
        if setup is None or (not self.pinned and setup.is_outdated()):
            setup = self._resolve()
            check_present(setup.location)
            self._setup = setup
        return setup

    def is_saved(self, setup: Setup) -> bool:
        """A move is stored only once, as another machine may mount the folders elsewhere."""
        if self.pinned or setup.is_new or not setup.stored or None in setup.texts.values():
            return bool(self.pinned)
        if self._has_saved or not setup.home:
            return True
        return (setup.home, setup.layers) == (setup.stored.home, setup.stored.layers)

    def _update[New: Settings | None](self, change: Callable[[Setup], New]) -> New:
        while True:
            setup = self._resolve()
            try:
                new = change(setup)
            except ArgumentError:
                if setup.is_outdated():  # its checks may have met another writer's first commit
                    continue
                raise
            if new is None or store_settings(setup, new):
                self._setup, self._has_saved = None, True
                return new

    def save(self) -> None:
        """Call before anything is stored."""

        def unchanged(setup: Setup) -> Settings | None:
            if self.is_saved(setup):
                return None
            if setup.is_new or not setup.stored:
                return _first_settings(setup)
            check_present(setup.location)
            return setup.stored._replace(home=setup.home, layers=setup.layers)

        if not self.is_saved(self.current()):
            self._update(unchanged)

    def configure(self, layers: Layers | None, levels: Levels | None, grace: int | None) -> None:
        def changed(setup: Setup) -> Settings:
            stored, new_layers = setup.stored, layers or setup.layers
            if stored and stored.layers.roots and not setup.layers.roots:
                raise ArgumentError("configure needs the catalog's root; open it with that")
            home = setup.home or next(iter(new_layers.on_disk("").roots.values()), "")
            location = Location(home, new_layers, stored, is_new=True)
            proposed = Setup(self.options, location, setup.redis, setup.in_redis, {})
            if setup.is_new or not stored:
                stored = _first_settings(proposed)
            elif layers:
                guards.check_new_layers(setup, layers)
            else:
                check_present(setup.location)
            if layers and setup.stored:
                guards.check_no_new_expiry(setup.stored.layers, layers)
            if layers and not stored.is_confirmed:
                for names in set(layers.tables()):
                    guards.check_only_index(Places(layers, *names), proposed.store.table(*names))
            return stored._replace(
                home=home,
                layers=new_layers,
                address=setup.address,
                merge_levels=stored.merge_levels if levels is None else levels,
                grace=stored.grace if grace is None else grace,
                is_confirmed=stored.is_confirmed or bool(layers),
            )

        home, options = self._update(changed).home, self.options
        self.options = options._replace(
            root=home or (None if layers else options.root),
            layers=(None if home else layers) if layers else options.layers,
            merge_levels=options.merge_levels if levels is None else None,
            grace=options.grace if grace is None else None,
        )
        self._setup = None
