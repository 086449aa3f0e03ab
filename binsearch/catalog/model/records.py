"""The values that a catalog takes and gives."""

import datetime
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._storage.blob import Path

Time = int | np.integer[Any] | np.datetime64 | datetime.datetime
Duration = float | datetime.timedelta | np.timedelta64
PlanKind = Literal["merge", "move", "drop"]


class Layer(NamedTuple):
    """A folder or a URL. Files leave it `ttl` seconds after they came; None or 0 is never."""

    name: str
    path: Path
    ttl: Duration | None = None


class MergeLevel(NamedTuple):
    """Files that have waited `delay` seconds are merged, up to `max_bytes` of them at a time."""

    delay: Duration
    max_bytes: int


class Entry(NamedTuple):
    """A file of a table. The catalog gives times back as Unix nanoseconds.

    Attributes:
        path: `date=YYYY-MM-DD/hour=HH/NAME`, below the table's `data` folder.
        min_time: The time of its earliest row, which may lie outside the folder's hour.
        max_time: The time of its latest row.
        layer: The default is the first. One path may be live in several layers.
        chunk_time: When it was written. Delays and TTLs count from then. The default is the time of
            the commit.
        min: For some columns, a lower bound on their values.
        max: For some columns, an upper bound.
        source: Where a registered file really lies.
        managed: Whether plans may merge, move and delete it.
        source_mtime: In nanoseconds, or for an object a digest of its ETag. With the size, it tells
            whether a registered file has changed.
    """

    path: str
    min_time: Any
    max_time: Any
    size_bytes: int = 0
    row_count: int = 0
    layer: str | None = None
    chunk_time: Any = None
    min: Mapping[str, Any] | None = None
    max: Mapping[str, Any] | None = None
    writer_id: str = ""
    source: str | None = None
    managed: bool = True
    source_mtime: int | None = None

    def __hash__(self) -> int:
        return hash(self[:6])  # the bounds are dicts


class Plan(NamedTuple):
    """Work that is leased to one worker: write `inputs` to `path` in `layer`, then finish.

    A drop has no path: delete its inputs. A move with no path is an expiry: only finish it.
    """

    id: str
    inputs: tuple[Entry, ...]
    path: str | None
    layer: str | None
    kind: PlanKind
