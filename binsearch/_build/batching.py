"""Hands rows to a sink in order and in batches of the right size."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from .._columns import gather
from .._columns.column import joined
from .._formats.reader import Reader
from .._runtime.progress import Progress
from .._search.key import Part, candidate_keys
from .._search.opening import searcher_for
from .._storage.blob import Path
from ..errors import NotSortedError
from .sink import Sink
from .sorter import UNLIMITED, Batch, Sorter, grouped

BATCH_BYTES = 32 << 20
ARROW_BATCH_BYTES = 1 << 30  # one batch gives each column a view
PARQUET_GROUP_ROWS = 1 << 20


def is_ascending(reader: Reader, parts: Sequence[Part]) -> bool:
    """Whether sorting would leave every row in its place. A search also takes nulls first."""
    searcher = searcher_for(reader, parts)
    try:
        order = searcher.prepare()
    except NotSortedError:
        return False
    if order.descending or order.key.by_entry != next(candidate_keys(reader, parts)).by_entry:
        return False
    later_parts = (
        reader.between(part.position, *span)
        for span in pairwise(reader.spans([None]).tolist())
        for part in parts[1:]
    )
    return searcher.first == 0 and not any(column.may_have_nulls for column in later_parts)


def batch_limits(format: str, memory: int) -> tuple[int, int]:
    """The most rows, and about the most bytes."""
    size = min(ARROW_BATCH_BYTES if format in ("arrow", "feather") else BATCH_BYTES, memory // 16)
    return PARQUET_GROUP_ROWS if format == "parquet" else UNLIMITED, size


def regrouped(
    batches: Iterable[Batch], most_rows: int, most_bytes: int, copy: bool = False
) -> Iterator[Batch]:
    """Cuts and joins batches, since each becomes a chunk of the file."""
    for group in grouped(batches, most_rows, most_bytes):
        yield [
            gather.take(column, None) if copy or len(column.chunks) > 1 else column
            for column in joined(group)
        ]


def write_sorted(
    sink: Sink, batches: Iterable[Batch], label: str, rows: int | None, memory: int, spills: bool
) -> None:
    """`rows` is for the progress bar. Rows that are in memory already gain nothing by spilling."""

    def measured() -> Iterator[Batch]:
        with Progress(f"Reading {os.path.basename(label)}") as progress:
            for batch in batches:
                sink.measure(batch)
                yield batch
                progress(sorter.rows, rows)

    # Beside the output, as the system's own temporary folder may be memory.
    folder = os.path.dirname(os.path.realpath(os.fsdecode(sink.path)))
    limits = batch_limits(sink.format, memory)
    with Sorter(sink.types, sink.parts, memory if spills else UNLIMITED, folder) as sorter:
        sorter.add(measured())
        sink.write(sorter.rows, regrouped(sorter.batches(*limits), *limits))


def write_rows(path: Path, format: str, reader: Reader, parts: Sequence[Part], memory: int) -> None:
    sink = Sink(path, format, reader.names, reader.types, parts)
    if not is_ascending(reader, parts):
        write_sorted(sink, reader.batches(), reader.label, reader.rows, memory, bool(reader.files))
        return
    for columns in reader.batches() if sink.needs_lengths else ():
        sink.measure(columns)
    # pyarrow gets copies, as it would crash on a mapped file that was cut short.
    sink.write(reader.rows, regrouped(reader.batches(), *batch_limits(format, memory), copy=True))
