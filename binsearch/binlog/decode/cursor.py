"""Reads the parts of events that come once for a table or a file, not once for each row."""

from ...errors import FormatError


def as_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


class Cursor:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def __len__(self) -> int:
        return len(self._data) - self._at

    def take(self, size: int) -> bytes:
        if not 0 <= size <= len(self):
            raise FormatError("an event ends before its contents do")
        self._at += size
        return self._data[self._at - size : self._at]

    def rest(self) -> bytes:
        return self.take(len(self))

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def packed(self) -> int:
        first = self.number(1)
        return first if first < 252 else self.number({252: 2, 253: 3}.get(first, 8))

    def sized(self, size_bytes: int = 0) -> bytes:
        """Bytes after their length, which is packed unless its size is given."""
        return self.take(self.number(size_bytes) if size_bytes else self.packed())

    def name(self, size_bytes: int = 0) -> str:
        return as_text(self.sized(size_bytes))

    def packed_list(self) -> list[int]:
        numbers = []
        while self:
            numbers.append(self.packed())
        return numbers
