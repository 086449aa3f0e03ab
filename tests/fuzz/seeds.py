"""Sound inputs for each target, made from our own files."""

import datetime
import io
import re
import struct
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
from fuzz import targets

import binsearch as bs
from binsearch._storage import cache

LOGS = sorted(Path(__file__).parents[1].glob("binlogs/*/binlog.000001"))
ROWS_EVENTS = (23, 24, 25, 30, 31, 32, 39)


def binsrc(folder):
    for kinds in ["u8"], ["u1", "u2", "u4", "u8"]:
        bs.write(folder / "f.binsrc", {kind: np.arange(40, dtype=kind) for kind in kinds})
        yield (folder / "f.binsrc").read_bytes()


def npy(folder):
    kinds = [
        "<i8",
        ">u2",
        "f4",
        "M8[s]",
        "S3",
        "U2",
        "?",
        [("a", ">u4"), ("b", "f8", 2), ("é", "V3")],
    ]
    for array in [*(np.arange(20).astype(kind) for kind in kinds), np.eye(3).T]:
        np.save(saved := io.BytesIO(), array)
        yield saved.getvalue()


def _tables(nested):
    import pyarrow as pa

    texts = ["a", "b" * 20, "é", None]
    columns = [[1, 2, 3, None], [0.5, 1, 2, 3], texts, [False, True, True, None], [b"", b"a"] * 2]
    columns += [
        pa.array(texts).dictionary_encode(),
        pa.array([1, 2, 3, 4], pa.timestamp("ms", "UTC")),
    ]
    columns += [[datetime.date(2025, 1, 1)] * 4]
    if nested:
        columns += [pa.array(texts, kind) for kind in (pa.string_view(), pa.large_string())]
        columns += [[Decimal(1)] * 4, pa.array([b"ab"] * 4, pa.binary(2)), [None] * 4]
        columns += [[[1], [], None, [2, 3]], [{"a": 1, "b": ["x"]}] * 4]
    return [
        pa.table({"k": first, "v": then}) for first, then in zip(columns, columns[1:] + columns)
    ]


def arrow(folder):
    import pyarrow as pa

    for number, table in enumerate(_tables(nested=True) * 2):
        write = pa.ipc.new_stream if number % 2 else pa.ipc.new_file
        options = pa.ipc.IpcWriteOptions(compression="lz4" if number % 7 == 6 else None)
        with write(saved := io.BytesIO(), table.schema, options=options) as writer:
            writer.write_table(table, 3)
        yield saved.getvalue()
    bs.write(folder / "f.arrow", {"a": [1, 1], "b": ["x", "y"]}, (bs.Bits("a", 0, 3), "b"))
    yield (folder / "f.arrow").read_bytes()


def feather(folder):
    import pyarrow.feather

    for table in _tables(nested=False):
        with warnings.catch_warnings(action="ignore"):
            pyarrow.feather.write_feather(table, saved := io.BytesIO(), version=1)
        yield saved.getvalue()


def parquet(folder):
    """Each encoding, mostly with no codec or checksum in the way."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def written(table, **options):
        options = {
            "compression": "none",
            "write_statistics": False,
            "store_schema": False,
        } | options
        pq.write_table(table, saved := io.BytesIO(), **options)
        return saved.getvalue()

    for number, table in enumerate(_tables(nested=True)):
        yield written(table, store_schema=number % 2, use_deprecated_int96_timestamps=number == 6)
        options = {"data_page_version": "1.0", "write_page_index": True, "max_rows_per_page": 2}
        yield written(table, use_dictionary=False, row_group_size=3, **options)
    numbers = [None if number % 9 == 8 else number**3 for number in range(150)]
    texts = [number and f"text {number:07}" for number in numbers[1:]]
    for values, encodings in [
        (numbers, ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"]),
        (pa.array(numbers, pa.int32()), ["DELTA_BINARY_PACKED"]),
        (texts, ["DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"]),
        (pa.array(texts, pa.binary(12)), ["DELTA_BYTE_ARRAY"]),
        ([None if number is None else number > 99 for number in numbers], ["RLE"]),
    ]:
        for encoding in encodings:
            yield written(pa.table({"k": values}), use_dictionary=False, column_encoding=encoding)
    long = pa.table({"k": np.arange(20_000) // 5000})
    for codec in ("snappy", "zstd", "lz4"):
        yield written(long, use_dictionary=False, compression=codec)


def index_cache(folder):
    for choice, (*_, sound) in enumerate(targets.indexed_files(folder)):
        subject, size = cache.HEADER.unpack_from(sound)[3:]
        summary = sound[cache.HEADER.size + subject :][:size]
        yield struct.pack("<BH", choice, size) + summary + sound[cache.PAGE :]


def binlog_events(folder):
    """Short logs: the first event, and then a run of the others."""
    for log in map(Path.read_bytes, LOGS):
        starts = [at for at, _ in targets.events_of(log)]
        for first, stop in zip(starts[1::15], [*starts[21::15], len(log)]):
            yield log[: starts[1]] + log[first : min(stop, first + 6000)]


def binlog_values(folder):
    for log in map(Path.read_bytes, LOGS):
        tail, seen, table_map = 0, set(), b""
        for at, size in targets.events_of(log):
            tail = 4 * log[at + size - 5] if at == 4 else tail
            type, body = log[at + 4], log[at + 27 : at + size - tail]
            table_map = body if type == targets.TABLE_MAP else table_map
            if type in ROWS_EVENTS and size < 4000 and (type, table_map) not in seen:
                seen.add((type, table_map))
                yield struct.pack("<BH", type, len(table_map)) + table_map + body


def binlog_json(folder):
    """An object or an array repeats its size, by which it can be told in a log."""
    logs = b"".join(map(Path.read_bytes, LOGS))
    for found in re.finditer(rb"(?=(..)\0\0([\0\2].\0(..)))", logs, re.DOTALL):
        size, repeated = (int.from_bytes(found[group], "little") for group in (1, 3))
        if 4 < size == repeated + 1 < 2000:
            document = logs[found.start(2) :][:size]
            yield document
            yield document + b"EDIT\1\3$.a\2\4\1\2\4$[0]"


def seeds(name, folder):
    return list(dict.fromkeys(globals()[name](folder)))
