"""The questions with many answers, and `by`, in every container against plain Python."""

import pickle
import random

import numpy as np
import pyarrow as pa
import pytest
from model import (
    CONTAINERS,
    TYPES,
    WITH_DISTANCE,
    Model,
    distance,
    holds_nulls,
    in_every_container,
    key_forms,
    random_table,
    store,
)

import binsearch as bs
from binsearch._search import secondary

INCLUSIVE = ["both", "left", "right", "neither"]


@pytest.fixture
def rng(request, monkeypatch):
    rng = random.Random(request.node.name)
    if rng.random() < 0.5:
        monkeypatch.setenv("BINSEARCH_DECODED_BYTES", "1")
    return rng


def pairs(found):
    assert found[0].dtype == found[1].dtype == np.int64
    return list(zip(*(array.tolist() for array in found)))


@in_every_container(2)
def test_find_all_and_get(tmp_path, rng, container, seed):
    names = rng.choices(CONTAINERS[container], k=1 + seed)
    table, model, keys = random_table(rng, tmp_path, container, names, rng.choice([0, 30, 200]))
    expected = [
        (at, row)
        for at, key in enumerate(keys)
        for row in range(model.position(key), model.position(key, "right"))
    ]
    assert pairs(table.find_all(rng.choice(list(key_forms(keys, names))))) == expected
    for key in keys[::17]:
        row, found = model.find(key), table.get(key, "none")
        assert found == "none" if row < 0 else found["row"] == row
        if row >= 0 and "aware" not in names:
            assert tuple(found[f"k{at}"] for at in range(len(key))) == key


@pytest.mark.parametrize("name", ["text", "long text", "text view", "binary", "digest", "category"])
@pytest.mark.parametrize("seed", range(4))
def test_startswith(tmp_path, rng, name, seed):
    names = ["u1", name][seed % 2 :]
    local = [own for own in CONTAINERS if not own.startswith("remote")]
    container = rng.choice([own for own in local if name in CONTAINERS[own]])
    table, model, keys = random_table(rng, tmp_path, container, names, 200)
    for *leading, value in keys[::3]:
        start = value[: max(len(value) - rng.choice([0, 1, 3, 7, 18, 200]), 0)]
        expected = [
            at
            for at, row in enumerate(model.rows, model.first)
            if list(row[:-1]) == leading and row[-1].startswith(start)
        ]
        found = table.startswith((*leading, start) if leading else start)
        assert found["row"].tolist() == expected


def meets(row, low, high, inclusive):
    if inclusive == "both":
        return max(row[0], low) <= min(row[1], high)
    return max(row[0], low) < min(row[1], high)


def holds(row, point, inclusive):
    after = row[0] < point or (row[0] == point and inclusive in ("both", "left"))
    return after and (point < row[1] or (point == row[1] and inclusive in ("both", "right")))


def width(start, end):
    is_bytes = isinstance(start, bytes)
    return int.from_bytes(end) - int.from_bytes(start) if is_bytes else distance(start, end)


