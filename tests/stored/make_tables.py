"""Stores small files and pickles as the importable binsearch writes them: `python make_tables.py
NAME`. The tests open them with later versions, and compare them with the values given here.
"""

import datetime
import os
import pickle
import sys
import tarfile
import tempfile
from contextlib import chdir
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa

import binsearch as bs

MTIME = 1744243200
NOON = datetime.datetime(2025, 4, 10, 12, tzinfo=datetime.UTC)
TIMES = [NOON + datetime.timedelta(hours=hours) for hours in range(4)]
ROWS = pa.table(
    {
        "id": [0x1F, 0x21, 0x20, 0x30],  # only its upper four bits are in order
        "number": pa.array([-3, 5, 5, 9], pa.int16()),
        "falling": [2.5, 1.0, 0.5, -1.0],
        "text": ["", "ant", "ant", "é世" * 9],
        "view": pa.array(["a", "b" * 20, "c", None], pa.string_view()),
        "nulls": [1, 2, None, None],
        "flag": [False, True, True, None],
        "digest": pa.array([b"\0\0\0", b"\0\1\0", b"abc", b"\xff\0\0"], pa.binary(3)),
        "price": pa.array(map(Decimal, ["-1.50", "0", "19.99", "1e20"]), pa.decimal128(30, 2)),
        "size": pa.DictionaryArray.from_arrays([0, 1, 1, 2], ["S", "M", "L"], ordered=True),
        "day": [datetime.date(2025, 4, day) for day in (1, 2, 3, 4)],
        "time": pa.array(TIMES, pa.timestamp("us", "Asia/Tokyo")),
        "list": [[1], [], None, [2, None]],
        "struct": [{"a": 1, "b": ["x"]}, None, {"a": None, "b": []}, {"a": 4, "b": None}],
    }
)
# Each key, with a value of it and the first row that has that value.
KEYS = {
    "number": ("number", 5, 1),
    "descending": ("falling", 0.5, 2),
    "text": ("text", "é世" * 9, 3),
    "nulls": ("nulls", 2, 1),
    "digest": ("digest", b"abc", 2),
    "decimal": ("price", Decimal("19.99"), 2),
    "category": ("size", "L", 3),
    "zoned": ("time", TIMES[2], 2),
    "composite": (("text", "time"), ("ant", TIMES[2]), 2),
    "bits": (bs.Bits("id", 4, 4), 3, 3),
}
RECORDS = np.array([(1, 10), (5, 50), (7, 70)], [("key", ">u4"), ("value", "<u2")])
UNSIGNED = {"f0": np.array([1, 5, 7], "u1"), "f1": np.array([2**63, 0, 9], "u8")}
HOSTS = "name,address,port\nc,2001:db8::1,443\na,10.0.0.2,22\nb,10.0.0.10,80\n"
WRITTEN_KEY = (bs.Bits("id", 4, 4), "time")


def records():
    entry = bs.catalog.Entry(
        "date=2025-04-10/hour=12/a.1.parquet", 1, 2, 300, 4, "hot", 5, {"n": -1}, {"n": 1.5}, "w"
    )
    position = bs.binlog.Position("binlog.000007", 157)
    edits = bs.binlog.JsonEdits((("replace", "$.n", "2"),))
    return {
        "Bits": bs.Bits("id", 4, 4),
        "Entry": entry._replace(source="lake/a.parquet", managed=False, source_mtime=6),
        "Plan": bs.catalog.Plan("p", (entry,), entry.path.replace(".1.", ".2."), "hot", "merge"),
        "Layer": bs.catalog.Layer("hot", "lake/hot", 60),
        "MergeLevel": bs.catalog.MergeLevel(10, 1 << 20),
        "Position": position,
        "JsonEdits": edits,
        "Change": bs.binlog.Change("update", "d.t", {"id": 1}, {"j": edits}, NOON, None, position),
        "Event": bs.binlog.Event("XID", "binlog.000007", 157, 188, NOON, 1, 0, {"xid": 9}),
    }


def write_files():
    for suffix in "arrow", "parquet":
        bs.write(f"rows.{suffix}", ROWS, WRITTEN_KEY)
        Path("hosts.csv").write_text(HOSTS)
        bs.write(f"hosts.{suffix}", "hosts.csv", "address", types={"address": "ip"})
        os.remove("hosts.csv")
    bs.write("unsigned.binsrc", UNSIGNED)
    bs.write("records.npy", RECORDS)
    Path("records.bin").write_bytes(b"skip" + RECORDS.tobytes())
    os.mkdir("shards")
    bs.write("shards/a.arrow", {"region": ["us", "us"], "id": [7, 9]})
    bs.write("shards/b.parquet", {"region": ["eu", "eu"], "id": [1, 3]})
    for path in Path().rglob("*"):
        os.utime(path, (MTIME, MTIME))  # a whole second, which any archive and file system keeps


def tables():
    for name, (key, value, _) in KEYS.items():
        table = bs.open(ROWS, key)
        table.find(value)  # a pickle notes the order, once that is known
        yield f"value-{name}", table
    yield "value-unsearched", bs.open(ROWS, "number", assume_sorted=True, threads=2)
    yield "value-empty", bs.open(ROWS, "number")[:0]
    yield "value-records", bs.open(RECORDS)
    yield "value-addresses", bs.open("hosts.arrow").take([0, 1, 2])
    yield "file-arrow", bs.open("rows.arrow")
    yield "file-parquet", bs.open("rows.parquet")
    yield "file-slice", bs.open("rows.arrow", "falling").between(0.5, 1.0)
    yield "file-records", bs.open("records.bin", dtype=RECORDS.dtype, offset=4)
    yield "file-renamed", bs.open("unsigned.binsrc", names=["small", "large"])
    yield "file-shards", bs.open("shards", "id")
    yield "file-shards-slice", bs.open("shards", ("region", "id"))[1:3]


class RelativePickler(pickle.Pickler):
    """Makes a table's paths relative, so that it loads wherever its files are unpacked."""

    def reducer_override(self, value):
        if not (isinstance(value, tuple) and hasattr(value, "paths")):
            return NotImplemented
        relative = value._replace(paths=tuple(map(os.path.relpath, value.paths)))
        return relative.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=MTIME, deep=False)


def main(version):
    target = Path(__file__).resolve().with_name(f"tables-{version}.tar.xz")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_files()
        for name, value in [*tables(), *records().items()]:
            with open(f"{name}.pickle", "wb") as file:
                RelativePickler(file).dump(value)
        with tarfile.open(target, "w:xz") as archive:
            archive.add(".", filter=anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:])
