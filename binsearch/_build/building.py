"""Builds a sorted file from rows in memory, or from files of any size."""

__lazy_modules__ = ["binsearch._storage.stores"]

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

from .._dataset.folder_columns import folder_values
from .._formats.detection import identify
from .._runtime.messages import option, printable
from .._runtime.parallel import WAITING_THREADS, in_order
from .._runtime.progress import Progress
from .._search.key import KeySpec, resolve_key
from .._storage.atomic import temporary_beside
from .._storage.blob import STANDARD_INPUT, Path, is_path
from .._storage.listing import is_shards, list_shards
from .._storage.opening import open_blob
from .._storage.stores import Object
from .._storage.urls import Url, located
from ..errors import ArgumentError, FormatError, RangeError
from . import batching
from .inputs import Inputs, open_inputs
from .options import TextOptions, Wanted


@contextmanager
def _scratch_folder(path: Path) -> Iterator[str]:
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
    blob = open_blob(path)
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


def _within_reach(source: Any, folder: str) -> Any:
    """Text is downloaded, and so is a file that its server gives only whole."""
    if not isinstance(source, Url):
        return source
    with suppress(RangeError):
        source.opened = open_blob(source)
        if has_header(source):
            return source
    os.mkdir(folder)
    path = os.path.join(
        folder, re.sub(r"[^\w.=-]", "_", os.path.basename(source))[-100:].lstrip(".")
    )
    with open(path, "wb") as file, Progress(f"Fetching {printable(source)}", "B") as progress:
        Object(source).download(file, progress)
    return path


def _is_same_file(first: Path, second: Any) -> bool:
    if isinstance(first, Url) or isinstance(second, Url):
        return bool(first == second)
    return os.path.exists(first) and os.path.samefile(first, second)


def _list_inputs(data: Any, output: Path, scratch: str) -> list[Any]:
    """Paths as text, and whatever else a list holds as it is."""
    if is_shards(data):
        paths = [os.fsdecode(each) if is_path(each) else each for each in list_shards(data)[0]]
        if is_path(data) and (os.path.isdir(data) or (isinstance(data, Url) and "*" not in data)):
            _check_folder_columns(os.fsdecode(data), paths[0])
        if is_path(data) and paths[1:] and any(_is_same_file(output, path) for path in paths):
            raise ArgumentError(
                f"the output {os.fsdecode(output)!r} is one of the inputs, so its rows could be "
                "doubled; write it elsewhere, or remove it first"
            )
    elif isinstance(data, Url) or os.path.isfile(data):
        paths = [os.fsdecode(data)]
    else:
        return [save_pipe(data, os.path.join(scratch, "input"))]  # a pipe can be read only once
    folders = [os.path.join(scratch, f"fetched-{at}") for at in range(len(paths))]
    threads = WAITING_THREADS // 4 if Url in map(type, paths) else 1
    return list(in_order(lambda pair: _within_reach(*pair), [*zip(paths, folders)], threads))


def _write_inputs(path: Path, format: str, inputs: Inputs, keep: str, budget: int) -> None:
    parts, names = resolve_key(inputs.whole, inputs.key), inputs.whole.names
    is_guessed = keep != "all" and inputs.key is None and len(names) > 1
    if is_guessed and any(_is_same_file(path, f.path) for f in inputs.whole.files if f.path):
        raise ArgumentError(
            f"no input records a key, and rows that share a {names[0]!r} would be lost for good; "
            f"name the key with {option('key')}"
        )
    inputs.check_key(names, parts)
    batching.write_rows(path, format, inputs.whole, inputs.members, parts, budget, keep)


def _names_paths(data: Any) -> bool:
    is_list = isinstance(data, (list, tuple)) and is_shards(data)
    return any(map(is_path, data)) if is_list else is_path(data)


