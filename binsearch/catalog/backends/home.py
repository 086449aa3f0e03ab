"""The layer that holds a JSON table's index. There is one, whatever layers each process names."""

import os
from contextlib import suppress
from typing import NamedTuple

from ..._runtime.messages import option, printable
from ..._storage.atomic import make_folders
from ...errors import ConflictError
from ..model.layers import INDEX_FOLDER, STATE_FOLDER, Places

ELSEWHERE = f"{STATE_FOLDER}/indexed-elsewhere"


class Home(NamedTuple):
    layer: str
    index_path: str
    state_path: str

    @classmethod
    def of(cls, places: Places) -> Home:
        homes = [
            cls(
                layer,
                f"{folder}/{INDEX_FOLDER}/index.sqlite",
                f"{folder}/{STATE_FOLDER}/state.json",
            )
            for layer, folder in places.folders.items()
        ]
        used = (home for home in homes if any(map(os.path.exists, home[1:])))
        return next(used, homes[0]) if len(homes) > 1 else homes[0]


def _refusal(folder: str) -> ConflictError:
    return ConflictError(
        f"{printable(folder)} is kept by an index that this catalog does not use; open it with the "
        f"same {option('layers')} as the other writers. If that index is gone, delete {ELSEWHERE} "
        "here"
    )


def claim(places: Places, home: Home, layer: str, durable: bool) -> None:
    """Each side leaves its sign before it looks for the other's, so both cannot win."""
    folder = places.folder(layer)
    index, sign = f"{folder}/{INDEX_FOLDER}", f"{folder}/{ELSEWHERE}"
    if layer == home.layer:
        make_folders(index, durable)
        if os.path.exists(sign):
            with suppress(OSError):
                os.rmdir(index)
            raise _refusal(folder)
    elif not os.path.exists(sign):
        make_folders(sign, durable)
        if os.path.exists(index):
            with suppress(OSError):
                os.rmdir(sign)
            raise _refusal(folder)
