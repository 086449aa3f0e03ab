"""Both backends against a plain model, through two handles."""

import itertools

from catalogs import HOUR, START, entry, merged
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from binsearch.catalog import ConflictError

LEASE, GRACE, TTL = 100, 1000, 300
OFFSETS = st.sampled_from([-30 * HOUR, -1, 0, 1, HOUR - 1, HOUR, 26 * HOUR, 60 * HOUR])
ENTRIES = st.builds(
    lambda name, hour, ends, layer, value, size: entry(
        name, hour, *sorted(ends), layer=layer, size_bytes=size, row_count=size
    )._replace(min={"v": value}, max={"v": value + 1}),
    st.sampled_from("abcd"),
    st.sampled_from([0, 49]),
    st.tuples(OFFSETS, OFFSETS),
    st.sampled_from(["hot", "hot", "cold"]),
    st.integers(0, 5),
    st.integers(1, 6),
)
HANDLES = st.integers(0, 1)


def place(each):
    return each.layer, each.path


def test_stateful(catalog, wait):
    numbers = itertools.count()

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            name, options = str(next(numbers)), {"lease": LEASE, "grace": GRACE, "durable": False}
            self.tables = [
                catalog(TTL, TTL, merge_levels=[(0, 10)] * 2, **options).table("db", name)
                for _ in "12"
            ]
            self.live, self.removed, self.plans, self.now = {}, {}, [], 0

        def retire(self, entries):
            for each in entries:
                if self.live.pop(place(each), None):
                    self.removed[place(each)] = self.now

        @rule(
            handle=HANDLES, add=st.lists(ENTRIES, max_size=5), remove=st.lists(ENTRIES, max_size=2)
        )
        def commit(self, handle, add, remove):
            self.tables[handle].commit(add, remove)
            for each in add:
                self.live[place(each)] = each
                self.removed.pop(place(each), None)
            self.retire(remove)

        @rule(seconds=st.sampled_from([131, 331, 1031]))
        def time_passes(self, seconds):
            wait(seconds)
            self.now += seconds

        @rule(handle=HANDLES, kind=st.sampled_from(["merge", "move"]))
        def plan(self, handle, kind):
            if plan := getattr(self.tables[handle], f"plan_{kind}")():
                assert all(place(each) in self.live for each in plan.inputs)
                assert sum(each.size_bytes for each in plan.inputs) <= 10
                for other, since in self.plans:
                    is_whole = all(self.tables[0].get(e.path, e.layer) == e for e in other.inputs)
                    if since == self.now and is_whole:
                        assert not {*map(place, other.inputs)} & {*map(place, plan.inputs)}
                self.plans.append((plan, self.now))

        @precondition(lambda self: self.plans)
        @rule(handle=HANDLES, choice=st.integers(0, 9))
        def finish(self, handle, choice):
            plan, since = self.plans.pop(choice % len(self.plans))
            table, result = (
                self.tables[handle],
                plan.path and merged(plan)._replace(layer=plan.layer),
            )
            is_whole = all(table.get(each.path, each.layer) == each for each in plan.inputs)
            try:
                table.finish(plan, result)
            except ConflictError:
                assert not is_whole or since < self.now
                return
            assert is_whole
            self.retire(plan.inputs)
            self.live |= {place(result): result} if result else {}

        @rule(handle=HANDLES)
        def drop(self, handle):
            due = {each for each, since in self.removed.items() if since + GRACE <= self.now}
            dropped = set()
            for plan in iter(self.tables[handle].plan_drop, None):
                dropped.update(map(place, plan.inputs))
                self.tables[handle].finish(plan)
            assert dropped & self.removed.keys() == due and not dropped & self.live.keys()
            self.removed = {each: since for each, since in self.removed.items() if each not in due}

        @rule(handle=HANDLES, after=OFFSETS, before=OFFSETS, value=st.integers(0, 7))
        def query(self, handle, after, before, value):
            found = self.tables[handle].query(
                START + after, START + before, where={"v": (value, None)}
            )
            assert sorted(map(place, found)) == sorted(
                key
                for key, each in self.live.items()
                if max(each.min_time, START + after) <= min(each.max_time, START + before)
                and (not each.max or each.max["v"] >= value)
            )

        def teardown(self):
            for table in self.tables:
                assert {place(e): e._replace(chunk_time=None) for e in table.entries()} == self.live
                assert table.folders() == sorted({path[:23] for _, path in self.live})

    quick = settings(
        max_examples=40, stateful_step_count=40, deadline=None, derandomize=True, database=None
    )
    run_state_machine_as_test(Machine, settings=quick)
