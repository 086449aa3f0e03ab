"""binsearch.write: sorts where needed, and replaces the file in one step."""

import os
from collections.abc import Mapping
from typing import Any

from ._files import Path
from ._key import KeySpec, resolve_key
from ._open import is_path, open_source
from ._table import Table
from .errors import ArgumentError

FORMATS = ("binsrc", "arrow", "feather", "npy", "parquet", "bin")


def write(
    path: Path,
    data: Any,
    key: KeySpec | None = None,
    *,
    format: str | None = None,
    types: Mapping[str, str] | None = None,
    **text_options: Any,
) -> None:
    """Writes data in ascending order of its key. Equal keys keep their order.

    data: anything in memory that `open` takes, or the path of a file of any size: CSV, TSV,
        JSON Lines, Parquet, Arrow or any other that `open` reads.
    key: as for `open`. Arrow and Parquet record it; elsewhere it must lead the columns.
    format: "binsrc", "arrow", "feather", "npy", "parquet" or "bin". The default is the suffix.
    types: for a file, the type of some columns, such as `{"sha1": "hex", "address": "ip"}`.
    text_options: `names`, `delimiter`, `header`, `skip`, `encoding`, `date_format`,
        `decimal`, `null` and `memory`, as docs/building.md describes.
    """
    from . import _writing

    chosen = (format or os.path.splitext(os.fsdecode(path))[1]).lower().removeprefix(".")
    if chosen not in FORMATS:
        raise ArgumentError(
            f"{chosen!r} is not a format that binsearch writes; use the suffix or the format "
            f"{', '.join(FORMATS)}"
        )
    if is_path(data) or (
        isinstance(data, (list, tuple)) and data and is_path(data[0]) and os.path.exists(data[0])
    ):
        from ._build import build

        build(path, chosen, data, key, types or {}, **text_options)
        return
    if types or text_options:
        raise ArgumentError(
            f"{', '.join(text_options) or 'types'} can only be given with a file's path"
        )
    source = open_source(data, key, as_listed=True)
    parts = (
        data._searcher.parts
        if isinstance(data, Table) and key is None
        else resolve_key(source, key)
    )
    _writing.write_source(path, chosen, source, parts)
