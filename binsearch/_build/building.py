"""Builds a sorted file from rows in memory, or from files of any size."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .._dataset.folder_columns import folder_values
from .._formats.detection import identify
from .._runtime.messages import option
from .._search.key import KeySpec, resolve_key
from .._search.opening import open_reader
from .._storage.atomic import temporary_beside
from .._storage.blob import STANDARD_INPUT, FileBlob, Path, is_path
from .._storage.listing import is_shards, list_shards
from .._table.table import Table
from ..errors import ArgumentError, FormatError
from . import batching
from .options import TextOptions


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
    return identify(blob) is not None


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
    if not is_path(data) and not (isinstance(data, (list, tuple)) and data and is_path(data[0])):
        if types or options._replace(names=None) != TextOptions():
            raise ArgumentError("types and the options for text apply only to the path of a file")
        given = open_reader(data, key, as_listed=True, names=options.names)
        is_own_key = isinstance(data, Table) and key is None
        parts = data._searcher.parts if is_own_key else resolve_key(given, key)
        batching.write_rows(path, format, given, parts, budget)
        return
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
        reader = None
        if True in kinds:
            if options._replace(names=None) != TextOptions():
                raise ArgumentError(f"{inputs[0]!r} is not text, so options for text do not apply")
            files = inputs if is_shards(data) else inputs[0]
            reader = open_reader(files, key, as_listed=True, names=options.names)
            if not types:
                batching.write_rows(path, format, reader, resolve_key(reader, key), budget)
                return
        from .text import sorting  # which needs DuckDB

        if reader:
            sorting.write_converted(path, format, reader, key, types, scratch, budget)
        else:
            text = inputs, key, types, options, scratch, budget, format == "binsrc"
            sorting.write_text(
                path, format, sorting.TextRows(*text, default_types or {}), key, budget
            )
