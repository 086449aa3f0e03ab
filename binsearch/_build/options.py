"""What a caller may say about the rows to write, and about a text file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.messages import option
from .._search.key import Bits, KeySpec
from ..errors import ArgumentError, ColumnError

KEEPS = ("all", "first", "last")


class Wanted(NamedTuple):
    """Which rows and columns to write, and in what order."""

    key: KeySpec | None
    columns: Sequence[str | int] | str | None = None
    keep: str = "all"

    def check(self) -> None:
        if not isinstance(self.keep, str) or self.keep not in KEEPS:
            raise ArgumentError(f"{option('keep')} takes one of {KEEPS}, not {self.keep!r}")
        if self.columns is not None and not self.chosen:
            raise ArgumentError(f"{option('columns')} needs at least one column")

    @property
    def key_names(self) -> list[str]:
        parts = self.key if isinstance(self.key, (tuple, list)) else [self.key]
        columns = [part.column if isinstance(part, Bits) else part for part in parts]
        return [column for column in columns if isinstance(column, str)]

    @property
    def chosen(self) -> list[str | int]:
        if isinstance(self.columns, (str, int)):
            return [self.columns]
        return [] if self.columns is None else list(self.columns)

    def places(self, names: Sequence[str], label: str) -> list[int]:
        """Where the columns to write are among an input's."""
        places = []
        for column in self.chosen:
            if isinstance(column, str) and names.count(column) > 1:
                raise ColumnError(f"{label} has several columns named {column!r}; give a position")
            if isinstance(column, str) and column in names:
                places.append(names.index(column))
            elif isinstance(column, (int, np.integer)) and -len(names) <= column < len(names):
                places.append(int(column) % len(names))
            else:
                raise ColumnError(f"{label} has no column {column!r}; its columns are {names}")
        for name in self.key_names if places else ():
            if name in names and all(names[at] != name for at in places):
                raise ColumnError(f"{option('columns')} leaves out {name!r}, a part of the key")
        return places or list(range(len(names)))


class TextOptions(NamedTuple):
    names: Sequence[str] | None = None
    delimiter: str | None = None
    quote: str | None = None
    header: bool | None = None
    skip: int | None = None
    encoding: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    null: str | Sequence[str] | None = None
    comment: str | Sequence[str] | None = None

    def check(self) -> None:
        for name in ("delimiter", "quote", "encoding", "date_format", "decimal"):
            if not isinstance(value := getattr(self, name), str | None):
                raise ArgumentError(f"{option(name)} takes a string, not {value!r}")
        if not isinstance(self.header, bool | np.bool_ | None):
            raise ArgumentError(f"{option('header')} takes True or False, not {self.header!r}")
        if not isinstance(self.skip, int | np.integer | None) or (self.skip or 0) < 0:
            raise ArgumentError(f"{option('skip')} takes a number of rows, not {self.skip!r}")
        if not all(isinstance(own, str) and re.fullmatch("[^\r\n]+", own) for own in self.comments):
            raise ArgumentError(
                f"{option('comment')} takes what such a line begins with, not {self.comment!r}"
            )
        codes = re.findall("%-?(.)", self.date_format or "")
        needs = {"M": "HI", "d": "mbBh"}
        if codes.count("m") > 1 or any(set(codes).isdisjoint(needs.get(c, c)) for c in codes):
            raise ArgumentError(
                f"{option('date_format', self.date_format)} needs one month (%m) for its day, "
                "and an hour for its minutes (%M)"
            )

    @property
    def given_names(self) -> list[str]:
        return [self.names] if isinstance(self.names, str) else list(self.names or ())

    @property
    def comments(self) -> list[str]:
        if self.comment is None:
            return []
        return list(self.comment) if isinstance(self.comment, (list, tuple)) else [self.comment]  # type: ignore[list-item]

    @property
    def null_texts(self) -> list[str]:
        if isinstance(self.null, (list, tuple, set)):
            return list(map(str, self.null))
        return [] if self.null is None else [str(self.null)]
