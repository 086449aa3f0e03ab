"""Arrow IPC files and streams."""

__lazy_modules__ = ["binsearch._formats.compressed_arrow"]

from .._columns.column import Column
from .._columns.types import unpack_metadata
from .._storage.blob import Blob
from .arrow_buffers import Layout
from .compressed_arrow import CompressedArrowReader
from .reader import MappedReader, Reader


class ArrowReader(MappedReader):
    def __init__(self, layout: Layout, format: str) -> None:
        self.label, self.format, self.layout = layout.blob.label, format, layout
        self.schema = layout.schema()
        self.rows = int(layout.batches["rows"].sum())

    def _load(self, position: int, threads: int = 1) -> Column:
        return self.layout.column(position)


def reader_of(blob: Blob, format: str) -> Reader:
    layout = Layout(blob, format)
    blob.watch_header(int(layout.messages["body"][0]) if len(layout.messages) else 0)
    kind = CompressedArrowReader if layout.messages["compressed"].any() else ArrowReader
    reader = kind(layout, format)
    reader.metadata = unpack_metadata(layout.metadata)
    return reader
