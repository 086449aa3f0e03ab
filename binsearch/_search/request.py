"""A question about keys, in the form that csrc/python/index.c reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _core
from ..errors import ArgumentError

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
RANGE = Request(_core.RANGE)  # gives starts and stops


def choice(name: str, value: object, options: Sequence[str]) -> int:
    if not isinstance(value, str) or value not in options:
        raise ArgumentError(f"{name} must be {' or '.join(map(repr, options))}, not {value!r}")
    return options.index(value)


def boxed(answer: Any) -> Any:
    """An array as it is, and the answer for one key as Python's value."""
    return answer if answer.ndim else None if answer == MISSING else answer.item()
