"""Where a dump's definition of a table fits among the log's statements about that table.

Nothing says when the dump was made. So each moment is tried, and what all that fit agree on counts.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Literal, NamedTuple

from . import alterations
from .definitions import Definition, DoesNotApply
from .statements import Statement

IMPOSSIBLE = Definition((), None)  # what a statement leaves of a table that it does not apply to

Timeline = list[Definition | None]


class Transition(NamedTuple):
    """What one statement does to one table."""

    kind: Literal["created", "altered", "dropped", "unknown"]
    created: Definition | None = None
    alteration: alterations.Alteration | None = None
    statement: Statement | None = None


class _State(NamedTuple):
    table: Definition | None
    exists: bool = True


def _onward(state: _State, transition: Transition) -> _State:
    if transition.kind == "created" and (state.exists or transition.created == IMPOSSIBLE):
        raise DoesNotApply
    if state.table and transition.alteration:
        return _State(alterations.apply(state.table, transition.alteration))
    return _State(transition.created, transition.kind in ("created", "altered"))


def _backward(state: _State, transition: Transition) -> _State:
    table, created = state.table, transition.created
    is_other = table and created and created.columns and not created.may_be(table)
    if table and (transition.kind == "dropped" or is_other):
        raise DoesNotApply
    if table and transition.alteration:
        return _State(alterations.take_back(table, transition.alteration))
    return _State(None)


def _walks(
    dump: _State,
    transitions: Sequence[Transition],
    step: Callable[[_State, Transition], _State],
    bits: Sequence[int],
) -> list[dict[_State, int]]:
    """For each moment, the states that the dump leads to, with a bit for each moment it does from.

    Walks that reach the same state go on as one, so the work grows only with the transitions.
    """
    found = [{dump: bits[0]}]
    for transition, bit in zip(transitions, bits[1:]):
        following = defaultdict[_State, int](int)
        for state, starts in found[-1].items():
            with suppress(DoesNotApply):
                following[step(state, transition)] |= starts
        following[dump] |= bit
        found.append(following)
    return found


def _agreed(ours: Definition | None, theirs: Definition | None) -> Definition | None:
    return ours.shared_with(theirs) if ours and theirs else None


def place_dump(table: Definition, transitions: Sequence[Transition]) -> Timeline:
    """The definition before the first transition, and after each. Empty if no moment fits."""
    bits = [1 << moment for moment in range(len(transitions) + 1)]
    onward = _walks(_State(table), transitions, _onward, bits)
    backward = _walks(_State(table), transitions[::-1], _backward, bits[::-1])
    fits = sum(onward[-1].values()) & sum(backward[-1].values())  # those that reach both ends
    if not fits:
        return []
    return [
        reduce(_agreed, (state.table for own in sides for state in own if own[state] & fits))
        for sides in zip(onward, backward[::-1])
    ]
