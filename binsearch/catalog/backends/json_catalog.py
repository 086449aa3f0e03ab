"""A catalog in folders: its tables, and its kv.json."""

import base64
import json
import os
from collections.abc import Iterator

from ..._runtime.messages import printable
from ..._storage.atomic import make_folders, replacing
from ...errors import FormatError
from ..model.kv import KeyValues
from ..model.layers import Layers, Places
from .json_table import JsonTable
from .sqlite import locked


class JsonKeyValues(KeyValues):
    def __init__(self, path: str, durable: bool) -> None:
        self._path, self._durable = path, durable

    def _load(self) -> dict[str, bytes]:
        try:
            with open(self._path, "rb") as file:
                pairs = json.load(file).items()
            return {key: base64.b64decode(text or "", validate=True) for key, text in pairs}
        except FileNotFoundError:
            return {}
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise FormatError(f"{printable(self._path)} is damaged: {error}; repair it") from None

    def _keys(self) -> list[str]:
        return list(self._load())

    def _get(self, key: str) -> bytes | None:
        return self._load().get(key)

    def _set(self, key: str, value: bytes | None) -> bool:
        make_folders(os.path.dirname(self._path), self._durable)
        with locked(self._path):
            pairs = self._load()
            was_there = pairs.pop(key, None) is not None
            pairs |= {} if value is None else {key: value}
            texts = {key: base64.b64encode(value).decode() for key, value in pairs.items()}
            with replacing(self._path, durable=self._durable) as file:
                file.write(json.dumps(texts).encode())
        return was_there


class JsonStore:
    def __init__(self, root: str, layers: Layers, durable: bool, grace: int) -> None:
        self.label = printable(root)
        self.kv: KeyValues = JsonKeyValues(os.path.join(root, "kv.json"), durable)
        self._layers, self._durable, self._grace = layers, durable, grace

    def tables(self) -> Iterator[tuple[str, str]]:
        return self._layers.tables()

    def table(self, database: str, name: str) -> JsonTable:
        return JsonTable(Places(self._layers, database, name), self._durable, self._grace)
