"""The files of one JSON table: finding them, noticing changes, and replacing them."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from operator import add
from typing import NamedTuple

import numpy as np

from ..._runtime.messages import option, printable
from ..._runtime.parallel import in_order
from ..._storage.atomic import make_folders, sync_file
from ..._storage.bulk import delete, file_stamps
from ...errors import ConflictError
from ..model.layers import INDEX_FOLDER, STATE_FOLDER, Places, listing
from ..model.names import DOCUMENT, is_folder
from ..model.partition import Key

INDEX_FILE = f"{INDEX_FOLDER}/index.sqlite"
STATE_FILE = f"{STATE_FOLDER}/state.json"
ELSEWHERE = f"{STATE_FOLDER}/indexed-elsewhere"
ABSENT = 0
DAY_LENGTH = len("date=2025-04-10")
SYNCS_AT_ONCE = 16  # the file system lets them share its own commits


def _stamps(paths: Sequence[str]) -> list[int]:
    """Each changes with its file, and survives a copy that keeps times."""
    sizes, times = file_stamps(paths).T
    return np.where(sizes < 0, ABSENT, (times ^ sizes << 24) % (1 << 61) + 1).tolist()  # type: ignore[no-any-return]


def stamp_of(path: str) -> int:
    return _stamps([path])[0]


def _stamps_below(base: str, folders: Sequence[str]) -> list[int]:
    return _stamps([f"{base}/{folder}/{DOCUMENT}" for folder in folders])


class Tree:
    """Made for one read or write, as it looks only once for folders of the legacy form."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._bases = {
            layer: [f"{folder}/data", *[folder] * any(n[:5] == "date=" for n in listing(folder))]
            for layer, folder in places.folders.items()
        }

    def unlisted(self, known: Collection[Key], first: str, last: str) -> Iterator[Key]:
        """The other hour folders in a range, with or without a document."""
        hours = Counter((folder[:DAY_LENGTH], layer) for folder, layer in known)
        for layer, bases in self._bases.items():
            for base in bases:
                for day in listing(base):
                    if first[:DAY_LENGTH] <= day <= last and hours.get((day, layer)) != 24:
                        for hour in listing(f"{base}/{day}") if day[:5] == "date=" else ():
                            key = f"{day}/{hour}", layer
                            if first <= key[0] <= last and key not in known and is_folder(key[0]):
                                yield key

    def paths(self, key: Key) -> list[str]:
        """The document, and then the legacy one if the layer has any."""
        folder, layer = key
        bases = self._bases.get(layer) or self._bases[self._places.layers.check(layer)]
        return [f"{base}/{folder}/{DOCUMENT}" for base in bases]

    def stamps(self, keys: Collection[Key]) -> dict[Key, int]:
        found: dict[Key, int] = {}
        for layer in {layer for _, layer in keys}:
            own = [key for key in keys if key[1] == layer]
            folders = [folder for folder, _ in own]
            base, *legacy = self._bases[self._places.layers.check(layer)]
            stamps = _stamps_below(base, folders)
            if legacy:
                stamps = list(map(add, stamps, _stamps_below(legacy[0], folders)))
            found.update(zip(own, stamps))
        return found


class Replacements:
    """New files that wait beside the old ones. The caller holds the table's lock."""

    def __init__(self, durable: bool) -> None:
        self._durable = durable
        self._waiting: list[str] = []
        self._first_versions: list[str] = []

    def prepare(self, path: str, text: bytes) -> int:
        """Gives the stamp that the file will have."""
        temporary = f"{path}.new"
        try:
            mode = os.stat(path).st_mode
        except FileNotFoundError:
            mode = 0
            make_folders(os.path.dirname(path), durable=False)
            self._first_versions.append(temporary)
        delete([temporary])
        self._waiting.append(path)
        with open(temporary, "xb") as file:
            file.write(text)
        if mode:
            os.chmod(temporary, mode)
        now = time.time_ns()  # finer than the kernel's, so that any later write shows
        os.utime(temporary, ns=(now, now))
        return stamp_of(temporary)

    def sync(self) -> None:
        """A power cut leaves a renamed file old or new, but one that replaces nothing empty."""
        paths = self._first_versions if self._durable else []
        try:
            list(in_order(sync_file, paths, SYNCS_AT_ONCE if len(paths) > 4 else 1))
        except RuntimeError:  # no thread can start while the interpreter ends
            list(map(sync_file, paths))

    def publish(self) -> None:
        for path in self._waiting:
            os.replace(f"{path}.new", path)
        self._waiting = []

    def discard(self) -> None:
        delete((f"{path}.new" for path in self._waiting), OSError)


class Home(NamedTuple):
    """The layer that holds a table's index. There is one, whatever layers each process names."""

    layer: str
    index_path: str
    state_path: str

    @classmethod
    def of(cls, places: Places) -> Home:
        homes = [
            cls(layer, f"{folder}/{INDEX_FILE}", f"{folder}/{STATE_FILE}")
            for layer, folder in places.folders.items()
        ]
        used = (home for home in homes if any(map(os.path.exists, home[1:])))
        return next(used, homes[0]) if len(homes) > 1 else homes[0]


def claim(places: Places, home: Home, layer: str, durable: bool) -> None:
    """Marks a layer as holding the table's index, or as indexed in another layer.

    Each side leaves its mark before it looks for the other's, so both cannot win.
    """
    folder = places.folder(layer)
    ours, theirs = f"{folder}/{INDEX_FOLDER}", f"{folder}/{ELSEWHERE}"
    if layer != home.layer:
        ours, theirs = theirs, ours
        if os.path.exists(ours):
            return
    make_folders(ours, durable)
    if os.path.exists(theirs):
        with suppress(OSError):
            os.rmdir(ours)
        raise ConflictError(
            f"{printable(folder)} is kept by an index that this catalog does not use; open it with "
            f"the same {option('layers')} as the other writers. If that index is gone, delete "
            f"{ELSEWHERE} here"
        )