def _with_text_converted(
    sources: Sequence[Any],
    are_text: Sequence[bool],
    wanted: Wanted,
    types: Mapping[str, str],
    options: TextOptions,
    scratch: str,
    budget: int,
) -> list[Any]:
    """Text becomes Arrow files, with the types of the other inputs where it has their columns."""
    from .text import sorting, values  # which need DuckDB

    others = [source for source, is_text in zip(sources, are_text) if not is_text]
    model = open_inputs(others, Wanted(None), None).whole
    known = {n: own for n, type in zip(model.names, model.types) if (own := values.name_of(type))}
    converted: list[Any] = []
    for is_text, pairs in groupby(zip(sources, are_text), lambda pair: pair[1]):
        group = [source for source, _ in pairs]
        if is_text:
            rows = sorting.TextRows(
                group, wanted, types, options, scratch, budget, False, known, is_partial=True
            )
            group = [os.path.join(scratch, f"{len(converted)}-{os.path.basename(group[0])[:40]}")]
            sorting.write_as_read(group[0], rows)
        converted += group
    return converted


def build(
    path: Path,
    format: str,
    data: Any,
    key: KeySpec | None,
    types: Mapping[str, str],
    budget: int,
    options: TextOptions,
    default_types: Mapping[str, str] | None = None,
    *,
    columns: Sequence[str | int] | str | None = None,
    keep: str = "all",
) -> None:
    """default_types take the place of inference, for those of their columns that a text has."""
    wanted = Wanted(key, columns, keep)
    wanted.check()
    data = located(data)
    if not _names_paths(data):
        if types or options._replace(names=None) != TextOptions():
            raise ArgumentError("types and the options for text apply only to the path of a file")
        _write_inputs(path, format, open_inputs(data, wanted, options.names), keep, budget)
        return
    options.check()
    if not isinstance(types, Mapping):
        raise ArgumentError(f"{option('types')} takes a dict from column to type, not {types!r}")
    with _scratch_folder(path) as scratch:
        sources = _list_inputs(data, path, scratch)
        are_text = [isinstance(each, str) and not has_header(each) for each in sources]
        if all(are_text):
            from .text import sorting  # which needs DuckDB

            text = sources, wanted, types, options, scratch, budget, format == "binsrc"
            rows = sorting.TextRows(*text, default_types or {})
            sorting.write_text(path, format, rows, wanted, budget)
            return
        if any(are_text):
            sources = _with_text_converted(
                sources, are_text, wanted, types, options, scratch, budget
            )
            types, options = {}, TextOptions()
        if options._replace(names=None) != TextOptions():
            name = next(each for each in sources if isinstance(each, str))
            raise ArgumentError(f"{name!r} is not text, so options for text do not apply")
        files = sources if is_shards(data) else sources[0]
        if types:
            from .text import sorting

            inputs = open_inputs(files, Wanted(key, keep=keep), options.names)
            sorting.write_converted(path, format, inputs, wanted, types, scratch, budget)
        else:
            _write_inputs(path, format, open_inputs(files, wanted, options.names), keep, budget)


def read_as_listed(
    data: Path,
    scratch: str,
    key: Sequence[str],
    types: Mapping[str, str],
    budget: int,
    options: TextOptions,
    default_types: Mapping[str, str],
    other_type: str | None,
) -> Any:
    """What `open` takes for an input, with its rows in their own order. Text goes to `scratch`."""
    options.check()
    data, saved = located(data), os.path.join(scratch, "rows")
    sources = _list_inputs(data, saved, scratch)
    if all(map(has_header, sources)):
        if types or options != TextOptions():
            raise ArgumentError(f"{sources[0]!r} is not text, so options for text do not apply")
        return sources if is_shards(data) else sources[0]
    from .text import sorting  # which needs DuckDB

    text = sources, Wanted(key), types, options, scratch, budget, False, default_types
    sorting.write_as_read(saved, sorting.TextRows(*text, other_type=other_type))
    return saved
