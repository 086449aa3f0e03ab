"""Every question in every container, against bisect. test_isas.py repeats this on each ISA."""

import pickle
import random
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from model import (
    CONTAINERS,
    FORMATS,
    NUMBERS,
    TYPES,
    WITH_DISTANCE,
    distance,
    holds_nulls,
    in_every_container,
    is_decoded,
    key_forms,
    random_table,
    store,
)

import binsearch as bs

NO_ROW = 2**32 - 1  # the default for the column "row", which is unsigned so that BINSRC1 holds it
TYPES_IN_FILES = [(name, format) for format, names in FORMATS.items() for name in names]
TYPES_IN_SHARDS = [  # a sixth of the types for each kind of shard, taken in turn
    (name, container)
    for at, (container, names) in enumerate(CONTAINERS.items())
    if container not in FORMATS
    for name in (
        names if container in ("promoted shards", "remote") else names[at % min(len(names), 6) :: 6]
    )
]


@pytest.fixture
def rng(request, monkeypatch):
    """Seeded by the test's name.

    A decoded table that is asked often keeps its key in memory, and then routes no key to a
    piece. So most tests leave it no room for that.
    """
    rng = random.Random(request.node.name)
    if rng.random() < 0.85:
        monkeypatch.setenv("BINSEARCH_DECODED_BYTES", "1")
    return rng


def some_forms(rng, container, keys, names):
    """Every form of the keys, or one of them where each call has to decode."""
    forms = list(key_forms(keys, names))
    return [rng.choice(forms)] if is_decoded(container) else forms


def lies_within(value, low, high, inclusive):
    """A bound that is a shorter tuple is compared with as many parts."""
    after = (
        low is None
        or value[: len(low)] > low
        or (value[: len(low)] == low and inclusive in ("both", "left"))
    )
    before = (
        high is None
        or value[: len(high)] < high
        or (value[: len(high)] == high and inclusive in ("both", "right"))
    )
    return after and before


def check_searches(rng, container, table, model, keys, names, offset=0):
    """The table begins at `offset` in the one that was stored."""
    left = [model.position(key) for key in keys]
    right = [model.position(key, "right") for key in keys]
    first = [model.find(key) for key in keys]
    last = [model.find(key, "last") for key in keys]
    values = [NO_ROW if row < 0 else offset + row for row in first]
    for form in some_forms(rng, container, keys, names):
        assert table.searchsorted(form).tolist() == left
        assert table.searchsorted(form, "right").tolist() == right
        assert table.find(form, missing=-1).tolist() == first
        assert table.find(form, "last", missing=-1).tolist() == last
        assert table.contains(form).tolist() == [row >= 0 for row in first]
        assert table.count(form).tolist() == np.subtract(right, left).tolist()
        assert [rows.tolist() for rows in table.equal_range(form)] == [left, right]
        assert table.lookup(form, "row", default=NO_ROW).tolist() == values
    assert table.take(first, "row", NO_ROW)["row"].tolist() == values
    step = 27 if is_decoded(container) else 8
    for key, start, stop, row, value in list(zip(keys, left, right, first, values))[::step]:
        one = key[0] if len(key) == 1 else key
        assert table.searchsorted(one) == start
        assert table.equal_range(one) == (start, stop)
        assert table.count(one) == stop - start
        assert table.find(one) == (None if row < 0 else row)
        assert table.find(one, "last") == (None if row < 0 else stop - 1)
        assert (one in table) is (row >= 0)
        assert table.lookup(one, "row", default=NO_ROW) == value


@pytest.mark.parametrize(("name", "container"), TYPES_IN_FILES + TYPES_IN_SHARDS)
def test_one_column(tmp_path, rng, name, container):
    sizes = [rng.randrange(2), rng.randint(2, 70), rng.choice([256, 1000, 3001])]
    if is_decoded(container):
        sizes = [sizes[1], *rng.choice([[], [], [0], [1], [256]])]
    for rows in sizes:
        table, model, keys = random_table(rng, tmp_path, container, [name], rows)
        check_searches(rng, container, table, model, keys, [name])


@in_every_container(3)
def test_composite_keys_and_their_prefixes(tmp_path, rng, container, seed):
    names = rng.choices(CONTAINERS[container], k=rng.choice([2, 2, 3, 4]))
    rows = [9, 40, rng.choice([300, 300, 2500])][seed]
    table, model, keys = random_table(rng, tmp_path, container, names, rows)
    for parts in {len(names), rng.randint(1, len(names))}:
        prefixes = [key[:parts] for key in keys]
        check_searches(rng, container, table, model, prefixes, names[:parts])


@in_every_container(2)
def test_slices(tmp_path, rng, container, seed):
    names = rng.choices(CONTAINERS[container], k=1 + seed)
    table, model, keys = random_table(rng, tmp_path, container, names, 40)
    offset = 0
    for _ in range(2):  # the second is a slice of a slice
        row = model.first + rng.randrange(len(model.rows))
        start, stop = rng.randint(0, row), rng.randint(row + 1, len(table))
        table, model, offset = table[start:stop], model.slice(start, stop), offset + start
        assert table["row"].tolist() == list(range(offset, offset + stop - start))
        check_searches(rng, container, table, model, keys, names, offset)


