"""Where a dump's definition of a table fits among the log's statements about that table.

Nothing says when the dump was made. So each moment is tried, and what all that fit agree on counts.
"""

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


class _Walks:
    """From the dump at every moment to one end of the log.

    Walks that reach the same state go on as one, so the work grows only with the transitions.
    """

    def __init__(
        self,
        dump: _State,
        transitions: Sequence[Transition],
        step: Callable[[_State, Transition], _State],
    ) -> None:
        self._dump = dump
        self._steps: list[dict[_State, _State]] = []
        states = [dump]
        for transition in transitions:
            self._steps.append({})
            for state in states:
                with suppress(DoesNotApply):
                    self._steps[-1][state] = step(state, transition)
            states = list(dict.fromkeys([*self._steps[-1].values(), dump]))
        arriving = set(states)
        self.arrives = [True]  # for each moment, whether nothing contradicts the walk from it
        for steps in reversed(self._steps):
            arriving = {state for state, following in steps.items() if following in arriving}
            self.arrives.append(dump in arriving)
        self.arrives.reverse()

    def states(self, starts: Sequence[bool]) -> list[list[_State]]:
        """At each moment, where the walks from the chosen moments are."""
        found = [[self._dump] * starts[0]]
        for steps, is_start in zip(self._steps, starts[1:]):
            moved = [steps[state] for state in found[-1]]
            found.append(list(dict.fromkeys(moved + [self._dump] * is_start)))
        return found


def _agreed(ours: Definition | None, theirs: Definition | None) -> Definition | None:
    return ours.shared_with(theirs) if ours and theirs else None


def place_dump(table: Definition, transitions: Sequence[Transition]) -> Timeline:
    """The definition before the first transition, and after each. Empty if no moment fits."""
    onward = _Walks(_State(table), transitions, _onward)
    backward = _Walks(_State(table), transitions[::-1], _backward)
    fits = [ahead and behind for ahead, behind in zip(onward.arrives, backward.arrives[::-1])]
    if not any(fits):
        return []
    return [
        reduce(_agreed, (state.table for state in earlier + later))
        for earlier, later in zip(onward.states(fits), backward.states(fits[::-1])[::-1])
    ]
