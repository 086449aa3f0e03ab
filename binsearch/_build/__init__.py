"""Building a sorted file from files of any size."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .. import _formats
from .._dataset.folder_columns import folder_values
from .._formats.reader import Source
from .._runtime.messages import option
from .._search.key import KeySpec, describe_key, resolve_key
from .._storage.atomic import temporary_beside
from .._storage.blob import STANDARD_INPUT, FileBlob, Path, is_path
from .._storage.listing import is_shards, list_shards
from .._table.opening import open_source
from ..errors import ArgumentError, FormatError
from . import batching
from .options import TextOptions as TextOptions

GUESSED_OBJECT_BYTES = 64
IN_MEMORY_SHARE = 8  # sorting in memory holds the rows several times over


@contextmanager
def _scratch_folder(path: Path) -> Iterator[str]:
    """Beside the output, as the system's own temporary folder may be memory."""
    folder = temporary_beside(path)
    try:
        try:
            os.mkdir(folder, 0o700)
        except OSError as error:
            error.filename = os.fspath(path)
            raise
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def has_header(path: Path) -> bool:
    blob = FileBlob.open(path)
    if blob.read(0, 4) == b"PK\3\4":
        raise FormatError(f"{blob.label} is a zip file or a workbook; unpack it, or save it as CSV")
    return _formats.identify(blob) is not None


def save_pipe(pipe: Path, path: str) -> str:
    is_input = pipe == STANDARD_INPUT  # which is no file on Windows
    with (
        open(0 if is_input else pipe, "rb", closefd=not is_input) as source,
        open(path, "wb") as file,
    ):
        shutil.copyfileobj(source, file)
    return path


def _check_folder_columns(root: str, path: str) -> None:
    """Only the folders right above a file with a header become columns."""
    folders = os.path.relpath(path, root).split(os.sep)[:-1]
    kept = len(folder_values(path)) if has_header(path) else 0
    if sum(folder.find("=") > 0 for folder in folders) > kept:
        raise ArgumentError(
            f"the values in the folder names of {path!r} would be lost; read the folder with "
            "DuckDB to keep them, or pass a pattern of the files to do without"
        )


def _list_inputs(data: Any, output: Path, scratch: str) -> list[str]:
    if is_shards(data):
        paths = list(map(os.fsdecode, list_shards(data)[0]))
        if is_path(data) and os.path.isdir(data):
            _check_folder_columns(os.fsdecode(data), paths[0])
        is_among_them = os.path.exists(output) and any(
            os.path.samefile(output, path) for path in paths
        )
        if is_among_them and is_path(data) and len(paths) > 1:
            raise ArgumentError(
                f"the output {os.fsdecode(output)!r} is one of the inputs, so its rows could be "
                "doubled; write it elsewhere, or remove it first"
            )
        return paths
    if os.path.isfile(data):
        return [os.fsdecode(data)]
    saved = os.path.join(scratch, "input")  # a pipe can be read only once
    return [save_pipe(data, saved)]


def _fits_in_memory(source: Source, memory: int) -> bool:
    row_bytes = sum(GUESSED_OBJECT_BYTES if t.dtype.hasobject else t.width for t in source.types)
    stored = sum(file.size for file in source.files)
    return max(source.rows * (row_bytes + 16), 4 * stored) * IN_MEMORY_SHARE < memory


def build(
    path: Path,
    format: str,
    data: Any,
    key: KeySpec | None,
    types: Mapping[str, str],
    budget: int,
    options: TextOptions,
    default_types: Mapping[str, str] | None = None,
) -> None:
    """default_types take the place of inference, for those of their columns that a text has."""
    options.check()
    if not isinstance(types, Mapping):
        raise ArgumentError(f"{option('types')} takes a dict from column to type, not {types!r}")
    with _scratch_folder(path) as scratch:
        inputs = _list_inputs(data, path, scratch)
        kinds = {has_header(each): each for each in inputs}
        if len(kinds) > 1:
            raise ArgumentError(
                f"{kinds[False]!r} is text and {kinds[True]!r} is not; convert the text first"
            )
        if True in kinds:
            if options._replace(names=None) != TextOptions():
                raise ArgumentError(f"{inputs[0]!r} is not text, so options for text do not apply")
            given = inputs if is_shards(data) else inputs[0]
            source = open_source(given, key, as_listed=True, names=options.names)
            parts = resolve_key(source, key)
            in_order = not types and batching.is_ascending(source, parts)
            if in_order or (not types and _fits_in_memory(source, budget)):
                batching.write_source(path, format, source, parts, in_order, budget)
                return
            from .text.sorting import write_sorted
            from .text.stored import StoredRows

            stored = StoredRows(source, types, scratch, budget)
            write_sorted(path, format, stored, describe_key(source.names, parts), scratch, budget)
            return
        from .text.rows import TextRows
        from .text.sorting import write_sorted
        from .text.values import Misfit

        unsigned = format == "binsrc"
        rows = TextRows(inputs, key, types, options, scratch, budget, unsigned, default_types or {})
        try:
            write_sorted(path, format, rows, key, scratch, budget)
        except Misfit:
            rows.look_closer()
            write_sorted(path, format, rows, key, scratch, budget)
