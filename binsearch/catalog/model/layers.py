"""Where a table's files lie."""

import os
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from ..._runtime.messages import is_url, option, printable
from ..._storage.blob import Path
from ..._storage.urls import StorageOptions, Url, is_remote, joined
from ...errors import ArgumentError
from .names import DOCUMENT, check_name
from .records import Entry, Layer, MergeLevel
from .times import SECOND, span

BARE_LAYER = "default"
INDEX_FOLDER = "_catalog"
STATE_FOLDER = "_table"
STAND_IN_FOLDER = "_remote"
SETTINGS_FILE = "_catalog.json"


def records_of[Record: (Layer, MergeLevel)](
    kind: type[Record], given: Any, name: str
) -> list[Record]:
    with suppress(TypeError):
        rows = list(given)
        if not any(isinstance(row, (str, bytes, Mapping)) for row in rows):
            return [kind(*row) for row in rows]
    raise ArgumentError(
        f"{option(name)} takes a list of {kind.__name__}({', '.join(kind._fields)})"
    )


class Stores:
    """An opener's options for each bucket. They are never stored."""

    def __init__(self, default: Mapping[str, Any] | None = None) -> None:
        self.default = StorageOptions(default)
        self.by_root: dict[str, StorageOptions] = {}

    def reach(self, path: str) -> str:
        """A stored path as it is, and a stored URL as a Url with its options."""
        if not is_remote(path):
            return path
        return Url(path, self.by_root.get("/".join(path.split("/", 3)[:3]), self.default))


def _prefix(text: str) -> Url:
    if not is_remote(text) or (url := Url(text.rstrip("/"))).is_web:
        raise ArgumentError(  # the rest may hold a password
            "a root or a layer is a folder, or an s3://, gs:// or az:// URL, and not a "
            f"{printable(text.partition(':')[0])}:// one; a Redis URL goes in {option('index')}"
        )
    return url


def folder_or_prefix(path: Path) -> str:
    if not isinstance(path, (str, bytes, os.PathLike)):
        raise ArgumentError(f"a root or a layer's folder is a path, not {type(path).__name__}")
    text = os.fsdecode(path).removeprefix("file://")
    if is_url(text):
        return _prefix(text)
    if re.match(r"(s3|gs|az):[/\\]", text):
        raise ArgumentError("a URL must be text with :// in it, which pathlib.Path does not keep")
    if not text:
        raise ArgumentError("a root cannot be empty text; use '.' for the current folder")
    folder = os.path.realpath(os.path.expanduser(text))
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise ArgumentError(f"{printable(folder)} is a file; a catalog's root is a folder")
    return folder


def listing(folder: str) -> list[str]:
    """Of a local folder."""
    try:
        return os.listdir(folder)
    except FileNotFoundError, NotADirectoryError:
        return []


def _is_table(folder: str) -> bool:
    names = listing(folder)
    is_data = os.path.basename(folder) == "data" and not {INDEX_FOLDER, "data"} & {*names}
    return not is_data and any(
        name in ("data", INDEX_FOLDER, STATE_FOLDER) or name[:5] == "date=" for name in names
    )


def is_within(path: str, folder: str) -> bool:
    return path.startswith(
        f"{folder.rstrip('/')}/" if is_remote(folder) else os.path.join(folder, "")
    )


