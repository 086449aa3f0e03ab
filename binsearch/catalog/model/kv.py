"""What both backends' key-value stores share."""

from abc import abstractmethod
from collections.abc import Iterator, MutableMapping
from typing import Any

from ...errors import ArgumentError, KeyTypeError, MissingKeyError


def checked_pair(key: Any, value: Any = b"") -> tuple[str, bytes]:
    if not isinstance(key, str) or not isinstance(value, (bytes, bytearray, memoryview)):
        raise KeyTypeError(
            f"keys must be str and values bytes, not {type(key).__name__} and "
            f"{type(value).__name__}"
        )
    try:
        key.encode()
    except UnicodeEncodeError:
        raise ArgumentError(f"the key {key!r:.80} is not valid Unicode") from None
    return key, bytes(value)


class KeyValues(MutableMapping[str, bytes]):
    @abstractmethod
    def _keys(self) -> list[str]: ...

    @abstractmethod
    def _get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def _set(self, key: str, value: bytes | None) -> bool:
        """None deletes. Gives whether the key was there."""

    def __getitem__(self, key: str) -> bytes:
        value = self._get(checked_pair(key)[0])
        if value is None:
            raise MissingKeyError(f"the catalog's kv lacks {key!r}")
        return value

    def __setitem__(self, key: str, value: bytes) -> None:
        self._set(*checked_pair(key, value))

    def __delitem__(self, key: str) -> None:
        if not self._set(checked_pair(key)[0], None):
            raise MissingKeyError(f"the catalog's kv lacks {key!r}")

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._keys()))

    def __len__(self) -> int:
        return len(self._keys())

    def __repr__(self) -> str:
        return "<the kv of a binsearch catalog>"
