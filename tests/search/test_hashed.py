"""Batches with many more keys than the table has rows, against a dict."""

import random

import numpy as np
import pyarrow as pa
import pytest

import binsearch as bs

ROWS, KEYS = 700, 5000
WORDS = {
    "short": lambda rng: "".join(rng.choices("ab\u00e9", k=rng.randrange(7))),
    "long": lambda rng: "x" * rng.randrange(40) + str(rng.randrange(99)),
    "alike for longer than is hashed": lambda rng: "y" * 300 + str(rng.randrange(999)),
}
LAYOUTS = {
    "offsets": pa.array,
    "views": lambda words: pa.array(words, pa.string_view()),
    "dictionary": lambda words: pa.array(words).dictionary_encode(),
    "NumPy": np.array,
}


def check(table, rows, keys, given):
    last = {key: row for row, key in enumerate(rows)}
    first = {key: row for row, key in reversed(list(enumerate(rows)))}
    found = [first.get(key, -1) for key in keys]
    assert table.find(given, missing=-1).tolist() == found
    assert table.find(given, "last", missing=-1).tolist() == [last.get(key, -1) for key in keys]
    assert table.contains(given).tolist() == [key in first for key in keys]
    assert table.lookup(given, "row", -1).tolist() == found


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", WORDS)
def test_text(shape, layout):
    rng = random.Random(f"{shape} {layout}")
    words = sorted((WORDS[shape](rng) for _ in range(ROWS)), reverse=rng.random() < 0.5)
    keys = [WORDS[shape](rng) for _ in range(KEYS)]
    table = bs.open({"key": LAYOUTS[layout](words), "row": np.arange(ROWS)})
    for given in keys, np.array(keys), pa.array(keys):
        check(table, words, keys, given)
    assert table.lookup([*keys, None], "key", None).tolist() == [
        *(key if key in words else None for key in keys),
        None,
    ]


def test_composite_keys_with_nulls_and_fractions():
    rng = random.Random(1)
    pairs = sorted((rng.choice("abc"), rng.randrange(300)) for _ in range(ROWS))
    rows = [(None, 0)] * 3 + [*pairs, ("c", None), ("c", None)]
    columns = dict(zip("ab", map(pa.array, zip(*rows)))) | {"row": np.arange(len(rows))}
    keys = [(rng.choice("abd"), rng.randrange(600) / 2) for _ in range(KEYS)]
    table = bs.open(columns, ("a", "b"))
    check(table, rows, keys, keys)
    assert not table.contains([(None, 0), ("c", None)] * KEYS).any()
    letters = [letter for letter, _ in keys]
    check(table, [letter for letter, _ in rows], letters, (letters,))


def test_rows_that_lose_their_order_are_noticed():
    words = np.array([f"{number:05}" for number in range(ROWS)])
    table = bs.open(words)
    table.verify()
    words[300] = "00007"
    with pytest.raises(bs.NotSortedError):
        table.find(np.resize(words, KEYS))
