"""A catalog in GigAPI's documents, with a SQLite index for each table that makes commits atomic.

A commit writes new documents beside the old, commits the index, and then renames them. The index
is the truth, except for a document that another program changed.
"""

import base64
import json
import os
import time
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from ..._runtime.messages import printable
from ..._storage.atomic import make_folders, replacing
from ...errors import FormatError
from ..model.layers import BARE_LAYER, Layers, Places
from ..model.names import folder_at
from ..model.partition import Key, Partition
from ..model.store import FORMAT_VERSION, Cache, Draft, Selection, View
from ..model.times import HOUR, SECOND
from .documents import Document, Writer, imported
from .sqlite import Head, Header, Index, connected, locked, patiently
from .tree import ABSENT, Home, Replacements, Tree, claim, stamp_of

LOOKBACK = 24 * HOUR  # GigAPI's files run past their hour, but not past a day
RECENT = SECOND // 20  # within a tick of the kernel's clock, two writes can have one stamp
SHARED = "shared"  # in the state: another program has written here


class Import(NamedTuple):
    checksums: str
    label: str


class JsonTable:
    def __init__(self, places: Places, durable: bool, grace: int) -> None:
        self.places, self.durable, self.grace = places, durable, grace
        self.cache = Cache()
        self.imports: dict[Key, tuple[object, Import | None]] = {}
        self.is_shared = False

    def read(self, selection: Selection) -> View:
        home = Home.of(self.places)
        if not os.path.exists(home.index_path):
            view = _Session(self, home, None).view(selection)
            home = Home.of(self.places)
            if not os.path.exists(home.index_path):  # or a first commit was under way
                return view
        with connected(home.index_path, "rw") as connection:
            index = Index(connection, home.index_path, home.layer, writes=False)
            return _Session(self, home, index).view(selection)

    def update[Result](self, folders: Collection[str], change: Callable[[Draft], Result]) -> Result:
        home = Home.of(self.places)
        if not os.path.exists(home.index_path):
            trial = Draft(self.read(Selection(folders=folders)))
            result = change(trial)
            if not trial.has_changes():
                return result
            claim(self.places, home, home.layer, self.durable)
        with connected(home.index_path, "rwc") as connection:
            patiently(connection, f"PRAGMA synchronous = {'FULL' if self.durable else 'OFF'}")
            index = Index(connection, home.index_path, home.layer, writes=True)
            session = _Session(self, home, index)
            draft = Draft(session.view(Selection(folders=folders) if index.exists else Selection()))
            result = change(draft)
            if draft.has_changes():
                session.commit(index, draft)
            return result


