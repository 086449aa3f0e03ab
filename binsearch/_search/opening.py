"""Chooses the reader for whatever a caller passes, and the searcher for a reader."""

__lazy_modules__ = ["binsearch._search.routing", "binsearch._search.shards"]

from collections.abc import Sequence
from typing import Any

from .._dataset.sources import read_source
from .._formats.reader import Reader
from .._storage.listing import is_shards
from .key import KeySpec, Part
from .mapped import MappedSearcher
from .routing import RoutedSearcher
from .searcher import Order, Searcher
from .shards import read_shards


def open_reader(
    source: Any, key: KeySpec | None, *, as_listed: bool = False, threads: int = 0, **options: Any
) -> Reader:
    if (
        hasattr(source, "__next__")
        and not hasattr(source, "read")
        and not hasattr(source, "__arrow_c_stream__")
    ):
        source = list(source)  # as Path.glob gives
    if not is_shards(source):
        return read_source(source, **options)
    return read_shards(source, key, as_listed, threads, options)


def searcher_for(
    reader: Reader,
    parts: Sequence[Part],
    assume_sorted: bool = False,
    threads: int = 0,
    inherited: Order | None = None,
) -> Searcher:
    kind = MappedSearcher if reader.is_mapped else RoutedSearcher
    return kind(reader, parts, assume_sorted, threads, inherited)
