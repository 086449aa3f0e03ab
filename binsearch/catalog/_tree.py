"""The documents of one table on disk: finding them, noticing changes, and replacing them."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

from .._files import make_folders, sync_file
from .._parallel import in_order
from ._layers import Places
from ._names import DOCUMENT, is_folder
from ._partition import Key

ABSENT = 0
SYNCS_AT_ONCE = 16  # the file system lets them share its own commits


def listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def stamp_of(path: str) -> int:
    """Changes with the file, and survives a copy that keeps times."""
    try:
        found = os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    return (found.st_mtime_ns + found.st_size * 0x9E3779B97F4A7C15) % (1 << 61) + 1


class Tree:
    """Made for one read or write, as it looks only once for folders of the legacy form."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._bases = {
            layer: [f"{folder}/data", *[folder] * any(n[:5] == "date=" for n in listing(folder))]
            for layer, folder in places.folders.items()
        }

    def keys(self, first: str = "", last: str = "~") -> Iterator[Key]:
        """The hour folders in a range, with or without a document."""
        for layer, bases in self._bases.items():
            for base in bases:
                for day in listing(base):
                    if day[:5] == "date=" and first[: len(day)] <= day <= last:
                        folders = [f"{day}/{hour}" for hour in listing(f"{base}/{day}")]
                        yield from (
                            (f, layer) for f in folders if first <= f <= last and is_folder(f)
                        )

    def paths(self, key: Key) -> list[str]:
        """The document, and then the legacy one if the layer has any."""
        folder, layer = key
        bases = self._bases.get(layer) or self._bases[self._places.layers.check(layer)]
        return [f"{base}/{folder}/{DOCUMENT}" for base in bases]

    def stamp(self, key: Key) -> int:
        return sum(map(stamp_of, self.paths(key)))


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
        with suppress(FileNotFoundError):
            os.unlink(temporary)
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
        for path in self._waiting:
            with suppress(OSError):
                os.unlink(f"{path}.new")
