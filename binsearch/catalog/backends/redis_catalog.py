"""A catalog in Redis. A write is checked against what it read, and made again if that changed."""

import json
import random
import time
from collections.abc import Callable, Collection, Iterator
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ...errors import FormatError
from ..model.names import FOLDER_LENGTH
from ..model.partition import Key, Partition
from ..model.settings import Link, Settings, decode, encode, new_id
from ..model.store import Cache, Draft, Selection, View
from ..model.times import SECOND
from . import redis_scripts as scripts
from .redis_server import Server

CHANGED, STORED = 0, 1
_json = json.JSONEncoder(ensure_ascii=False).encode


class Head(NamedTuple):
    version: str
    epoch: str
    first: str
    last: str
    bounds: str


def _name(key: Key) -> str:
    return "/".join(key)


class RedisTable:
    def __init__(self, catalog: RedisStore, name: str) -> None:
        self._catalog, self._server = catalog, catalog.server
        self._name, self._key = name, f"{catalog.prefix}:table:{name}"
        self._cache = Cache()

    def _fetch(
        self, selection: Selection, known: dict[Key, Any] | None
    ) -> tuple[str, dict[Key, Head], dict[Key, Partition]]:
        """With `known`, also the partitions whose version is not the one given there."""
        asked: dict[str, Any] = {}
        if selection.folders is not None:
            asked["folders"] = list(selection.folders)
        if selection.is_timed:
            asked |= {"first": selection.after // SECOND, "last": selection.before // SECOND}
        if known is not None:
            asked["known"] = {_name(key): version for key, version in known.items()}
        keys = [self._key, self._catalog.settings_key]
        reply = self._server.run(scripts.READ, keys, [_json(asked)], writes=False)
        self._catalog.note_settings(reply.pop(1))
        heads, loaded = {}, {}
        for name, text, log in zip(map(bytes.decode, reply[1::3]), reply[2::3], reply[3::3]):
            key = name[:FOLDER_LENGTH], name[FOLDER_LENGTH + 1 :]
            head = heads[key] = Head(*text.decode().split(" ", 4))
            if log:
                loaded[key] = self._cache.put(Partition(key, log, head.version, head.epoch))
        return reply[0].decode(), heads, loaded

    def read(self, selection: Selection) -> View:
        cache, skipped = self._cache, dict[Key, str]()
        held: dict[Key, Partition] = {}
        needs_logs = True
        if selection.folders is not None:
            held = {p.key: p for f in selection.folders for p in cache.folders.get(f, {}).values()}
        elif selection.pruner or cache.folders:
            state, heads, loaded = self._fetch(selection, None)
            wanted = set(selection.prune(heads))
            skipped = {key: head.version for key, head in heads.items() if key not in wanted}
            held = {key: p for key in wanted if (p := cache.get(key, heads[key].version))}
            needs_logs = len(held) < len(wanted)
        if needs_logs:
            known = skipped | {key: partition.version for key, partition in held.items()}
            state, heads, loaded = self._fetch(selection, known)
        partitions = {key: held[key] for key in held if key in heads} | loaded
        return View(state, partitions, {key: head.first != "-" for key, head in heads.items()})

    def _write(self, draft: Draft, commit_key: str) -> bool:
        changed, state = draft.changed(), draft.new_state_text()
        epochs = {_name(key): partition.epoch for key, partition in draft.partitions.items()}
        described, logs = [], []
        for partition in changed:
            old_size, old_version = len(partition.log), partition.version
            is_rewritten = partition.seal()
            partition.version = new_id()
            if not (partition.only_adds and partition.epoch):
                partition.epoch = new_id()
            summary = {k: v for k, v in partition.summary()._asdict().items() if v is not None}
            described.append(
                {
                    "name": _name(partition.key),
                    "layer": partition.key[1],
                    "old_version": old_version,
                    "version": partition.version,
                    "epoch": partition.epoch,
                    "is_rewritten": is_rewritten,
                    **summary,
                }
            )
            log = partition.log
            logs += [partition.tail_text(), log] if is_rewritten else [log[old_size:], b""]
        change: dict[str, Any] = {"table": self._name, "epochs": epochs, "partitions": described}
        if state is not None:
            change |= {"state": state, "old_state": draft.state_text}
        keys = [self._key, commit_key, self._catalog.tables_key]
        values = [int(self._server.durable), _json(change), *logs]
        reply = self._server.run(scripts.WRITE, keys, values, writes=True)
        for partition in changed if reply == STORED else ():
            self._cache.put(partition)
        return bool(reply != CHANGED)

    def update[Result](self, folders: Collection[str], change: Callable[[Draft], Result]) -> Result:
        commit_key, attempts = self._catalog.new_commit_key(), count()
        while True:
            started = time.monotonic()
            draft = Draft(self.read(Selection(folders=folders)))
            result = change(draft)
            if not draft.has_changes() or self._write(draft, commit_key):
                return result
            longest = min((time.monotonic() - started) * min(next(attempts), 8), 1)
            time.sleep(random.SystemRandom().random() * longest)


class RedisStore:
    def __init__(self, url: str, durable: bool) -> None:
        self.server = Server(url, durable)
        self.prefix = quote(self.server.prefix, safe="")
        self.label, self.address = self.server.label, self.server.address
        self.settings_key, self.tables_key = f"{self.prefix}:settings", f"{self.prefix}:tables"
        self._kv_key = f"{self.prefix}:kv"
        self.settings: Settings | None = None  # as of the last read

    def new_commit_key(self) -> str:
        return f"{self.prefix}:commit:{new_id()}"

    def _write(self, script: str, key: str, *values: Any) -> Any:
        keys = [key, self.new_commit_key()]
        return self.server.run(script, keys, [int(self.server.durable), *values], writes=True)

    def note_settings(self, text: bytes | None) -> Settings | None:
        label = f"{self.settings_key} in {self.label}"
        found = decode(text, label) if text else None
        if isinstance(found, Link):
            raise FormatError(f"{label} is damaged: it holds no settings; repair it")
        self.settings = found
        return found

    def read_settings(self) -> Settings | None:
        return self.note_settings(self.server.command("GET", self.settings_key))

    def swap_settings(self, old: Settings | None, new: Settings) -> bool:
        """Gives False, and stores nothing, if they are no longer `old`."""
        text = self.server.command("GET", self.settings_key)
        if self.note_settings(text) != old:
            return False
        return bool(self._write(scripts.SWAP_SETTINGS, self.settings_key, text or b"", encode(new)))

    def tables(self) -> Iterator[tuple[str, str]]:
        for member in self.server.command("SMEMBERS", self.tables_key):
            database, name = map(unquote, member.decode().split("/"))
            yield database, name

    def table(self, database: str, name: str) -> RedisTable:
        return RedisTable(self, f"{quote(database)}/{quote(name)}")

    def kv_keys(self) -> list[str]:
        return [key.decode() for key in self.server.command("HKEYS", self._kv_key)]

    def kv_get(self, key: str) -> bytes | None:
        return self.server.command("HGET", self._kv_key, key)  # type: ignore[no-any-return]

    def kv_set(self, key: str, value: bytes | None) -> bool:
        values = [] if value is None else [value]
        return bool(self._write(scripts.SET_PAIR, self._kv_key, key, *values) == 2)
