"""Chooses the reader for whatever a caller passes, and the searcher for a reader."""

__lazy_modules__ = [
    "binsearch._search.probing",
    "binsearch._search.routing",
    "binsearch._search.shards",
]

from collections.abc import Sequence
from typing import Any

from .._dataset.sources import read_source
from .._formats.reader import Reader
from .._storage.listing import is_shards
from .._storage.urls import located
from .key import KeySpec, Part
from .mapped import MappedSearcher
from .probing import ProbingSearcher
from .routing import RoutedSearcher
from .searcher import Order, Searcher
from .shards import read_shards


def open_reader(
    source: Any, key: KeySpec | None, *, as_listed: bool = False, threads: int = 0, **options: Any
) -> Reader:
    source = located(source)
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
    kind: type[Searcher] = MappedSearcher
    if not reader.is_mapped:
        kind = ProbingSearcher if reader.is_remote else RoutedSearcher
    return kind(reader, parts, assume_sorted, threads, inherited)
