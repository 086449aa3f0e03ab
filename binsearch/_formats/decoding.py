"""Has pyarrow decode one piece of one column at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._columns.arrow_import import import_column
from .._columns.column import Column
from .._runtime.extras import require
from .._storage.blob import Blob, BlobFile
from ..errors import Error, FormatError
from .piece_cache import DecodedPieces

if TYPE_CHECKING:
    from .arrow import Layout


@contextmanager
def reporting(blob: Blob, what: str) -> Iterator[Any]:
    """Gives pyarrow, and turns its complaints into errors that name the file."""
    pyarrow = require("pyarrow", f"decoding {blob.label}")
    try:
        yield pyarrow
    except Error:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, StopIteration) as error:
        blob.check()
        reason = " ".join(str(error).split())
        raise FormatError(f"{blob.label}: {what} cannot be decoded: {reason!r}") from error


def cached(
    blob: Blob,
    names: Sequence[str],
    rows: Sequence[int],
    decode: Callable[[Any, int, int], Any],
) -> DecodedPieces:
    def load(piece: int, position: int) -> tuple[Column, int]:
        with reporting(blob, f"chunk {piece} of {names[position]!r}") as pyarrow:
            values = decode(pyarrow, piece, position)
            if len(values) != rows[piece]:
                raise ValueError(f"it has {len(values)} rows and should have {rows[piece]}")
        blob.check()
        label = f"column {names[position]!r} of {blob.label}"
        return import_column(values, label), values.get_total_buffer_size()

    return DecodedPieces(load)


def compressed_arrow(layout: Layout, format: str, names: Sequence[str]) -> DecodedPieces:
    blob, messages = layout.blob, layout.messages
    idle_readers: list[list[Any]] = [[] for _ in names]  # opening one reads the whole footer

    def spliced(piece: int) -> bytes:
        """A stream has no index, so this makes one of its schema, dictionaries and one batch."""
        batch = layout.batches[piece]
        before = messages[~layout.is_batch & (messages["start"] < batch["start"])]
        spans = [
            (0, messages["start"][0]),
            *((each["start"], each["stop"]) for each in [*before, batch]),
        ]
        return b"".join(blob.read(int(start), int(stop - start)) for start, stop in spans)

    def decode(pyarrow: Any, piece: int, position: int) -> Any:
        options = pyarrow.ipc.IpcReadOptions(included_fields=[position], use_threads=False)
        if format == "Arrow":
            try:
                reader = idle_readers[position].pop()
            except IndexError:
                reader = pyarrow.ipc.open_file(BlobFile(blob), options=options)
            batch = reader.get_batch(piece)
            idle_readers[position].append(reader)
        else:
            batch = pyarrow.ipc.open_stream(spliced(piece), options=options).read_next_batch()
        batch.validate(full=True)
        return batch.column(0)

    return cached(blob, names, layout.batches["rows"].tolist(), decode)
