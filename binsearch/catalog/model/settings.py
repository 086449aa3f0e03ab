"""A catalog's stored settings, and the files by which its folders find them.

The catalog's home is the folder that has the settings. Each other layer has a link to it. Both
say where they lay when written, so that folders which moved together still find each other.
Where every layer is remote there is no home, and the links name the index, which has the settings.
"""

__lazy_modules__ = ["binsearch._storage.stores"]

import json
import os
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

from ..._runtime.messages import printable
from ..._runtime.system import READ_FLAGS
from ..._storage.atomic import replacing
from ..._storage.stores import Object
from ..._storage.urls import Url, is_remote, joined
from ...errors import ArgumentError, FormatError
from .layers import SETTINGS_FILE, Layers, records_of
from .records import MergeLevel
from .store import FORMAT_VERSION
from .times import SECOND, is_whole, span

READ_BYTES = 1 << 14
MIB = 1 << 20
DEFAULT_LEVELS = [
    (seconds * SECOND, size * MIB)
    for seconds, size in [(10, 100), (100, 400), (1000, 4000), (4200, 4000)]
]
DEFAULT_GRACE = 3600 * SECOND

Levels = Sequence[tuple[int, int]]


class Settings(NamedTuple):
    """Times are in nanoseconds, and folders are absolute."""

    id: str
    home: str  # empty while the catalog is an index alone, or has only remote layers
    layers: Layers
    address: str | None  # of the index: a Redis URL with no user or password, or None for JSON
    index_id: str  # new with each import, which tells this index from the one that it replaced
    merge_levels: Levels
    grace: int
    is_confirmed: bool  # False where they are only what one opener of existing tables gave
    first_folders: Mapping[str, str]  # where the catalog lay when it gained its settings

    @property
    def owner(self) -> str:
        """What the links of its layers name."""
        return self.home or f"the index {self.index_id}"


class Link(NamedTuple):
    id: str
    home: str
    folder: str  # its own


def encode(contents: Settings | Link) -> bytes:
    fields = {"version": FORMAT_VERSION, **contents._asdict()}
    if layers := fields.get("layers"):
        fields["layers"] = [[name, layers.roots[name], ttl] for name, ttl in layers.ttls.items()]
    return json.dumps(fields).encode() + b"\n"


@lru_cache
def decode(text: bytes, label: str) -> Settings | Link:
    try:
        fields = json.loads(text)
        if (version := fields.pop("version")) > FORMAT_VERSION:
            raise FormatError(f"{printable(label)} has format {version}; upgrade binsearch")
        if "folder" in fields:
            return Link(**{name: os.fspath(value) for name, value in fields.items()})
        layers = Layers(
            {name: os.fspath(folder) for name, folder, _ in fields["layers"]},
            OrderedDict((name, int(ttl)) for name, _, ttl in fields["layers"]),
        )
        levels = [(int(delay), int(size)) for delay, size in fields["merge_levels"]]
        checked = {"layers": layers, "merge_levels": levels, "grace": int(fields["grace"])}
        return Settings(**fields | checked | {"home": os.fspath(fields["home"])})
    except FormatError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise FormatError(f"{printable(label)} is damaged: {error!r}; repair it") from None


def new_id() -> str:
    return os.urandom(8).hex()


def levels_of(merge_levels: Iterable[Any]) -> Levels:
    given = records_of(MergeLevel, merge_levels, "merge_levels")
    if not all(is_whole(each.max_bytes) and each.max_bytes > 0 for each in given):
        raise ArgumentError("a merge level's max_bytes must be a whole number from 1 up")
    return [(span(each.delay, "a level's delay"), int(each.max_bytes)) for each in given]


def path_in(folder: str) -> str:
    return joined(folder, SETTINGS_FILE)


def text_in(folder: str) -> bytes | None:
    """Every call of a catalog comes here, so it makes as few system calls as it can."""
    try:
        if isinstance(path := path_in(folder), Url):
            return bytes(Object(path).get()[2])
        descriptor = os.open(path, READ_FLAGS)
    except FileNotFoundError, NotADirectoryError:
        return None
    try:
        text = os.read(descriptor, READ_BYTES)
        while len(text) % READ_BYTES == 0 and (more := os.read(descriptor, READ_BYTES)):
            text += more
        return text
    finally:
        os.close(descriptor)


def have_changed(texts: Mapping[str, bytes | None]) -> bool:
    return any(text_in(folder) != text for folder, text in texts.items())


def read(folder: str) -> Settings | Link | None:
    text = text_in(folder)
    return None if text is None else decode(text, path_in(folder))


def write(folder: str, contents: Settings | Link, durable: bool) -> None:
    if text_in(folder) != encode(contents):
        with replacing(path_in(folder), durable=durable) as file:
            file.write(encode(contents))


def was_begun(home: str) -> bool:
    """Whether a writer came to store settings here. It stores the links and Redis's copy first."""
    return os.path.exists(f"{path_in(home)}.lock")


def _places_of(path: str, old_base: str, base: str) -> list[str]:
    """Where a folder is if it moved along with another, and where it is if it stayed."""
    if old_base != base and not any(map(is_remote, (path, base))):
        with suppress(ValueError):  # on Windows, no relative path leads to another drive
            return [os.path.realpath(os.path.join(base, os.path.relpath(path, old_base))), path]
    return [path]


def _follow(link: Link, folder: str) -> tuple[str, Settings] | None:
    for home in _places_of(link.home, link.folder, folder):
        if isinstance(found := read(home), Settings) and found.id == link.id:
            return home, found
    return None


def find(folders: Iterable[str]) -> tuple[str, Settings] | None:
    """The home and the settings of the catalog that any of these folders belongs to."""
    links = {}
    for folder in folders:
        found = read(folder)
        if isinstance(found, Settings):
            return folder, found
        if found:
            links[folder] = found
    for folder, link in links.items():
        if followed := _follow(link, folder):
            return followed
        if not was_begun(link.home):
            raise ArgumentError(
                f"{printable(folder)} is one layer of the catalog in {printable(link.home)}, "
                "which is not there; open the catalog where it now lies"
            )
    return None


def is_layer(folder: str, home: str, settings: Settings, link: object = None) -> bool:
    """Whether the folder is of this catalog, and not of one that it was copied from."""
    if folder == home:
        return True
    link = link or read(folder)
    if not isinstance(link, Link) or link.id != settings.id:
        return False
    if not home:
        return link.home == settings.owner
    followed = _follow(link, folder)
    return not followed or followed[0] == home


def layers_now(home: str, settings: Settings, given: Layers | None) -> Layers:
    """The stored layers, where they lie now. `given` says where one went that moved alone."""
    roots = {}
    for name, folder in settings.layers.roots.items():
        if is_remote(folder):  # only `configure` moves it
            roots[name] = folder
            continue
        places = _places_of(folder, settings.home, home)
        places += [given.roots[name]] if given and name in given.roots else []
        roots[name] = next((each for each in places if is_layer(each, home, settings)), places[0])
    return Layers(roots, settings.layers.ttls)


def check_outside_tables(folder: str) -> None:
    """Refuses a new root or layer among the folders of a catalog's databases."""
    for inner in PurePath(folder), *PurePath(folder).parents[:-1]:
        if found := find([layer := str(inner.parent)]):
            layers = layers_now(*found, None)
            if layer in layers.roots.values() and inner.name in dict(layers.tables()):
                raise ArgumentError(
                    f"{printable(folder)} is within the database {inner.name!r} of the catalog in "
                    f"{printable(found[0])}; open that root, or choose a folder outside its tables"
                )