class _Session:
    """One read, and the write that may follow it."""

    def __init__(self, table: JsonTable, home: Home, index: Index | None) -> None:
        self._table, self._home, self._tree = table, home, Tree(table.places)
        self._index = index if index and index.exists else None
        self._header = self._index.header() if self._index else self._first_header()
        self._writer = Writer(table.places.database, table.places.table, self._header.seed)
        self._heads: dict[Key, Head] = {}
        self._stamps: dict[Key, int] = {}
        self._imports: dict[Key, Import] = {}

    def _first_header(self) -> Header:
        path, state = self._home.state_path, ""
        try:
            with suppress(FileNotFoundError, NotADirectoryError), open(path, "rb") as file:
                saved = json.load(file)
                if saved["version"] > FORMAT_VERSION:
                    raise ValueError(f"it has format {saved['version']}; upgrade binsearch")
                state = json.dumps(dict(saved["state"]))
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise FormatError(f"{printable(path)} cannot be read: {error}") from None
        return Header(int.from_bytes(os.urandom(4)), 0, state, ABSENT, "[]")

    def _candidates(self, selection: Selection, everywhere: bool) -> Collection[Key]:
        index, layers = self._index, self._table.places.folders
        if selection.folders is not None:
            self._heads |= index.heads_in(selection.folders) if index and selection.folders else {}
            return {*product(selection.folders, layers), *self._heads}
        ends = ("", "~")
        if index and not everywhere:
            ends = folder_at(selection.after - LOOKBACK), folder_at(selection.before)
            self._heads |= index.heads_during(selection.after, selection.before)
        self._heads |= index.heads_between(*ends) if index else {}
        return [*self._heads, *self._tree.unlisted(self._heads, *ends)]

    def view(self, selection: Selection) -> View:
        table, is_shared = self._table, f'"{SHARED}": true' in self._header.state
        everywhere = not selection.is_timed or table.is_shared or is_shared
        heads, stamps = self._heads, self._tree.stamps(self._candidates(selection, everywhere))
        self._stamps = stamps
        unchanged = {k: head for k, head in heads.items() if stamps[k] in (head.stamp, ABSENT)}
        partitions = {
            key: self._examine(key, heads.get(key), stamps[key])
            for key in stamps.keys() - unchanged.keys()
            if stamps[key] != ABSENT
        }
        if selection.is_timed:
            first, last = selection.after // SECOND, selection.before // SECOND
            unchanged = {
                key: head
                for key, head in unchanged.items()
                if head.first is not None and head.last is not None
                if head.first <= last and head.last >= first
            }
        if self._imports and self._index and not everywhere:
            table.is_shared = True
            return self.view(selection)
        has_files = {key: head.first is not None for key, head in unchanged.items()}
        has_files |= {key: bool(each.entries) for key, each in partitions.items()}
        for key in selection.prune(unchanged):
            partitions[key] = self._indexed(key, unchanged[key])
        return View(self._header.state, partitions, has_files)

    def _indexed(self, key: Key, head: Head | None) -> Partition:
        if not head or not self._index:
            return Partition(key)
        cache = self._table.cache
        return cache.get(key, head.version) or cache.put(
            Partition(key, self._index.log(head), head.version)
        )

    def _examine(self, key: Key, head: Head | None, stamp: int) -> Partition:
        """The partition of a document that is not as the index last saw it."""
        table, version = self._table, (head and head.version, stamp)
        seen, found = table.imports.get(key, (None, None))
        partition = table.cache.get(key, version) if found else self._indexed(key, head)
        if seen != version or not partition:
            partition, found, is_settled = self._read_documents(key, head)
            if is_settled:
                if found:
                    partition.version = version
                    table.cache.put(partition)
                table.imports[key] = version, found
        if found:
            self._imports[key] = found
        return partition

    def _read_documents(self, key: Key, head: Head | None) -> tuple[Partition, Import | None, bool]:
        texts, written = {}, 0
        paths = self._tree.paths(key)
        for path in paths:
            with suppress(FileNotFoundError), open(path, "rb") as file:
                texts[path] = file.read()
                written = max(written, os.fstat(file.fileno()).st_mtime_ns)
        is_settled = abs(time.time_ns() - written) > RECENT
        checksums = {path: f"{zlib.crc32(text):08x}" for path, text in texts.items()}
        ours = self._indexed(key, head)
        new = (texts[path] for path in texts if not head or checksums[path] not in head.imported)
        if head and all(self._writer.has_written(text, self._header.sequence) for text in new):
            return ours, None, is_settled
        due = written + self._table.grace
        documents = [
            Document(text, path, *key, None if path == paths[0] else _folder(path), due)
            for path, text in texts.items()
        ]
        label = next((str(each.label) for each in documents if each.label), "")
        return imported(ours, documents), Import(" ".join(checksums.values()), label), is_settled

    def _unpublished(self, index: Index, known: Collection[Key]) -> list[Partition]:
        """Those of the last commit whose documents never took their place."""
        folders = {folder for folder, _ in known}
        found = []
        heads = index.heads_in({*json.loads(self._header.last_keys)} - folders)
        for key, stamp in self._tree.stamps(heads).items():
            head = heads[key]
            if stamp != head.stamp:
                self._heads[key], self._stamps[key] = head, stamp
                with suppress(FormatError):
                    found.append(self._examine(key, head, stamp))
        return found

    def _export(self, partition: Partition, label: str, files: Replacements) -> int:
        path, *legacy = self._tree.paths(partition.key)
        entries, retired = list(partition.entries.values()), list(partition.retired.values())
        places, sequence, stamp = self._table.places, self._header.sequence + 1, ABSENT
        label = (places.folders.keys() <= {BARE_LAYER} and label) or partition.key[1]
        if legacy and os.path.exists(legacy[0]):
            beside = _folder(legacy[0])
            old = [entry for entry in entries if _folder(entry.source or "") == beside]
            old_retired = [each for each in retired if _folder(each.entry.source or "") == beside]
            text = self._writer.text(old, old_retired, label, sequence, is_legacy=True)
            stamp = files.prepare(legacy[0], text)
            entries = [entry for entry in entries if _folder(entry.source or "") != beside]
            retired = [each for each in retired if _folder(each.entry.source or "") != beside]
            if not entries and not retired and not os.path.exists(path):
                return stamp
        text = self._writer.text(entries, retired, label, sequence, is_legacy=False)
        return stamp + files.prepare(path, text)

    def _put(self, index: Index, partition: Partition, files: Replacements) -> Partition:
        key = partition.key
        head, found = self._heads.get(key), self._imports.get(key)
        remembered = found or (Import(head.imported, head.label) if head else Import("", ""))
        is_exported = found and not partition.tail
        partition = partition if partition.tail else partition.copy()
        partition.seal(rewrite=bool(found))
        label = remembered.label
        stamp = self._stamps[key] if is_exported else self._export(partition, label, files)
        version = partition.version = int.from_bytes(os.urandom(7))
        head = Head._make((*key, version, stamp, *remembered, *partition.summary()))
        index.put(head, partition.log)
        return partition

    def commit(self, index: Index, draft: Draft) -> None:
        table, header = self._table, self._header
        behind = [
            partition
            for key, partition in draft.partitions.items()
            if key in self._imports
            or (key in self._heads and self._heads[key].stamp != self._stamps[key])
        ]
        behind += self._unpublished(index, self._stamps) if self._index else []
        if self._imports and (self._index or not header.state):
            draft.state[SHARED] = True
        if not self._index:
            index.create()
        state = draft.new_state_text() or draft.state_text
        written = {partition.key: partition for partition in [*behind, *draft.changed()]}
        for layer in {layer for _, layer in written} - {self._home.layer}:
            claim(table.places, self._home, layer, table.durable)
        files = Replacements(table.durable)
        try:
            stored = [self._put(index, partition, files) for partition in written.values()]
            state_stamp = header.state_stamp
            if state != header.state or stamp_of(self._home.state_path) != state_stamp:
                text = f'{{"version": {FORMAT_VERSION}, "state": {state}}}\n'
                state_stamp = files.prepare(self._home.state_path, text.encode())
            files.sync()
            folders = json.dumps(list({folder for folder, _ in written}))
            index.commit(Header(header.seed, header.sequence + 1, state, state_stamp, folders))
            with suppress(OSError):  # the commit stands, and the next one renames what is left
                files.publish()
        finally:
            files.discard()
        for partition in stored:
            table.cache.put(partition)


