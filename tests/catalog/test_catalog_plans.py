"""Plans on both backends. A number in a name is that of a fault of GigAPI's."""

import datetime
import pickle

import pytest
from catalogs import entry, folder, merged, names

from binsearch.catalog import ConflictError, MergeLevel

AT_ONCE = [MergeLevel(0, 100)]


def test_merges_wait_and_keep_to_one_folder_and_level(catalog, wait):
    levels = [MergeLevel(10, 100), MergeLevel(datetime.timedelta(minutes=1), 100)]
    table = catalog(merge_levels=levels).table("db", "t")
    table.commit([entry("a"), entry("b"), entry("c", 1), entry("d", level=2), entry("e", level=2)])
    table.commit([entry(name, level=3) for name in "xy"] + [entry("user's", managed=False)])
    assert table.plan_merge() is None
    wait(11)
    plan = table.plan_merge()
    assert names(plan.inputs) == ["a", "b"] and table.plan_merge() is None
    assert plan.path.startswith(folder(0)) and plan.path.endswith(".2.parquet")
    wait(50)
    assert table.plan_merge(level=1) is table.plan_merge(level=3) is None
    assert names(table.plan_merge("default", 2).inputs) == ["d", "e"]


def test_12_the_size_cap_and_level_0(catalog):
    table = catalog(merge_levels=AT_ONCE).table("db", "t")
    sizes = [500, 95, 60, 60, 40, 30, 10]
    table.commit([entry(n, first=n, size_bytes=size) for n, size in enumerate(sizes)])
    plans = list(iter(table.plan_merge, None))
    assert [[each.size_bytes for each in plan.inputs] for plan in plans] == [[60, 40], [60, 30, 10]]
    with pytest.raises(ValueError, match="level 0"):
        table.plan_merge(level=0)


def test_4_12_a_lease_lasts_runs_out_and_never_doubles_rows(catalog, wait):
    one, two = (catalog(merge_levels=AT_ONCE, lease=60).table("db", "t") for _ in "12")
    one.commit([entry("a", row_count=1), entry("b", row_count=2)])
    first = one.plan_merge()
    wait(50)
    one.renew(first)
    wait(50)
    assert two.plan_merge() is None
    wait(11)
    second = two.plan_merge()
    assert second.inputs == first.inputs and second.path != first.path
    with pytest.raises(ConflictError, match="another"):
        one.renew(first)
    one.finish(pickle.loads(pickle.dumps(second)), merged(second))
    for plan in first, second:
        with pytest.raises(ConflictError):
            two.finish(plan, merged(plan))
    assert [each.row_count for each in one.entries()] == [3]
    assert [each.path for each in one.plan_drop().inputs] == [first.path]  # the loser's output


def test_18_a_plan_whose_input_was_removed_or_replaced(catalog):
    table = catalog(merge_levels=AT_ONCE).table("db", "t")
    table.commit([entry(name) for name in "abc"])
    for change in [{"remove": [entry("a")]}, {"add": [entry("b", row_count=9)]}]:
        plan = table.plan_merge()
        table.commit(**change)
        with pytest.raises(ConflictError, match="no longer live"):
            table.finish(plan, merged(plan))
    assert names(plan.inputs) == names(table.entries()) == ["b", "c"]


def test_a_result_must_be_the_planned_file(catalog):
    table = catalog(merge_levels=AT_ONCE).table("db", "t")
    table.commit([entry("a"), entry("b")])
    plan = table.plan_merge()
    for result in None, entry("other"):
        with pytest.raises(ValueError):
            table.finish(plan, result)
    table.release(plan)
    assert table.plan_merge().inputs == plan.inputs


def test_12_17_moves_and_expiry(catalog, wait):
    table = catalog(100, 1000).table("db", "t")
    table.commit([entry("a", level=9, min={"v": 1}), entry("user's", managed=False)])
    assert table.plan_move() is None
    wait(101)
    plan = table.plan_move("hot")
    assert table.plan_move() is None and plan.layer == "cold" and plan.path.endswith(".9.parquet")
    table.finish(plan)
    assert table.get(plan.path, "cold").min == {"v": 1} and len(table.entries()) == 2
    wait(999)
    assert table.plan_move() is None
    wait(2)
    plan = table.plan_move()
    assert plan.path is plan.layer is None
    table.finish(plan)
    assert names(table.entries()) == ["user's"]
    wait(3600)
    assert sorted(plan.layer for plan in iter(table.plan_drop, None)) == ["cold", "hot"]


def test_a_ttl_of_0_is_never(catalog, wait):
    table = catalog(0).table("db", "t")
    table.commit([entry("a", chunk_time=0)])
    assert table.plan_move() is None


def test_3_10_11_19_drops(catalog, wait):
    table = catalog().table("db", "t")
    table.commit([entry("a"), entry("b"), entry("user's", managed=False)])
    table.commit(remove=[*table.entries(), entry("unknown")])
    table.commit([entry("b")])
    table = catalog().table("db", "t")
    wait(3599)
    assert table.plan_drop() is None
    wait(2)
    plan = table.plan_drop()
    assert names(plan.inputs) == ["a"] and table.plan_drop() is None
    with pytest.raises(ConflictError, match="deleting"):
        table.commit([entry("c", 1), entry("a")])
    wait(601)
    table.finish(table.plan_drop())
    wait(10**6)
    assert table.plan_drop() is None and names(table.entries()) == ["b"]


def test_no_drop_names_a_file_outside_the_roots(catalog, tmp_path):
    table = catalog(grace=0).table("db", "t")
    sources = ["outside", "hot/../outside", "hot/link/file", "hot/kv.json", "hot/inside"]
    (tmp_path / "hot").mkdir()
    (tmp_path / "hot/link").symlink_to(tmp_path)
    table.commit([entry(n, source=f"{tmp_path}/{source}") for n, source in enumerate(sources)])
    table.commit(remove=table.entries())
    assert list(map(table.locate, table.plan_drop().inputs)) == [f"{tmp_path}/hot/inside"]


def test_a_layer_that_is_left_out_does_not_turn_a_move_into_an_expiry(catalog):
    catalog(1, None).table("db", "t").commit([entry("a", chunk_time=0)])
    with pytest.raises(ValueError, match="'cold'"):
        catalog(1).table("db", "t").plan_move()
