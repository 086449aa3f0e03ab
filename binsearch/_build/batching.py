"""Hands rows to a sink in order and in batches of the right size."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from .._columns import gather
from .._columns.column import joined
from .._columns.types import ORDERED
from .._formats.reader import Reader
from .._runtime.messages import option
from .._runtime.progress import Progress
from .._search.key import Part, candidate_keys
from .._search.opening import searcher_for
from .._search.picks import Batch
from .._search.sorter import UNLIMITED, Sorter, grouped
from .._storage.atomic import spill_folder
from .._storage.blob import Path
from ..errors import ArgumentError, NotSortedError
from .sink import Sink

BATCH_BYTES = 32 << 20
ARROW_BATCH_BYTES = 1 << 30  # one batch gives each column a view
PARQUET_GROUP_ROWS = 1 << 20
FEW_INPUTS = 16
LEAST_MERGED_ROWS = 1 << 16  # among many inputs; a smaller one is quicker to sort than to prove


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


def _check_networks(sink: Sink) -> None:
    """10.0.0.0/8 and 10.0.0.0/24 begin at one address."""
    key = [sink.names[part.position] for part in sink.parts]
    for name, type in zip(sink.names, sink.types):
        end = f"{name}_end"
        if type.holds_addresses and name in key and end in sink.names and end not in key:
            raise ArgumentError(
                f"{option('keep')} would take networks that share a first address for one; add "
                f"{end!r} to the key, and open the file by {name!r} alone"
            )


def write_sorted(
    sink: Sink,
    inputs: Iterable[Reader | Iterable[Batch]],
    label: str,
    rows: int | None,
    memory: int,
    keep: str,
    spills: bool = True,
) -> None:
    """Each input is a reader whose rows are in order, or batches in any order.

    `rows` is for the progress bar. Rows that are in memory already gain nothing by spilling.
    """
    if keep != "all":
        _check_networks(sink)
    readers: list[Reader] = []

    def measured(batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if keep == "all":
                sink.measure(batch)
            yield batch
            progress(sorter.rows, rows)

    def in_order() -> Iterator[Batch]:
        yield from sorter.batches(*batch_limits(sink.format, memory))
        for reader in readers:
            reader.check()

    folder = spill_folder(sink.path)
    with Sorter(sink.types, sink.parts, memory if spills else UNLIMITED, folder, keep) as sorter:
        with Progress(f"Reading {os.path.basename(label)}") as progress:
            for given in inputs:
                if not isinstance(given, Reader):
                    sorter.add(measured(given))
                    continue
                readers.append(given)
                sorter.add_sorted(given)
                for batch in given.batches() if sink.needs_lengths and keep == "all" else ():
                    sink.measure(batch)
        if keep == "all" or sink.is_arrow:
            sink.write(sorter.rows if keep == "all" else None, in_order())
            return
        kept = 0  # records follow their count and their widths, which takes a pass to learn
        for columns in in_order():
            sink.measure(columns)
            kept += columns[0].rows
        sink.write(kept, in_order())


def _by_order(
    members: Sequence[Reader], parts: Sequence[Part]
) -> Iterator[Reader | Iterable[Batch]]:
    """Each member that can be merged as it is, and the batches of those in between."""
    least_rows = 1 if len(members) <= FEW_INPUTS else LEAST_MERGED_ROWS
    types = [members[0].types[part.position] for part in parts]
    # Each input may have its own order of categories.
    has_categories = any(own.entries and own.field and own.field.flags & ORDERED for own in types)

    def can_merge(member: Reader) -> bool:
        return member.rows >= least_rows and not has_categories and is_ascending(member, parts)

    for is_merged, group in groupby(members, can_merge):
        if is_merged:
            yield from group
        else:
            yield (batch for member in list(group) for batch in member.batches())


def write_rows(
    path: Path,
    format: str,
    reader: Reader,
    members: Sequence[Reader],
    parts: Sequence[Part],
    memory: int,
    keep: str,
) -> None:
    """`reader` has the rows of the members, one after another."""
    sink = Sink(path, format, reader.names, reader.types, parts)
    inputs: Iterable[Reader | Iterable[Batch]]
    if 1 < len(members) <= FEW_INPUTS:
        inputs = _by_order(members, parts)
    elif not is_ascending(reader, parts):
        inputs = _by_order(members, parts) if members[1:] else [reader.batches()]
    elif keep != "all":
        inputs = [reader]
    else:
        for columns in reader.batches() if sink.needs_lengths else ():
            sink.measure(columns)
        # pyarrow gets copies, as it would crash on a mapped file that was cut short.
        limits = batch_limits(format, memory)
        sink.write(reader.rows, regrouped(reader.batches(), *limits, copy=True))
        return
    write_sorted(
        sink,
        inputs,
        reader.label,
        reader.rows,
        memory,
        keep,
        bool(reader.files) or reader.is_remote,
    )