def _folder(path: str) -> str:
    return os.path.normpath(os.path.dirname(path))


class JsonStore:
    """A catalog in folders: its tables, and its kv.json."""

    def __init__(self, root: str, layers: Layers, durable: bool, grace: int) -> None:
        self.label, self._kv_path = printable(root), os.path.join(root, "kv.json")
        self.layers, self.durable, self.grace = layers.on_disk(root), durable, grace
        self.tables = self.layers.tables

    def table(self, database: str, name: str) -> JsonTable:
        return JsonTable(Places(self.layers, database, name), self.durable, self.grace)

    def _pairs(self) -> dict[str, bytes]:
        try:
            with open(self._kv_path, "rb") as file:
                pairs = json.load(file).items()
            return {key: base64.b64decode(text or "", validate=True) for key, text in pairs}
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise FormatError(
                f"{printable(self._kv_path)} is damaged: {error}; repair it"
            ) from None

    def kv_keys(self) -> list[str]:
        return list(self._pairs())

    def kv_get(self, key: str) -> bytes | None:
        return self._pairs().get(key)

    def kv_set(self, key: str, value: bytes | None) -> bool:
        """None deletes. Gives whether the key was there."""
        make_folders(os.path.dirname(self._kv_path), self.durable)
        with locked(self._kv_path):
            pairs = self._pairs()
            was_there = pairs.pop(key, None) is not None
            pairs |= {} if value is None else {key: value}
            texts = {key: base64.b64encode(value).decode() for key, value in pairs.items()}
            with replacing(self._kv_path, durable=self.durable) as file:
                file.write(json.dumps(texts).encode())
        return was_there
