"""Where a table's files lie."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .._files import Path, printable
from ..errors import ArgumentError
from ._names import DOCUMENT, check_name
from ._records import Entry, Layer
from ._times import span

BARE_LAYER = "default"
INDEX_FOLDER = "_catalog"
STATE_FOLDER = "_table"


def local_folder(path: Path) -> str:
    text = os.fsdecode(path).removeprefix("file://")
    scheme = re.match(r"(\w\w+)://", text)
    if scheme:  # the rest may hold a password
        raise ArgumentError(
            f"a root is a local or mounted folder, not a {scheme[1]}:// URL; "
            "a Redis URL goes in index="
        )
    if not text:
        raise ArgumentError("a root cannot be empty text; use '.' for the current folder")
    return os.path.realpath(os.path.expanduser(text))


def is_within(path: str, folder: str) -> bool:
    return path.startswith(os.path.join(folder, ""))


class Layers:
    def __init__(self, root: Path | None, layers: Iterable[Any] | None) -> None:
        self.is_bare = layers is None
        bare = [] if root is None else [Layer(BARE_LAYER, root)]
        if isinstance(layers, (str, Mapping, Layer)):
            raise ArgumentError("layers must be a list of Layer(name, path, ttl)")
        listed = bare if layers is None else [Layer(*layer) for layer in layers]
        self.roots = {check_name(each.name, "layer"): local_folder(each.path) for each in listed}
        if len(set(self.roots.values())) < len(listed) or not (listed or self.is_bare):
            raise ArgumentError("layers must be one or more, with distinct names and folders")
        self.ttls = {each.name: span(each.ttl or 0, f"ttl of {each.name!r}") for each in listed}
        self.first = next(iter(self.roots), BARE_LAYER)

    def check(self, layer: str) -> str:
        """With no root at all, the catalog is an index alone, and takes any name."""
        if self.roots and layer not in self.roots:
            raise ArgumentError(
                f"the layer {layer!r} is not among {list(self.roots)}; open the catalog with "
                "layers= that name it"
            )
        return check_name(layer, "layer")

    def following(self, layer: str) -> str | None:
        names = [*self.roots, None]
        return names[names.index(layer) + 1]

    def rank(self, layer: str) -> tuple[int, str]:
        return [*self.roots, layer].index(layer), layer


class Places:
    """The paths of one table."""

    def __init__(self, layers: Layers, database: str, table: str) -> None:
        self.layers, self.database, self.table = layers, database, table
        self.folders = {
            name: os.path.join(root, database, table) for name, root in layers.roots.items()
        }

    def folder(self, layer: str | None) -> str:
        if not self.folders:
            raise ArgumentError(
                "the catalog has no root, so its files cannot be found; name their folder"
            )
        layer = layer or self.layers.first
        return self.folders.get(layer) or self.folders[self.layers.check(layer)]

    def data_folder(self, layer: str | None) -> str:
        return os.path.join(self.folder(layer), "data")

    def at(self, layer: str | None, path: str) -> str:
        return os.path.join(self.data_folder(layer), *path.split("/"))

    def of(self, entry: Entry) -> str:
        return entry.source or self.at(entry.layer, entry.path)

    def may_change(self, path: str) -> bool:
        """Whether this is a data file inside a root, once links to folders are followed."""
        folder, name = os.path.split(path)
        folder = os.path.realpath(folder)
        is_ours = os.path.basename(folder) in (INDEX_FOLDER, STATE_FOLDER)
        if is_ours or name in ("", ".", "..") or name.lower().startswith((DOCUMENT, "kv.json")):
            return False
        real = os.path.join(folder, name)
        return any(is_within(real, root) for root in self.layers.roots.values())

    def to_change(self, path: str) -> str:
        if not self.may_change(path):
            raise ArgumentError(
                f"{printable(path)} leads outside the catalog's roots, so it is left alone; "
                "make the linked folder a layer of its own"
            )
        return path
