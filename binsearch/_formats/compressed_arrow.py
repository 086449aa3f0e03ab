"""Arrow IPC with compressed buffers. Only those of the columns and batches in use are read."""

import numpy as np

from .._columns.column import Column, address_of
from .._columns.types import Array
from .arrow_buffers import Layout
from .arrow_schema import Node
from .codecs import decompressor
from .decoding import DecodingReader

# By their first bytes: the codec, and how many bytes it can make of one.
FRAMES = {b"\x04\x22\x4d\x18": ("lz4", 256), b"\x28\xb5\x2f\xfd": ("zstd", 1 << 16)}


class Unpacked(Layout):
    """A compressed file's layout for one use, which decompresses the buffers that are asked for."""

    def __init__(self, layout: Layout, dictionaries: dict[bytes, Column]) -> None:
        vars(self).update(vars(layout))
        self.owner: list[Array] = []
        self._dictionaries = dictionaries

    def _unpack(self, stored: Array, where: str) -> Array:
        """A buffer begins with its full size, or with -1 if it is stored as it is."""
        if len(stored) < 8 or (full := int.from_bytes(stored[:8], "little", signed=True)) in (
            0,
            -1,
        ):
            return stored[8:]
        codec, most_ratio = FRAMES.get(stored[8:12].tobytes(), ("", 0))
        self._require(
            0 < full <= len(stored) * most_ratio, f"{where} is not compressed as it claims"
        )
        unpacked, decompress = np.empty(full, np.uint8), decompressor(codec)
        try:
            made = decompress(stored[8:], unpacked)
        except Exception:  # whatever the library raises for bad input
            made = -1
        self._require(made == full, f"{where} cannot be decompressed")
        return unpacked

    def _spans(self, batches: Array, numbers: Array, name: str) -> Array:
        spans = self.buffers[numbers]
        for span, is_compressed in zip(spans, batches["compressed"]):
            stored = np.frombuffer(self.blob.read(*span.tolist()), np.uint8)
            self.owner.append(
                self._unpack(stored, f"a buffer of {name!r} at byte {span[0]}")
                if is_compressed
                else stored
            )
            span[:] = address_of(self.owner[-1]), len(self.owner[-1])
        return spans

    def _dictionary(self, own: Array, node: Node) -> Column:
        """Every batch has need of it, so it is decompressed once."""
        if (key := own.tobytes()) not in self._dictionaries:
            self._dictionaries[key] = Layout._dictionary(
                Unpacked(self, self._dictionaries), own, node
            )
        return self._dictionaries[key]


class CompressedArrowReader(DecodingReader):
    def __init__(self, layout: Layout, format: str) -> None:
        self.label, self.format, self._layout = layout.blob.label, f"compressed {format}", layout
        self.is_remote = layout.blob.is_remote
        self._starts = np.append(0, np.cumsum(layout.batches["rows"]))
        self.schema, self.rows = layout.schema(), int(self._starts[-1])
        self._dictionaries: dict[bytes, Column] = {}

    def pieces(self, position: int | None) -> Array:
        return self._starts

    def _decode(self, position: int, piece: int) -> tuple[Column, int]:
        unpacked = Unpacked(self._layout, self._dictionaries)
        if self.is_remote:
            unpacked.blob.prefetch(*unpacked.extent(position, piece))
        column = unpacked.column(position, slice(piece, piece + 1))
        unpacked.blob.check()
        return column.labelled(self.column_label(position)), sum(map(len, unpacked.owner))
