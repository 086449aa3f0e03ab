"""The storage interface: one consistent read, and one atomic change."""

import base64
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Protocol

from .partition import Key, Partition
from .records import Entry
from .times import EARLIEST, LATEST

Pruner = Callable[[Sequence[str]], Sequence[bool]]
FORMAT_VERSION = 1
CACHED_ENTRIES = 250_000


class Selection(NamedTuple):
    """Which partitions to read. A store may give more."""

    after: int = EARLIEST
    before: int = LATEST
    folders: Collection[str] | None = None  # in place of the times
    pruner: Pruner | None = None  # given summaries of bounds, says which partitions to load

    @property
    def is_timed(self) -> bool:
        return self.folders is None and (self.after > EARLIEST or self.before < LATEST)

    def prune(self, heads: Mapping[Key, Any]) -> Iterable[Key]:
        """The partitions to load, going by the `bounds` of their heads."""
        if not self.pruner:
            return heads
        return compress(heads, self.pruner([head.bounds for head in heads.values()]))


ONLY_STATE = Selection(folders=())
ONLY_KEYS = Selection(pruner=lambda summaries: [False] * len(summaries))


class View:
    """A table at one moment."""

    def __init__(
        self, state_text: str, partitions: dict[Key, Partition], has_files: dict[Key, bool]
    ) -> None:
        self.state_text = state_text or "{}"
        self.partitions = partitions
        self.has_files = has_files  # also for those that the pruner left out

    @cached_property
    def state(self) -> dict[str, Any]:
        """The table's settings and checkpoints."""
        return json.loads(self.state_text)  # type: ignore[no-any-return]

    def checkpoints(self) -> dict[str, bytes]:
        texts = self.state.get("checkpoints", {})
        return {name: base64.b64decode(text) for name, text in texts.items()}

    def entries(self) -> Iterator[Entry]:
        return (entry for each in self.partitions.values() for entry in each.entries.values())


class Draft(View):
    """A view, and the changes that are to be made to it."""

    def __init__(self, view: View) -> None:
        super().__init__(view.state_text, dict(view.partitions), view.has_files)
        self.edited: dict[Key, Partition] = {}

    def edit(self, key: Key) -> Partition:
        if key not in self.edited:
            before = self.partitions.get(key)
            self.partitions[key] = self.edited[key] = before.copy() if before else Partition(key)
        return self.edited[key]

    def changed(self) -> list[Partition]:
        return [partition for partition in self.edited.values() if partition.tail]

    def has_changes(self) -> bool:
        return bool(self.changed()) or self.new_state_text() is not None

    def new_state_text(self) -> str | None:
        if "state" not in vars(self) or self.state == json.loads(self.state_text):
            return None
        return json.dumps(self.state)


class TableStore(Protocol):
    def read(self, selection: Selection) -> View: ...

    def update[Result](self, folders: Collection[str], change: Callable[[Draft], Result]) -> Result:
        """Stores all that `change` does to these folders, or nothing. It may run more than once."""


class Cache:
    """Partitions that were decoded before. Each use checks the version."""

    def __init__(self) -> None:
        self.folders: dict[str, dict[str, Partition]] = {}
        self._added = 0

    def get(self, key: Key, version: Any) -> Partition | None:
        found = self.folders.get(key[0], {}).get(key[1])
        return found if found and found.version == version else None

    def put(self, partition: Partition) -> Partition:
        folder, layer = partition.key
        replaced = self.folders.get(folder, {}).get(layer)
        self._added += len(partition.entries) - (len(replaced.entries) if replaced else -1)
        if self._added > CACHED_ENTRIES:
            self.folders, self._added = {}, len(partition.entries)
        partition.tail = []
        self.folders[folder] = {**self.folders.get(folder, {}), layer: partition}
        return partition
