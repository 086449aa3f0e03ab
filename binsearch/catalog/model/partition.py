"""What a catalog knows of one hour folder in one layer, kept as a log of steps."""

import json
from collections.abc import Iterable, Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from ... import _core
from ...errors import ArgumentError
from .bounds import summarize
from .processes import is_dead
from .records import Entry, PlanKind
from .times import SECOND

Key = tuple[str, str]  # folder and layer
Verb = Literal["add", "retire", "forget", "lease"]
LAYER = Entry._fields.index("layer")
# The layer is the partition's, which lets a layer be renamed.
ROW = (b"[", *(part for at in range(len(Entry._fields)) for part in (at, b",")))
ROW = (*(b"null" if part == LAYER else part for part in ROW[:-1]), b"]")


class Retired(NamedTuple):
    entry: Entry
    due: int
    by_plan: bool  # its rows went into another file, or expired


class Lease(NamedTuple):
    kind: PlanKind
    paths: Sequence[str]
    path: str | None
    layer: str | None
    until: int
    holder: str  # a process whose death ends the lease at once, or ""

    def is_held(self, now: int) -> bool:
        return now < self.until and not (self.holder and is_dead(self.holder))


class Summary(NamedTuple):
    first: int | None  # in whole seconds, which Redis holds exactly; None with no files
    last: int | None
    bounds: str


def render(entries: Iterable[Entry], template: tuple[bytes | int, ...]) -> bytes:
    try:
        return _core.json_rows(tuple(entries), template)
    except UnicodeEncodeError as error:
        raise ArgumentError(f"{error.object!r:.200} is not valid Unicode") from None


def _line(verb: Verb, items: Sequence[Any]) -> bytes:
    if verb == "add":
        return b'["add",[%b]]\n' % render(items, ROW)
    return json.dumps([verb, items], separators=(",", ":")).encode() + b"\n"


class Partition:
    """Only a new copy is ever changed, so readers share these freely.

    version changes with every write. epoch changes with every write but the adding of new paths,
    so writers that only add do not get in each other's way.
    """

    def __init__(self, key: Key, log: bytes = b"", version: Any = "", epoch: str = "") -> None:
        self.key, self.log, self.version, self.epoch = key, log, version, epoch
        self.entries: dict[str, Entry] = {}
        self.retired: dict[str, Retired] = {}
        self.leases: dict[str, Lease] = {}
        self.tail: list[tuple[Verb, Sequence[Any]]] = []
        self.only_adds = True
        steps = json.loads(b"[%b]" % log[:-1].replace(b"\n", b","))
        self._steps = len(steps)
        for verb, items in steps:
            self._apply(verb, self._decoded(verb, items))

    def _decoded(self, verb: Verb, items: list[Any]) -> Sequence[Any]:
        if verb == "lease":
            return [(id, lease and Lease(*lease)) for id, lease in items]
        if verb == "forget":
            return items
        rows = items if verb == "add" else [item[0] for item in items]
        layer = self.key[1]
        for row in rows:
            row[LAYER] = layer
        for row in rows if len(rows[0]) < len(Entry._fields) else ():
            row.append(None)  # a log may lack source_mtime
        entries = _core.records(Entry, rows)
        return entries if verb == "add" else [Retired(e, *i[1:]) for e, i in zip(entries, items)]

    def _apply(self, verb: Verb, items: Sequence[Any]) -> None:
        if verb == "add":
            self.entries.update(zip(map(itemgetter(0), items), items))
            for entry in items if self.retired else ():
                self.retired.pop(entry.path, None)
            return
        for item in items:
            if verb == "retire":
                self.entries.pop(item.entry.path, None)
                self.retired[item.entry.path] = item
            elif verb == "forget":
                self.entries.pop(item, None)
                self.retired.pop(item, None)
            elif item[1]:
                self.leases[item[0]] = item[1]
            else:
                self.leases.pop(item[0], None)

    def copy(self) -> Partition:
        new = Partition.__new__(Partition)
        vars(new).update(vars(self), tail=[], only_adds=True)
        new.entries, new.retired = self.entries.copy(), self.retired.copy()
        new.leases = self.leases.copy()
        return new

    def do(self, verb: Verb, items: Sequence[Any]) -> None:
        if items:
            self.tail.append((verb, items))
            expected = len(self.entries) + len(items), len(self.retired)
            self._apply(verb, items)
            self.only_adds &= verb == "add" and (len(self.entries), len(self.retired)) == expected

    def tail_text(self) -> bytes:
        return b"".join(starmap(_line, self.tail))

    def seal(self, rewrite: bool = False) -> bool:
        """Brings the log up to date. True if it was written anew, not lengthened by the tail."""
        self._steps += len(self.tail)
        rewrite |= not self.only_adds or self._steps > 16 + len(self.entries) // 16
        if not rewrite:
            self.log += self.tail_text()
            return False
        steps: dict[Verb, Sequence[Any]] = {
            "add": list(self.entries.values()),
            "retire": list(self.retired.values()),
            "lease": list(self.leases.items()),
        }
        self.log = b"".join(_line(verb, items) for verb, items in steps.items() if items)
        self._steps = len(steps)
        return True

    def summary(self) -> Summary:
        entries = self.entries.values()
        if not entries:
            return Summary(None, None, "")
        first, last = min(map(itemgetter(1), entries)), max(map(itemgetter(2), entries))
        return Summary(first // SECOND, last // SECOND, summarize(entries))

    def can_finish(self, lease: Lease) -> bool:
        files = self.retired if lease.kind == "drop" else self.entries
        return all(path in files for path in lease.paths)

    def leased_paths(self, now: int) -> set[str]:
        held = (
            each for each in self.leases.values() if each.is_held(now) and self.can_finish(each)
        )
        return {path for lease in held for path in lease.paths}
