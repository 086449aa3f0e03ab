"""binsearch.write: sorts where needed, and replaces the file in one step."""

__lazy_modules__ = ["binsearch._build.building", "binsearch._build.options"]

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .._runtime.settings import memory_option
from .._search.key import KeySpec
from .._storage.blob import Path, is_path
from .._storage.urls import located
from ..errors import ArgumentError
from .building import build
from .options import TextOptions

FORMATS = ("binsrc", "arrow", "feather", "npy", "parquet", "bin")


def write(
    path: Path,
    data: Any,
    key: KeySpec | None = None,
    *,
    keep: Literal["all", "first", "last"] = "all",
    columns: Sequence[str | int] | str | None = None,
    format: str | None = None,
    types: Mapping[str, str] | None = None,
    memory: int | str | None = None,
    names: Sequence[str] | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    header: bool | None = None,
    skip: int | None = None,
    encoding: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    null: str | Sequence[str] | None = None,
    comment: str | Sequence[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Writes data in ascending order of its key. Equal keys keep their order.

    The options from `delimiter` to `comment` describe a text file. The manual's page on text files
    explains them.

    Args:
        path: The file or the URL to write.
        data: Anything that `open` takes, or the path of a CSV, TSV or JSON Lines file. Files may be
            larger than memory. A list may mix all of these, and its sorted members are merged.
        key: As for `open`. Arrow and Parquet record it. In other formats it must lead the columns.
        keep: "first" or "last" keeps one row for each key, by the order of the inputs. So
            `write(path, [path, updates], key, keep="last")` is an upsert.
        columns: The only columns to write, in that order.
        format: "binsrc", "arrow", "feather", "npy", "parquet" or "bin". The default is the suffix.
        types: For a file, the type of some columns, such as `{"sha1": "hex", "address": "ip"}`.
        memory: How much sorting a file may use, such as "2GiB".
        names: New names for the columns.
        storage_options: As for `open`, where the output or an input is a URL.
    """
    if not is_path(path) and not isinstance(path, bytes):
        raise ArgumentError(f"write takes a path first, not {type(path).__name__}")
    path, data = located(path, storage_options), located(data, storage_options)
    chosen = (format or os.path.splitext(os.fsdecode(path))[1]).lower().removeprefix(".")
    if chosen not in FORMATS:
        fault = f"{chosen!r} is not a format that binsearch writes"
        fault = fault if chosen else "the output's name has no suffix"
        raise ArgumentError(f"{fault}; use the suffix or the format {', '.join(FORMATS)}")
    options = TextOptions(
        names, delimiter, quote, header, skip, encoding, date_format, decimal, null, comment
    )
    budget = memory_option(memory)
    build(path, chosen, data, key, types or {}, budget, options, columns=columns, keep=keep)
