"""The changes of some transactions, with the markers among them."""

from collections.abc import Callable, Iterator

from ... import _core
from ..decode.records import Change
from .engine import Engine, Tables
from .index import Selection
from .markers import Marker, interleaved, wanted_markers

BATCH_BYTES = 1 << 15  # few enough objects to stay in the cache

type Read[Batch] = Callable[[Engine, _core.Reader], Batch]


def as_objects(engine: Engine, reader: _core.Reader) -> list[Change]:
    return reader.changes(engine.makers, BATCH_BYTES)


def checked_markers(
    engine: Engine, selection: Selection, names: Tables, is_whole: bool = True
) -> list[Marker]:
    """Raises if the rows would not tell the truth. Unless `is_whole`, more rows will follow."""
    engine.check_rows_tell_all(selection, names)
    engine.check_where(selection, names, is_whole)
    return [] if engine.rows_only else wanted_markers(engine, selection, names)


def batches[Batch](
    engine: Engine, selection: Selection, names: Tables, markers: list[Marker], read: Read[Batch]
) -> Iterator[Batch | list[Change]]:
    """What `read` makes of the rows, which is false for none, with the markers in between."""
    resolve = engine.resolver(names)
    for part in interleaved(engine.groups(selection), markers):
        if isinstance(part, Marker):
            yield [part.change(engine.index)]
        else:
            yield from engine.batches(part, resolve, lambda reader: read(engine, reader))
