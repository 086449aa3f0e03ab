"""A question about keys, in the form that csrc/python/index.c reads."""

from typing import Any, NamedTuple

from .. import _core

MISSING = -(2**63)
BACKWARD, FORWARD, NEAREST = range(3)


class Request(NamedTuple):
    question: int
    after: bool = False
    missing: int = MISSING
    direction: int = BACKWARD
    allow_exact: bool = True
    tolerance: tuple[int, int, float] | None = None
    end_inclusive: bool = False
    detail: Any = None  # INTERVAL: the ends as a target. LOOKUP: column, dtype and fill.


LEFT = Request(_core.POSITION)
RIGHT = Request(_core.POSITION, after=True)
FIND = Request(_core.FIND)
CONTAINS = Request(_core.CONTAINS)