@in_every_container(4)
def test_overlaps(tmp_path, rng, container, seed, monkeypatch):
    monkeypatch.setattr("binsearch._search.overlaps.MATCHES_PER_ROW", rng.choice([0, 99, 99]))
    name, inclusive = rng.choice(CONTAINERS[container]), INCLUSIVE[seed]
    pool = [TYPES[name][1](rng) for _ in range(rng.choice([5, 30, 300]))]
    groups = rng.choice([1, 3])

    def draw():
        ends = rng.choices(pool, k=2)
        return rng.randrange(groups), *(sorted(ends) if rng.random() < 0.9 else ends)

    rows = sorted((draw() for _ in range(rng.choice([1, 20, 300]))), key=lambda row: row[:2])
    rows = rows[::-1] if rng.random() < 0.3 else rows
    if holds_nulls(container):
        rows = [row if rng.random() < 0.95 else (*row[:2], None) for row in rows]
    kinds = {"group": "u1", "start": name, "end": name}
    columns = {own: (list(values), kinds[own]) for own, values in zip(kinds, zip(*rows))}
    table = store(rng, tmp_path, container, columns, ("group", "start") if groups > 1 else "start")
    stored = list(zip(*(pa.table(table)[own].to_pylist() for own in kinds)))  # ties may move
    asked = [draw() for _ in range(40)]
    group, low, high = rng.choice(list(key_forms(asked, list(kinds.values()))))
    low = (group, low) if groups > 1 else low

    def matching(test, group, *ends):
        return [
            at
            for at, row in enumerate(stored)
            if row[0] == group and row[2] is not None and test(row[1:], *ends, inclusive)
        ]

    expected = [matching(meets, *each) for each in asked]
    assert table.count_overlaps(low, high, "end", inclusive).tolist() == list(map(len, expected))
    found = table.overlaps(low, high, "end", inclusive)
    assert pairs(found) == [(at, row) for at, own in enumerate(expected) for row in own]
    one = asked[0][:2] if groups > 1 else asked[0][1]
    assert table.count_overlaps(one, asked[0][2], "end", inclusive) == len(expected[0])
    if name in WITH_DISTANCE or "digest" in name:
        narrowest = [
            min(matching(holds, *each[:2]), key=lambda at: width(*stored[at][1:]), default=-1)
            for each in asked
        ]
        found = table.find_interval(low, "end", inclusive, keep="narrowest", missing=-1)
        assert found.tolist() == narrowest
        found = table.find_interval(one, "end", inclusive, keep="narrowest")
        assert found == (None if narrowest[0] < 0 else narrowest[0])


def test_ranges_at_the_ends_of_64_bits_and_with_nan():
    top = 2**64 - 1
    table = bs.open({"a": np.array([0, 5, top - 1], "u8"), "b": np.array([top, 5, top], "u8")})
    assert table.count_overlaps([-9, top, 5, 5.5], [-1, 2**70, 5, 6], "b").tolist() == [0, 2, 2, 1]
    assert table.find_interval([top, 5, 6], "b", keep="narrowest").tolist() == [2, 1, 0]
    table = bs.open({"a": [1.0, 2.0, np.nan], "b": [np.nan, 9.0, 9.0]})
    found = table.count_overlaps([0, np.nan, 0, None], [np.inf, 5, np.nan, 5], "b")
    assert found.tolist() == [1, 0, 0, 0]


def test_many_nested_ranges_on_threads():
    rng = np.random.default_rng(5)
    starts = np.sort(rng.integers(0, 10**7, 100_000))
    ends = starts + rng.integers(0, 300, len(starts))
    ends[[0, 777]] = 10**8
    low = rng.integers(0, 10**7, 50_000)
    which, rows = bs.open({"a": starts, "b": ends}, threads=3).overlaps(low, low + 50, "b")
    assert ((starts[rows] <= low[which] + 50) & (ends[rows] >= low[which])).all()
    assert (np.diff(which * len(starts) + rows) > 0).all()
    counts = starts.searchsorted(low + 50, "right") - np.sort(ends).searchsorted(low)
    assert np.array_equal(np.bincount(which, minlength=len(low)), counts)


