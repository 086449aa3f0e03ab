"""python -m benchmarks.first_call ENGINE FOLDER NAME [URL] times one query in a process of its own.

Each engine first answers on a file of 1,000 rows, so that it has loaded all its code. It prints
when the query began, the seconds that it took, and a fingerprint of its rows. With a URL, the
files lie below that.
"""

import json
import os
import pickle
import sys
import threading
import time
from pathlib import Path

import pyarrow as pa


def binsearch(path, keys, rows):
    import binsearch as bs

    table = bs.open(path, tuple(keys.column_names))
    sought = keys if keys.num_columns > 1 else keys[0]
    if len(keys) == 1:
        return table.take([table.find(tuple(part[0].as_py() for part in keys.columns))])
    return table.take(table.find(sought))


def s3_for_duckdb():
    from fsspec.implementations.arrow import ArrowFSWrapper

    class Cursor(threading.local):
        """DuckDB's threads seek and read one file at once, so each needs a position."""

        def __init__(self, file):
            self.file, self.position, self.close = file, 0, file.close

        def seek(self, position):
            self.position = position

        def read(self, size):
            return self.file.read_at(size, self.position)

    class Store(ArrowFSWrapper):
        def _open(self, path, **_):
            return Cursor(self.fs.open_input_file(path))

    return Store(s3())


def duckdb(path, keys, rows):
    import duckdb

    database, (name, *more) = duckdb.default_connection(), keys.column_names
    if "://" in path and not database.filesystem_is_registered("s3"):  # httpfs needs a download
        database.register_filesystem(s3_for_duckdb())
    if len(keys) > 100 or more:
        database.register("wanted", keys)
        condition = f"SEMI JOIN wanted USING ({', '.join(keys.column_names)})"
    else:
        condition = f"WHERE {name} IN ({', '.join(map(repr, keys[0].to_pylist()))})"
    return database.sql(f"FROM read_parquet('{path}') {condition}").to_arrow_table()


def polars(path, keys, rows):
    import polars as pl

    wanted = pl.from_arrow(keys)
    scan = pl.scan_parquet(path).filter(
        pl.col(each.name) == each[0] if len(each) == 1 else pl.col(each.name).is_in(each.implode())
        for each in wanted
    )
    return (
        scan.join(wanted.lazy(), wanted.columns, "semi") if wanted.width > 1 else scan
    ).collect()


def s3():
    import pyarrow.fs

    return pyarrow.fs.S3FileSystem(
        endpoint_override=os.environ["AWS_ENDPOINT_URL"], region=os.environ["AWS_REGION"]
    )


def pyarrow(path, keys, rows):
    import pyarrow.dataset as ds

    dataset = ds.dataset(path.removeprefix("s3://"), filesystem=s3())
    return dataset.to_table(filter=ds.field(keys.column_names[0]).isin(keys[0]))


def datafusion(path, keys, rows):
    import datafusion

    settings = {"datafusion.execution.parquet.pushdown_filters": "true"}
    session = datafusion.SessionContext(datafusion.SessionConfig(settings))
    scan, (name, *more) = session.read_parquet(path, file_extension=""), keys.column_names
    if len(keys) > 1000 or more:
        found = scan.join(session.from_arrow(keys), keys.column_names, "semi")
    else:
        wanted = list(map(datafusion.lit, keys[0].to_pylist()))
        found = scan.filter(datafusion.functions.in_list(datafusion.col(name), wanted))
    return found.to_arrow_table()


def lance(path, keys, rows):
    import lance

    return lance.dataset(path + ".lance").take(rows)


def vortex(path, keys, rows):
    import vortex

    scan = vortex.open(path + ".vortex").scan(indices=vortex.array(pa.array(rows, pa.uint64())))
    return scan.read_all().to_arrow_table()


def by(path, keys, rows):
    import binsearch as bs

    table = bs.open(path).by(keys.column_names)
    return table.take(table.find(keys[0]))


def polars_arrow(path, keys, rows):
    import polars as pl

    wanted = pl.from_arrow(keys).to_series()
    return pl.scan_ipc(path).filter(pl.col(wanted.name).is_in(wanted.implode())).collect()


def duckdb_arrow(path, keys, rows):
    import duckdb

    duckdb.register("stored", pa.ipc.open_file(pa.memory_map(path)).read_all())
    duckdb.register("wanted", keys)
    return duckdb.sql(
        f"FROM stored SEMI JOIN wanted USING ({keys.column_names[0]})"
    ).to_arrow_table()


def btree(path, keys, rows):
    import lance

    wanted = ", ".join(map(repr, keys[0].to_pylist()))
    return lance.dataset(path + ".lance").to_table(filter=f"{keys.column_names[0]} IN ({wanted})")


def fingerprint(found):
    found = pa.table(found)
    return [len(found), found.num_columns, sorted(found["value"].to_pylist())[::997]]


if __name__ == "__main__":
    engine, folder, name = globals()[sys.argv[1]], Path(sys.argv[2]), sys.argv[3]
    warming, query = pickle.loads((folder / "queries").read_bytes())
    base = sys.argv[4] if sys.argv[4:] else folder
    pa.table(engine(f"{base}/small {name}", *warming))
    started = time.monotonic()
    found = engine(f"{base}/{name}", *query)
    print(json.dumps([started, time.monotonic() - started, fingerprint(found)]))
