"""A table's rows as a Dask DataFrame."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ..._columns.promotion import is_text, pa
from ..._runtime.extras import require
from ...errors import NoFilesError
from ..index.table_index import TableIndex
from ..model.names import FOLDER_LENGTH
from ..model.store import ONLY_STATE
from . import ordering, table_schema
from .reading import REMOTE_TASK_BYTES, Range, Task, groups_of, run
from .snapshot import Columns


class _DaskPart:
    """Not a tuple, which Dask would take apart."""

    def __init__(self, task: Task, order: Sequence[str]) -> None:
        self.task, self.order = task, order


def _pandas_type(type: Any) -> Any:
    """The same in every partition, with or without nulls, as Dask needs."""
    pandas = require("pandas", "to_dask")
    if pa.types.is_integer(type):
        return pandas.api.types.pandas_dtype(str(type).replace("u", "U").replace("i", "I"))
    if pa.types.is_boolean(type):
        return pandas.BooleanDtype()
    is_usual = pa.types.is_floating(type) or pa.types.is_timestamp(type) or is_text(type)
    return None if is_usual or pa.types.is_duration(type) else pandas.ArrowDtype(type)


def _load(part: _DaskPart, columns: Sequence[str] | None = None) -> Any:
    """Dask passes the columns that the rest of its work needs."""
    names = part.task.schema.names if columns is None else list(columns)
    schema = table_schema.narrowed(part.task.schema, [*names, *part.order])
    rows = run(part.task._replace(schema=schema))
    rows = ordering.in_order(rows, part.order).select(names)
    return rows.to_pandas(types_mapper=_pandas_type)


def to_dask(table: TableIndex, after: int, before: int) -> Any:
    frames = require("dask.dataframe", "to_dask")
    view = table._store.read(ONLY_STATE)
    columns = Columns(table, view, (after, before) if "schema" in view.state else None, True)
    chosen = Range(table, columns, after, before, None)
    if not chosen.order:
        raise NoFilesError(f"{table!r} has no rows, so its columns are unknown")
    hours = (list(run) for _, run in groupby(chosen.entries, lambda e: e.path[:FOLDER_LENGTH]))
    parts = [hour[part] for hour in hours for part in groups_of(hour, len(hour), REMOTE_TASK_BYTES)]
    loads = [_DaskPart(chosen.task_for(part), chosen.order) for part in parts or [[]]]
    meta = _load(_DaskPart(chosen.task_for([]), chosen.order))
    # Dask would make text of every column of objects: decimals, bytes and lists too.
    with require("dask", "to_dask").config.set({"dataframe.convert-string": False}):
        return frames.from_map(_load, loads, meta=meta, label="binsearch", enforce_metadata=False)