@in_every_container(3)
def test_by(tmp_path, rng, container, seed, monkeypatch):
    names = rng.choices(CONTAINERS[container], k=1 + seed % 2)
    pools = [[TYPES[name][1](rng) for _ in range(rng.choice([3, 90]))] for name in names]
    data = [tuple(map(rng.choice, pools)) for _ in range(rng.choice([1, 40, 700]))]
    data += [(None,) * len(names)] * 3 * holds_nulls(container)
    rng.shuffle(data)
    columns = {"row": (list(range(len(data))), "u4")}
    columns |= {f"k{at}": ([row[at] for row in data], name) for at, name in enumerate(names)}
    if seed == 2:  # as if the rows were too many for memory
        monkeypatch.setattr(secondary, "SORT_BYTES", 2**50)
    table = store(rng, tmp_path, container, columns, "row").by(list(columns)[1:])
    order = sorted(range(len(data)), key=lambda at: (None in data[at], data[at]))
    assert table["row"].tolist() == order
    model = Model([data[at] for at in order if None not in data[at]])
    keys = [tuple(map(rng.choice, pools)) for _ in range(30)]
    form = rng.choice(list(key_forms(keys, names)))
    rows = list(map(model.find, keys))
    assert table.find(form, missing=-1).tolist() == rows
    assert table.searchsorted(form, "right").tolist() == [model.position(k, "right") for k in keys]
    assert table.lookup(form, "row", 9999).tolist() == [order[r] if r >= 0 else 9999 for r in rows]
    key = model.rows[0]
    assert table.between(key, key)["row"].tolist() == [at for at in order if data[at] == key]
    assert table.get(key)["row"] == order[0]
    assert pa.table(table[1:])["row"].to_pylist() == order[1:]
    assert pickle.loads(pickle.dumps(table))["row"].tolist() == order
    assert table.by("row")["row"].tolist() == sorted(order)
    assert "rows" in repr(table) or len(data) == 1


@pytest.mark.parametrize("suffix", ["arrow", "parquet"])
def test_an_index_is_remembered_and_never_outlives_its_file(
    tmp_path, private_cache, monkeypatch, suffix
):
    path, rows = tmp_path / f"f.{suffix}", 100_000
    values = np.random.default_rng(1).permutation(rows)
    bs.write(path, {"id": np.arange(rows), "v": values})
    assert bs.open(path).by("v").lookup(values[:50], "id").tolist() == list(range(50))
    entry = max(private_cache.iterdir(), key=lambda own: own.stat().st_size)
    assert sum(own.stat().st_size for own in private_cache.iterdir()) < 8 * rows
    with monkeypatch.context() as patched:
        patched.delattr(secondary, "_sort")
        assert bs.open(path).by("v").lookup(values[7], "id") == 7
    with open(entry, "r+b") as file:
        file.seek(8192)
        file.write(bytes(20_000))
    assert np.array_equal(bs.open(path).by("v").lookup(values, "id"), np.arange(rows))
    bs.write(path, {"id": np.arange(rows), "v": values[::-1]})
    assert bs.open(path).by("v").lookup(values[0], "id") == rows - 1


def test_by_serves_unsorted_files_and_shards_that_overlap(tmp_path):
    np.save(tmp_path / "a.npy", np.array([1, 5, 9]))
    np.save(tmp_path / "b.npy", np.array([8, 2, 5]))
    table = bs.open(tmp_path, assume_sorted=True)
    with pytest.raises(bs.NotSortedError, match=r"overlap.*by\(\)"):
        table.find(5)
    assert table.by(0)["f0"].tolist() == [1, 2, 5, 5, 8, 9]
    assert bs.open(tmp_path / "b.npy").by(0).count(8) == 1


def test_mistakes_are_named():
    table = bs.open({"k": np.zeros(10**6, int), "s": np.full(10**6, "a")})
    for call, error, message in [
        (lambda: table.get([0, 1]), TypeError, "one key"),
        (lambda: table.startswith("a"), TypeError, "no prefixes"),
        (lambda: table.overlaps(0, None, "k"), ValueError, "both its ends"),
        (lambda: table.by("nope"), KeyError, "no column 'nope'"),
        (lambda: table.overlaps(0, 1, "s"), TypeError, "'s'"),
        (lambda: table.overlaps([0, 1], [1, 2, 3], "k"), ValueError, "shape"),
        (lambda: table.find_interval(0, "k", keep="widest"), ValueError, "narrowest"),
        (lambda: table.find_all(table["k"]), MemoryError, "1,000,000,000,000 rows"),
        (lambda: table.overlaps(table["k"], 1, "k"), MemoryError, "more than the memory"),
    ]:
        with pytest.raises(error, match=message) as caught:
            call()
        assert isinstance(caught.value, bs.Error)
