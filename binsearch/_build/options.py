"""What a caller may say about a text file."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.messages import option
from ..errors import ArgumentError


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

    def check(self) -> None:
        for name in ("delimiter", "quote", "encoding", "date_format", "decimal"):
            if not isinstance(value := getattr(self, name), str | None):
                raise ArgumentError(f"{option(name)} takes a string, not {value!r}")
        if not isinstance(self.header, bool | np.bool_ | None):
            raise ArgumentError(f"{option('header')} takes True or False, not {self.header!r}")
        if not isinstance(self.skip, int | np.integer | None) or (self.skip or 0) < 0:
            raise ArgumentError(f"{option('skip')} takes a number of rows, not {self.skip!r}")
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
    def null_texts(self) -> list[str]:
        if isinstance(self.null, (list, tuple, set)):
            return list(map(str, self.null))
        return [] if self.null is None else [str(self.null)]