@in_every_container(3)
def test_between_and_its_slices(tmp_path, rng, container, seed):
    names = rng.choices(CONTAINERS[container], k=rng.choice([1, 1, 2]))
    table, model, keys = random_table(rng, tmp_path, container, names, [30, 300][seed % 2])
    for inclusive in ("both", "left", "right", "neither") * 2:
        low, high = (rng.choice([*keys[::9], None]) for _ in range(2))
        low, high = (bound and bound[: rng.randint(1, len(names))] for bound in (low, high))
        expected = [
            at
            for at, row in enumerate(model.rows, model.first)
            if lies_within(row, low, high, inclusive)
        ]
        part = table.between(low, high, inclusive)
        assert part["row"].tolist() == expected
        for row in expected[:1] + expected[-1:]:
            key = model.rows[row - model.first]
            assert part.lookup(key, "row") == model.find(key)


@in_every_container(4)
def test_asof(tmp_path, rng, container, seed):
    held = CONTAINERS[container]
    names = [*rng.choices(held, k=seed % 2), rng.choice([n for n in held if n in WITH_DISTANCE])]
    table, model, keys = random_table(rng, tmp_path, container, names, rng.choice([20, 200]))
    keys = keys[::2]
    for direction in ("backward", "forward", "nearest"):
        gaps = sorted(distance(a[-1], b[-1]) for a, b in pairwise(keys))
        tolerance = rng.choice([None, rng.choice(gaps[:20])])
        exact = rng.random() < 0.6
        expected = [model.asof(key, direction, tolerance, exact) for key in keys]
        for form in some_forms(rng, container, keys, names):
            assert table.asof(form, direction, tolerance, exact, missing=-1).tolist() == expected
        for key, row in list(zip(keys, expected))[::5]:
            assert table.asof(key, direction, tolerance, exact) == (None if row < 0 else row)


@pytest.mark.parametrize("direction", ["backward", "forward", "nearest"])
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("tolerance", [None, pd.Timedelta(3, "s")])
def test_asof_agrees_with_pandas(direction, exact, tolerance):
    rng = np.random.default_rng(1)

    def frame(rows):
        times = pd.to_datetime(rng.integers(0, 3000, rows), unit="s", utc=True)
        return pd.DataFrame({"symbol": rng.choice(list("ABCDEFG"), rows), "time": times})

    quotes = frame(3000).sort_values(["symbol", "time"], ignore_index=True)
    trades = frame(2000)
    table = bs.open(quotes, ("symbol", "time"))
    rows = table.asof((trades.symbol, trades.time), direction, tolerance, exact, missing=-1)
    joined = pd.merge_asof(
        trades.reset_index(names="trade").sort_values("time"),
        quotes.reset_index(names="quote").sort_values("time", kind="stable"),
        on="time",
        by="symbol",
        direction=direction,
        tolerance=tolerance,
        allow_exact_matches=exact,
    )
    assert rows.tolist() == joined.sort_values("trade").quote.fillna(-1).astype(int).tolist()


@in_every_container(3)
def test_intervals(tmp_path, rng, container, seed):
    name = rng.choice([name for name in CONTAINERS[container] if name != "bool"])
    grouped = seed == 0
    inclusive = rng.choice(["both", "left", "right", "neither"])
    ranges = []
    for group in range(3 if grouped else 1):
        edges = sorted({TYPES[name][1](rng) for _ in range(rng.choice([6, 40, 400]))})
        step = 2 if inclusive == "both" else rng.choice([1, 2])
        ranges += [(group, *pair) for pair in zip(edges[::step], edges[1::step])]
    ranges = ranges[::-1] if rng.random() < 0.3 else ranges
    kinds = {"group": "u1", "start": name, "end": name}
    columns = {column: (list(values), kinds[column]) for column, values in zip(kinds, zip(*ranges))}
    table = store(rng, tmp_path, container, columns, ("group", "start") if grouped else "start")
    values = [TYPES[name][1](rng) for _ in range(40)] + [
        edge for each in ranges[:9] for edge in each[1:]
    ]
    keys = [(rng.randrange(4) * grouped, value) for value in values]
    expected = [
        next(
            (
                at
                for at, (group, low, high) in enumerate(ranges)
                if lies_within(key, (group, low), (group, high), inclusive)
            ),
            -1,
        )
        for key in keys
    ]
    keys = [key[not grouped :] for key in keys]
    for form in some_forms(rng, container, keys, ["u1", name][not grouped :]):
        assert table.find_interval(form, "end", inclusive, missing=-1).tolist() == expected
    for key, row in list(zip(keys, expected))[::7]:
        assert table.find_interval(key, "end", inclusive) == (None if row < 0 else row)


