"""Arrow, Feather, Parquet and the classic API."""

import bisect

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

import binsearch as bs

from .harness import MILLION, Contest, evict, label, numpy_peers, queries, sorted_keys


def write_batches(path, table, rows):
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=rows)


def arrow_batches(folder, rng):
    """100M uint64 rows in 1,500 Arrow batches"""
    column = sorted_keys(rng, 100 * MILLION)
    for name, rows in [("one", len(column)), ("many", len(column) // 1500 + 1)]:
        write_batches(folder / name, pa.table({"key": column}), rows)
    keys = queries(rng, column, MILLION)
    evict(folder)  # so that both are read back alike, whatever the size of their writes
    one, many, path = bs.open(folder / "one"), bs.open(folder / "many"), str(folder / "many")
    contest = Contest(
        {"our own, in one batch": lambda: one.searchsorted(keys)},
        column.searchsorted(keys),
        MILLION,
    )
    contest.enter("1M keys, per key", lambda: many.searchsorted(keys), 1 / 1.2)
    key = keys[0]

    def with_pyarrow():
        reader = pa.ipc.open_file(pa.memory_map(path))
        chunks = reader.read_all()["key"].chunks
        at = bisect.bisect_left(chunks, key, key=lambda chunk: chunk[-1].as_py())
        return at * len(chunks[0]) + chunks[at].to_numpy().searchsorted(key)

    peers = {
        "pyarrow and NumPy": with_pyarrow,
        "polars": lambda: pl.read_ipc(path)["key"].search_sorted(key, "left"),
    }
    Contest(peers).enter("open a known file, and find one key", lambda: bs.find(path, key), 5)


def text_keys(folder, rng):
    """1M text keys in 10M sorted strings, time per key"""
    letters = rng.integers(97, 123, (10 * MILLION, 16), dtype=np.uint8)
    letters[np.arange(16) >= rng.integers(8, 17, (len(letters), 1))] = 0
    words = pl.Series(letters.view("S16")[:, 0].tolist()).cast(pl.String).unique().sort()
    places = rng.integers(0, len(words), MILLION)
    for prefix in ("", "https://example.org/catalogue/2027/items/by-name/"):
        series = prefix + words
        column = series.to_arrow().cast(pa.large_string())
        write_batches(folder / str(len(prefix)), pa.table({"key": column}), len(column))
        keys, table = column.take(places), bs.open(folder / str(len(prefix)))
        fixed = np.array(series.cast(pl.Binary).to_list())
        sought, rows, wanted = (
            pl.from_arrow(keys),
            pa.table({"key": column, "row": np.arange(len(column))}),
            pa.table({"key": keys, "n": np.arange(MILLION)}),
        )
        peers = numpy_peers(fixed, fixed[places]) | {
            "polars": lambda: series.search_sorted(sought, "left").to_numpy(),
            "pyarrow": lambda: pc.index_in(keys, column).to_numpy(),
            "DuckDB": lambda: in_order(
                duckdb.from_arrow(rows).join(duckdb.from_arrow(wanted), "key"), "row"
            ),
        }
        title = f"a shared prefix of {len(prefix)} bytes" if prefix else "no shared prefix"
        Contest(peers, places, MILLION).enter(title, lambda: table.find(keys), 4)


def in_order(relation, name):
    """A column of a join, in the order of the queries, which n numbers."""
    found = relation.select(f"n, {name}").fetchnumpy()
    values = np.empty(len(found["n"]), found[name].dtype)
    values[found["n"]] = found[name]
    return values


def decoded(folder, rng):
    """`lookup` in files of 10M rows that pandas wrote with its defaults, open included"""
    column = sorted_keys(rng, 10 * MILLION).astype(np.int64)
    frame = pd.DataFrame({"key": column, "value": rng.random(len(column))})
    parquet, feather = str(folder / "f.parquet"), str(folder / "f.feather")
    frame.to_parquet(parquet)
    frame.to_feather(feather)
    places = rng.integers(0, len(column), MILLION)
    keys, values = column[places], frame.value.to_numpy()[places]
    few, wanted = keys[:1000].tolist(), pa.table({"key": keys, "n": np.arange(MILLION)})
    for name, path, scan in [
        ("Parquet", parquet, pl.scan_parquet),
        ("Feather", feather, pl.scan_ipc),
    ]:
        bs.open(path).verify()
        dataset = ds.dataset(path, format=name.lower())
        each = {
            "polars": lambda key: scan(path).filter(pl.col("key") == key).collect()["value"][0],
            "pyarrow": lambda key: dataset.to_table(["value"], ds.field("key") == key)[0][
                0
            ].as_py(),
        }
        if name == "Parquet":
            each["DuckDB"] = lambda key: (
                duckdb.read_parquet(path).filter(f"key = {key}").fetchall()[0][1]
            )
        # A peer's calls are alike and slow, so the first 100 stand for all.
        peers = {peer: lambda ask=ask: list(map(ask, few[:100])) for peer, ask in each.items()}
        contest = Contest(peers, values[:100], per=100)
        contest.per = len(few)

        def one_at_a_time():
            with bs.open(path) as table:
                return [table.lookup(key, "value") for key in few]

        contest.enter(
            f"{name}, 1,000 calls with one key, per call", one_at_a_time, 20, values[:1000]
        )

        def with_numpy(read):
            table = read()
            return table["value"].to_numpy()[table["key"].to_numpy().searchsorted(keys)]

        peers = {
            "pyarrow and NumPy": lambda: with_numpy(dataset.to_table),
            "polars and NumPy": lambda: with_numpy(scan(path).collect),
            "polars": lambda: (
                pl.LazyFrame({"key": keys})
                .join(scan(path), "key", "left", maintain_order="left")
                .collect()["value"]
                .to_numpy()
            ),
        }
        if name == "Parquet":
            peers["DuckDB"] = lambda: in_order(
                duckdb.read_parquet(path).join(duckdb.from_arrow(wanted), "key"), "value"
            )
        Contest(peers, values).enter(
            f"{name}, one call with 1M keys", lambda: bs.open(path).lookup(keys, "value"), 1
        )


def classic(folder, rng):
    """The classic API, per call, beside `bisect` on a list of the same keys"""
    for rows in (251, MILLION):
        column = np.sort(rng.choice(2**31, rows, replace=False)).astype("u4")
        column.tofile(folder / f"le{rows}")
        column.astype(">u4").tofile(folder / f"be{rows}")
        little, big = (bs.mmap_binfile(folder / f"{order}{rows}", [4])[0] for order in ("le", "be"))
        items, search = column.tolist(), bisect.bisect_left
        places = rng.integers(1, rows - 1, 200_000)
        pairs = list(zip(places.tolist(), column[places].tolist()))
        contest = Contest(
            {"bisect": lambda: [search(items, key) for _, key in pairs]}, places, len(pairs)
        )
        calls = {
            "find_first_be_uint32": lambda f: [
                f(big, 0, 4, 0, 0, rows, key)[0] for _, key in pairs
            ],
            "find_last_le_uint32": lambda f: [
                f(little, 0, 4, 0, 0, rows, key)[0] for _, key in pairs
            ],
            "find_first_sub_be_uint32": lambda f: [
                f(big, 0, 4, 0, 1, 31, 0, rows, key)[0] for _, key in pairs
            ],
            "col_find_first_uint32": lambda f: [f(little, 0, 0, rows, key)[0] for _, key in pairs],
            "col_find_last_sub_uint32": lambda f: [
                f(little, 0, 1, 31, 0, rows, key)[0] for _, key in pairs
            ],
            "has_next_be_uint32": lambda f: [
                f(big, 0, 4, 0, row, rows, key)[1] for row, key in pairs
            ],
            "col_has_prev_sub_uint32": lambda f: [
                f(little, 0, 1, 31, 0, row, key)[1] for row, key in pairs
            ],
        }
        for name, call in calls.items():
            expected = places + ("next" in name) - ("prev" in name)
            contest.enter(
                f"{label(rows)} rows, {name}", lambda: call(getattr(bs, name)), 1, expected
            )


GROUPS = [arrow_batches, text_keys, decoded, classic]
