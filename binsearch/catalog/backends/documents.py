"""GigAPI's metadata.json, in its present and its legacy form."""

import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any

from ..._runtime.messages import printable
from ...errors import ArgumentError, Error, FormatError
from ..model.batch import checked
from ..model.names import FOLDER_LENGTH, folder_of
from ..model.partition import Partition, Retired, render
from ..model.records import Entry
from ..model.times import LATEST, SECOND, is_whole

ROW_NUMBER = -1
MARK = re.compile(rb'\{"wal_sequence":(\d{1,19}),')
REGISTERED_FIELDS = "source", "size_bytes", "source_mtime", "managed"
OPTIONAL_FIELDS = Entry._field_defaults.keys() - {"layer"}


def _text(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def entry_of(item: Mapping[str, Any], layer: str) -> Entry:
    optional = {name: item[name] for name in OPTIONAL_FIELDS if name in item}
    return Entry(item["path"], item["min_time"], item["max_time"], layer=layer, **optional)


def retired_of(item: Mapping[str, Any], layer: str) -> Retired | None:
    """GigAPI spells these two ways, and leaves blank ones behind when it reopens a table."""
    path, due = item.get("path") or item.get("Path"), item.get("time_s") or item.get("TimeS") or 0
    if not path:
        return None
    entry = Entry(
        path, 0, 0, layer=layer, source=item.get("source"), managed=item.get("managed", True)
    )
    if "source_mtime" in item:
        entry = entry._replace(size_bytes=item["size_bytes"], source_mtime=item["source_mtime"])
    is_time = is_whole(due) or isinstance(due, float)
    due = min(int(due * SECOND), LATEST) if is_time else LATEST
    return Retired(checked([entry], layer, 0)[0], due, bool(item.get("by_plan")))


class Document:
    """What one metadata.json lists. legacy_folder is its own folder, if it has that form."""

    def __init__(
        self, text: bytes, path: str, folder: str, layer: str, legacy_folder: str | None, due: int
    ) -> None:
        try:
            top = json.loads(text)
            files, queue = top["files"], top.get("drop_queue") or []
            if not isinstance(files, list) or not isinstance(queue, list):
                raise ArgumentError("its files and drop_queue must be lists")
            queue = [
                {"path": i, "time_s": due // SECOND} if isinstance(i, str) else i for i in queue
            ]
            if legacy_folder:
                files = [_from_legacy(item, legacy_folder) for item in files]
                queue = [_from_legacy(item, legacy_folder) for item in queue]
            self.entries = checked([entry_of(item, layer) for item in files], layer, 0)
            self.retired = [each for item in queue if (each := retired_of(item, layer))]
            self.label = next((item["layer"] for item in files if item.get("layer")), "")
            self.resaved = {item["path"] for item in files if "managed" not in item}
            for entry in [*self.entries, *(each.entry for each in self.retired)]:
                if entry.path[:FOLDER_LENGTH] != folder:
                    raise ArgumentError(f"{entry.path!r} is not in its folder")
        except (Error, ValueError, LookupError, TypeError, AttributeError, OverflowError,
                RecursionError) as error:  # fmt: skip
            reason = f"it lacks {error}" if type(error) is KeyError else str(error)
            raise FormatError(
                f"{printable(path)} is damaged: {printable(reason)}. Repair it; or, if the table "
                "has a _catalog folder, delete this document and the index takes its place"
            ) from None


def _from_legacy(item: Any, folder: str) -> Any:
    """Paths were absolute, on whichever machine wrote them. The file lies by its document."""
    path = "/".join(item["path"].split("/")[-3:])
    folder_of(path)
    return item | {"path": path, "source": os.path.join(folder, path[FOLDER_LENGTH + 1 :])}


def imported(ours: Partition, documents: Sequence[Document]) -> Partition:
    """The documents say which files are live. What GigAPI drops when it saves comes from ours."""
    partition = Partition(ours.key)
    partition.leases = dict(ours.leases)
    partition.retired = {each.entry.path: each for d in documents for each in d.retired}
    partition.retired |= ours.retired
    for document in documents:
        for entry in document.entries:
            known = ours.entries.get(entry.path)
            is_same = known and entry.path in document.resaved and known[:7] == entry[:7]
            partition.entries[entry.path] = known if known and is_same else entry
            partition.retired.pop(entry.path, None)
    return partition


class Writer:
    """wal_sequence marks a document as ours: the commit's number, and a checksum of the rest."""

    def __init__(self, database: str, table: str, seed: int) -> None:
        self._names, self._seed = {"database": database, "table": table}, seed

    def has_written(self, text: bytes, by_commit: int) -> bool:
        """Whether this index wrote exactly this text, in that commit or before."""
        mark = MARK.match(text)
        if not mark:
            return False
        sequence, checksum = divmod(int(mark[1]), 1 << 32)
        is_whole = zlib.crc32(memoryview(text)[mark.end() :], self._seed) == checksum
        return is_whole and sequence <= by_commit

    def _template(self, label: str) -> tuple[bytes | int, ...]:
        names = _text({"layer": label, **self._names})
        fields = [(b',"%b":' % name.encode(), at) for at, name in enumerate(Entry._fields)]
        parts = [part for field in fields if field[0] != b',"layer":' for part in field]
        return (names[:-1], *parts, b',"id":', ROW_NUMBER, b',"range":"1h","type":"compacted"}')

    def _drop_item(self, retired: Retired, label: str) -> dict[str, Any]:
        entry = retired.entry
        registered = {name: getattr(entry, name) for name in REGISTERED_FIELDS}
        return {
            "writer_id": entry.writer_id,
            "layer": label,
            **self._names,
            "path": entry.path,
            "time_s": min(retired.due // SECOND, 2**31 - 1),
        } | ({"by_plan": retired.by_plan, **registered} if entry.source else {})

    def text(
        self,
        entries: Sequence[Entry],
        retired: Sequence[Retired],
        label: str,
        sequence: int,
        is_legacy: bool,
    ) -> bytes:
        queue: list[Any] = [
            each.entry.source if is_legacy else self._drop_item(each, label) for each in retired
        ]
        if is_legacy:
            entries = [entry._replace(path=entry.source or "", source=None) for entry in entries]
        top = {
            "type": self._names["table"],
            "parquet_size_bytes": min(sum(map(itemgetter(3), entries)), LATEST),
            "row_count": min(sum(map(itemgetter(4), entries)), LATEST),
            "min_time": min(map(itemgetter(1), entries), default=0),
            "max_time": max(map(itemgetter(2), entries), default=0),
            "drop_queue": queue,
        }
        rest = [_text(top)[1:-1] + b',"files":[', render(entries, self._template(label)), b"]}"]
        checksum = self._seed
        for part in rest:
            checksum = zlib.crc32(part, checksum)
        mark = (sequence % (1 << 31)) << 32 | checksum
        return b"".join([b'{"wal_sequence":%d,' % mark, *rest])
