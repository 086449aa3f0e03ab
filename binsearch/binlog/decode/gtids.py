"""Sets of GTIDs. A source is a GTID's text up to its number: "UUID:", "UUID:tag:" or "0-1-"."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Self

import numpy as np

from ..._columns.types import Array
from ...errors import ArgumentError

type Span = tuple[int, int]  # of numbers, both included
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
TAG, SPAN = r"[a-z_]\w*", r"\d{1,19}(?:-\d{1,19})?"


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        elif first <= last:
            merged.append((first, last))
    return merged


def _without(spans: list[Span], others: list[Span]) -> Iterable[Span]:
    at = 0
    for first, last in spans:
        while at < len(others) and others[at][0] <= last:
            yield first, others[at][0] - 1
            first = max(first, others[at][1] + 1)
            if first > last:
                break
            at += 1
        yield first, last


def is_of_mariadb(source: str) -> bool:
    return source.endswith("-")


class GtidSet:
    def __init__(self, spans: Mapping[str, Iterable[Span]] = {}) -> None:
        self.spans = {name: own for name in sorted(spans) if (own := _merged(spans[name]))}

    @classmethod
    def parse(cls, text: str, is_state: bool = False) -> Self:
        """In a state, each of MariaDB's GTIDs also stands for those before it."""
        spans: dict[str, list[Span]] = {}
        for item in filter(None, re.split(r"(?:[,\s]|\\n)+", text.lower())):
            if own := re.fullmatch(r"(\d+-\d+-)(\d{1,20})", item):
                spans.setdefault(own[1], []).append((1 if is_state else int(own[2]), int(own[2])))
                continue
            if not re.fullmatch(f"{UUID}((:{TAG})?:{SPAN})+", item):
                raise ArgumentError(
                    f"{item!r:.100} is not a set of GTIDs, such as UUID:5-9:12 or 0-1-5,0-1-6"
                )
            server, *parts = item.split(":")
            source = f"{server}:"
            for part in parts:
                if not part[0].isdigit():
                    source = f"{server}:{part}:"
                    continue
                first, last = int(part.partition("-")[0]), int(part.rpartition("-")[2])
                if first > last:
                    raise ArgumentError(f"the GTIDs {part} must have the lower number first")
                spans.setdefault(source, []).append((first, last))
        return cls(spans)

    @classmethod
    def as_state(cls, source: str, numbers: Array) -> Self:
        """What a server has executed once it has those."""
        if is_of_mariadb(source):
            return cls({source: [(1, int(numbers.max()))]})
        numbers = np.sort(numbers)
        breaks = np.flatnonzero(np.diff(numbers) > 1)
        firsts, lasts = numbers[np.append(0, breaks + 1)], numbers[np.append(breaks, -1)]
        return cls({source: zip(firsts.tolist(), lasts.tolist())})

    def holds(self, source: str, numbers: Array) -> Array:
        firsts, lasts = np.array([(1, 0), *self.spans.get(source, ())], np.uint64).T
        at = firsts[1:].searchsorted(numbers, "right")
        return (at > 0) & (numbers <= lasts[at])  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        return bool(self.spans)

    def __or__(self, other: GtidSet) -> GtidSet:
        both = {name: own + other.spans.get(name, []) for name, own in self.spans.items()}
        return GtidSet(other.spans | both)

    def __sub__(self, other: GtidSet) -> GtidSet:
        return GtidSet({n: _without(own, other.spans.get(n, [])) for n, own in self.spans.items()})

    def __and__(self, other: GtidSet) -> GtidSet:
        return self - (self - other)

    def __str__(self) -> str:
        """As the server prints a state. MariaDB has no way to spell other ranges."""
        items = []
        for server, sources in groupby(self.spans, lambda source: source.partition(":")[0]):
            if is_of_mariadb(server):
                spans = self.spans[server]
                items += [f"{server}{a} to " * (1 < a < b) + f"{server}{b}" for a, b in spans]
                continue
            parts = [server]
            for source in sources:
                parts += source.split(":")[1:-1]
                parts += [f"{a}-{b}" if a < b else f"{a}" for a, b in self.spans[source]]
            items.append(":".join(parts))
        return ",".join(items)
