"""Where a dump's definition of a table fits among the log's statements about that table.

Nothing says when the dump was made. So each moment is tried, and what all that fit agree on counts.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Literal, NamedTuple

from . import _alterations
from ._definitions import Definition, DoesNotApply

MOST_HAPPENINGS = 300  # for one table; the work grows with their square
IMPOSSIBLE = Definition((), None)  # what a statement leaves of a table that it does not apply to

Timeline = list[Definition | None]


class Happening(NamedTuple):
    kind: Literal["created", "altered", "dropped", "unknown"]
    created: Definition | None = None
    alteration: _alterations.Alteration | None = None


def _onward(table: Definition | None, happenings: Sequence[Happening]) -> Timeline:
    timeline, exists = [table], True
    for each in happenings:
        if each.kind == "created" and (exists or each.created == IMPOSSIBLE):
            raise DoesNotApply
        exists = each.kind in ("created", "altered")
        last = timeline[-1]
        timeline.append(
            _alterations.apply(last, each.alteration) if last and each.alteration else each.created
        )
    return timeline


def _backward(table: Definition, happenings: Sequence[Happening]) -> Timeline:
    timeline: Timeline = [table]
    for each in reversed(happenings):
        last = timeline[-1]
        is_other = last and each.created and each.created.columns and not each.created.may_be(last)
        if last and (each.kind == "dropped" or is_other):
            raise DoesNotApply
        timeline.append(
            _alterations.take_back(last, each.alteration) if last and each.alteration else None
        )
    return timeline[::-1]


def _agreed(ours: Definition | None, theirs: Definition | None) -> Definition | None:
    return ours.shared_with(theirs) if ours and theirs else None


def place_dump(table: Definition, happenings: Sequence[Happening]) -> Timeline:
    """The definition before the first happening, and after each."""
    timelines = []
    for count in range(len(happenings) + 1 if len(happenings) <= MOST_HAPPENINGS else 0):
        with suppress(DoesNotApply):
            timelines.append(
                _backward(table, happenings[:count])[:-1] + _onward(table, happenings[count:])
            )
    return [reduce(_agreed, versions) for versions in zip(*timelines)] or [None] * (
        len(happenings) + 1
    )