@pytest.mark.parametrize(("name", "container"), TYPES_IN_FILES + TYPES_IN_SHARDS)
def test_values_come_out_as_they_went_in(tmp_path, name, container):
    rng = random.Random(container + name)
    values = [TYPES[name][1](rng) for _ in range(60)]
    if holds_nulls(container):
        values[5] = values[40] = None
    columns = {"row": (list(range(60)), "u4"), "value": (values, name)}
    table = store(rng, tmp_path, container, columns, "row")

    def exported(table):
        arrow = pa.table(table)
        arrow.validate(full=True)
        return arrow["value"].to_pylist()

    assert exported(table) == values
    assert exported(table[7:45]) == values[7:45]
    assert exported(pickle.loads(pickle.dumps(table[3:]))) == values[3:]
    rows = [59, 5, 0, 0, 31]
    assert exported(table.take([*rows, -1], fill_value=None)) == [
        *(values[row] for row in rows),
        None,
    ]
    assert exported(table.take([2, -1], "value", fill_value=values[1])) == [values[2], values[1]]
    assert np.ma.getmaskarray(table["value"]).tolist() == [value is None for value in values]
    assert table.to_pandas()["value"].isna().tolist() == [value is None for value in values]
    assert sum(map(len, table.chunks("value"))) == 60
    if name != "aware":  # nanoseconds stay NumPy's
        assert [table.lookup(row, "value") for row in range(0, 60, 5)] == values[::5]
    assert "60 rows" in repr(table)
    assert " ?" not in repr(table)


@pytest.mark.parametrize("seed", range(60))
def test_the_first_row_out_of_order_is_named(tmp_path, rng, seed):
    name = [name for name in TYPES if name not in ("bool", "category")][seed % (len(TYPES) - 2)]
    values = sorted({TYPES[name][1](rng) for _ in range(600)}, reverse=seed % 3 == 0)
    row = rng.randrange(3, len(values))
    values[row] = values[row - 2]
    container = rng.choice([format for format, names in FORMATS.items() if name in names])
    table = store(rng, tmp_path, container, {"k": (values, name)}, "k")
    with pytest.raises(bs.NotSortedError, match=f"row {row} ") as caught:
        table.find(values[0])
    assert caught.value.row == row


@pytest.mark.parametrize("key_type", NUMBERS)
@pytest.mark.parametrize("column_type", NUMBERS)
def test_numbers_of_different_types_compare_exactly(column_type, key_type):
    rng = random.Random(column_type + key_type)
    column = np.sort(np.array([TYPES[column_type][1](rng) for _ in range(500)], column_type))
    keys = np.array([TYPES[key_type][1](rng) for _ in range(300)], key_type)
    exact, sought = np.array(column.tolist(), object), np.array(keys.tolist(), object)
    for side, other in [("left", "right"), ("right", "left")]:
        expected = np.searchsorted(exact, sought, side).tolist()
        assert bs.searchsorted(column, keys, side).tolist() == expected
        assert bs.searchsorted(column, keys.tolist(), side).tolist() == expected
        assert [bs.searchsorted(column, key, side) for key in keys[:20]] == expected[:20]
        if not (column_type[0] == key_type[0] == "f"):  # a table rounds these
            assert bs.open(column).searchsorted(keys, side).tolist() == expected
            assert (500 - bs.open(column[::-1]).searchsorted(keys, other)).tolist() == expected


@pytest.mark.parametrize("dtype", ["u8", ">u8", "i4", "u2", "f8", ">f4", "M8[s]", "S9"])
@pytest.mark.parametrize("rows", [2**16, 300_001])
@pytest.mark.parametrize("spread", [7, 10**9])
def test_large_batches_on_threads(dtype, rows, spread):
    rng = np.random.default_rng(rows)
    column = np.sort(rng.integers(0, spread, rows).astype(dtype))
    others = rng.integers(0, spread + 2, 50_000).astype(dtype)
    keys = np.concatenate([rng.choice(column, 50_000), others])
    chunked = pa.chunked_array(np.array_split(column, 37)) if dtype in ("u8", "i4") else column
    for side in ("left", "right"):
        expected = np.searchsorted(column, keys, side)
        assert np.array_equal(bs.open(chunked, threads=3).searchsorted(keys, side), expected)
        assert np.array_equal(bs.searchsorted(column, keys, side, threads=3), expected)
        for count in (2, 63, 700):
            assert np.array_equal(bs.searchsorted(column, keys[:count], side), expected[:count])


@pytest.mark.parametrize("dtype", ["u8", ">u4", "i8", "u1"])
def test_bit_fields(dtype):
    rng = np.random.default_rng(3)
    bits = 8 * np.dtype(dtype).itemsize
    for _ in range(10):
        width = int(rng.integers(1, bits))
        shift = int(rng.integers(0, bits - width + 1))
        stored = rng.integers(0, 256, 800 * bits // 8, dtype=np.uint8).view(dtype)
        fields = np.array([(value >> shift) & (2**width - 1) for value in stored.tolist()], "u8")
        order = np.argsort(fields)
        table = bs.open(stored[order], bs.Bits(0, shift, width))
        keys = np.concatenate([fields[:200], fields[:200] + np.uint64(1)])
        assert np.array_equal(table.searchsorted(keys), np.searchsorted(fields[order], keys))
        assert table.find(2**width) is None