class Layers(NamedTuple):
    """In order, with TTLs in nanoseconds. There are no roots where the folders are not at hand."""

    roots: Mapping[str, str]
    ttls: OrderedDict[str, int]  # which, unlike a dict, differs from one in another order

    @property
    def first(self) -> str:
        return next(iter(self.ttls), BARE_LAYER)

    @classmethod
    def of(cls, layers: Iterable[Any]) -> Layers:
        listed = records_of(Layer, layers, "layers")
        roots = {check_name(each.name, "layer"): folder_or_prefix(each.path) for each in listed}
        if len(set(roots.values())) < len(listed) or not listed:
            raise ArgumentError("layers must be one or more, with distinct names and folders")
        return cls(
            roots, OrderedDict((e.name, span(e.ttl or 0, f"ttl of {e.name!r}")) for e in listed)
        )

    def __str__(self) -> str:
        return ", then ".join(
            f"{name!r} in {printable(self.roots.get(name, 'its folder'))} "
            + (f"(TTL {ttl / SECOND:.15g} s)" if ttl else "(no TTL)")
            for name, ttl in self.ttls.items()
        )

    @property
    def urls(self) -> list[str]:
        return list(filter(is_remote, self.roots.values()))

    def on_disk(self, home: str) -> Layers:
        """Where a JSON index lies. For a remote layer, a folder of the home stands in."""
        roots = {
            name: os.path.join(home, STAND_IN_FOLDER, name, "index") if is_remote(root) else root
            for name, root in self.roots.items()
            if home or not is_remote(root)
        }
        return self._replace(roots=roots)

    def check(self, layer: str) -> str:
        """A catalog that has never had a root is an index alone, and takes any name."""
        if self.ttls and layer not in self.ttls:
            raise ArgumentError(
                f"the layer {layer!r} is not among {list(self.ttls)}; name it in {option('layers')}"
            )
        return check_name(layer, "layer")

    def following(self, layer: str) -> str | None:
        names = [*self.ttls, None]
        return names[names.index(layer) + 1]

    def rank(self, layer: str) -> tuple[int, str]:
        return [*self.ttls, layer].index(layer), layer

    def tables(self) -> Iterator[tuple[str, str]]:
        """Those that have a folder, once for each layer."""
        for root in self.roots.values():
            for database in listing(root):
                for name in listing(os.path.join(root, database)):
                    if _is_table(os.path.join(root, database, name)):
                        yield database, name


NO_LAYERS = Layers({}, OrderedDict())


class Places:
    """The paths of one table."""

    def __init__(
        self, layers: Layers, database: str, table: str, stores: Stores | None = None
    ) -> None:
        self.layers, self.database, self.table = layers, database, table
        self.reach = (stores or Stores()).reach
        self.folders = {
            name: joined(self.reach(root), f"{database}/{table}")
            for name, root in layers.roots.items()
        }

    def folder(self, layer: str | None) -> str:
        if not self.folders:
            raise ArgumentError(
                "the catalog has no root, so its files cannot be found; name their folder"
            )
        layer = layer or self.layers.first
        return self.folders.get(layer) or self.folders[self.layers.check(layer)]

    def data_folder(self, layer: str | None) -> str:
        return joined(self.folder(layer), "data")

    def at(self, layer: str | None, path: str) -> str:
        if isinstance(folder := self.folder(layer), Url):
            return folder.at(f"{folder.key}/data/{path}")
        return f"{folder}{os.sep}data{os.sep}{path.replace('/', os.sep)}"

    def of(self, entry: Entry) -> str:
        return self.reach(entry.source) if entry.source else self.at(entry.layer, entry.path)

    def may_change(self, path: str) -> bool:
        """Whether this is a data file inside a root, once links to folders are followed."""
        folder, name = os.path.split(path)
        folder = folder if is_remote(path) else os.path.realpath(folder)
        is_ours = os.path.basename(folder) in (INDEX_FOLDER, STATE_FOLDER)
        is_ours |= name.lower().startswith((DOCUMENT, "kv.json", SETTINGS_FILE))
        if is_ours or name in ("", ".", ".."):
            return False
        real = path if is_remote(path) else os.path.join(folder, name)
        return any(is_within(real, root) for root in self.layers.roots.values())

    def to_change(self, path: str) -> str:
        if not self.may_change(path):
            raise ArgumentError(
                f"{printable(path)} leads outside the catalog's roots, so it is left alone; "
                "make the linked folder a layer of its own"
            )
        return path
