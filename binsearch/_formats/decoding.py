"""Has pyarrow decode one piece of one column at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from .._arrow_import import import_column
from .._column import Column
from .._decoded import DecodedPieces
from .._extras import require
from .._files import Bytes, BytesReader
from ..errors import Error, FormatError

if TYPE_CHECKING:
    from .arrow import Layout


@contextmanager
def reporting(contents: Bytes, what: str) -> Iterator[Any]:
    """Gives pyarrow, and turns its complaints into errors that name the file."""
    pyarrow = require("pyarrow", f"decoding {contents.label}")
    try:
        yield pyarrow
    except Error:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, StopIteration) as error:
        for file in contents.files:
            file.check()
        reason = " ".join(str(error).split())
        raise FormatError(f"{contents.label}: {what} cannot be decoded: {reason!r}") from error


def cached(
    contents: Bytes,
    names: Sequence[str],
    rows: Sequence[int],
    decode: Callable[[Any, int, int], Any],
) -> DecodedPieces:
    def load(piece: int, position: int) -> tuple[Column, int]:
        with reporting(contents, f"chunk {piece} of {names[position]!r}") as pyarrow:
            values = decode(pyarrow, piece, position)
            if len(values) != rows[piece]:
                raise ValueError(f"it has {len(values)} rows and should have {rows[piece]}")
        for file in contents.files:
            file.check()
        label = f"column {names[position]!r} of {contents.label}"
        return import_column(values, label), values.get_total_buffer_size()

    return DecodedPieces(load)


def compressed_arrow(layout: Layout, format: str, names: Sequence[str]) -> DecodedPieces:
    contents, messages = layout.contents, layout.messages
    idle_readers: list[list[Any]] = [[] for _ in names]  # opening one reads the whole footer

    def spliced(piece: int) -> bytes:
        """A stream has no index, so this makes one of its schema, dictionaries and one batch."""
        batch = layout.batches[piece]
        before = messages[~layout.is_batch & (messages["start"] < batch["start"])]
        spans = [
            (0, messages["start"][0]),
            *((each["start"], each["stop"]) for each in [*before, batch]),
        ]
        return b"".join(contents.read(int(start), int(stop - start)) for start, stop in spans)

    def decode(pyarrow: Any, piece: int, position: int) -> Any:
        options = pyarrow.ipc.IpcReadOptions(included_fields=[position], use_threads=False)
        if format == "Arrow":
            try:
                reader = idle_readers[position].pop()
            except IndexError:
                reader = pyarrow.ipc.open_file(BytesReader(contents), options=options)
            batch = reader.get_batch(piece)
            idle_readers[position].append(reader)
        else:
            batch = pyarrow.ipc.open_stream(spliced(piece), options=options).read_next_batch()
        batch.validate(full=True)
        return batch.column(0)

    return cached(contents, names, layout.batches["rows"].tolist(), decode)
