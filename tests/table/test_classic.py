import bisect
import gc
import json
import os
import random

import numpy as np
import pyarrow as pa
import pytest

import binsearch as bs
from binsearch._table.classic import signatures

FINDERS = [signature.name for signature in signatures() if "find" in signature.name]


@pytest.fixture
def handle(tmp_path):
    np.array([2, 4, 4, 8], ">u4").tofile(tmp_path / "keys")
    return bs.mmap_binfile(tmp_path / "keys", [4])[0]


def test_recorded_calls(shared):
    called = set()
    for line in (shared / "classic/calls.jsonl").read_text().splitlines():
        call = json.loads(line)
        name = call["function"]
        opened = call["file"] and bs.mmap_binfile(
            str(shared / "classic/data" / call["file"]), call["ctbytes"]
        )
        if name == "mmap_binfile":
            result = opened[2:8]
        else:
            leading = {"munmap_binfile": 3, "get_address": 0}.get(name, 1)
            result = getattr(bs, name)(*(opened or ())[:leading], *call["args"])
        assert json.dumps(result) == json.dumps(call["result"]), call
        called.add(name)
    assert len(called) == 99
    assert not called & set(bs.__all__)


@pytest.mark.parametrize("name", FINDERS)
def test_against_bisect(tmp_path, name):
    rng = random.Random(name)
    bits = int(name.rpartition("uint")[2])
    top, bottom = sorted(rng.sample(range(bits), 2)) if "_sub" in name else (0, bits - 1)

    def field(value):
        return value >> (bits - 1 - bottom) & (2 ** (bottom - top + 1) - 1)

    stored = sorted([rng.getrandbits(bits) for _ in range(60)] * 2, key=field)
    keys = list(map(field, stored))
    pad = b"" if name.startswith("col_") else b"xyz"
    order = "big" if "_be" in name else "little"
    (tmp_path / "f").write_bytes(
        b"h" + b"".join(pad + value.to_bytes(bits // 8, order) for value in stored)
    )
    lead = [bs.mmap_binfile(tmp_path / "f", [])[0], 1]
    lead += [bits // 8 + 3, 3] * bool(pad) + [top, bottom] * ("_sub" in name)
    is_last = "find_last" in name
    neighbour = getattr(bs, name.replace("find_last", "has_prev").replace("find_first", "has_next"))
    for _ in range(100):
        first, last = sorted(rng.choices(range(121), k=2))
        key = rng.choice([rng.choice(keys), field(rng.getrandbits(bits))])
        point = (bisect.bisect_right if is_last else bisect.bisect_left)(keys, key, first, last)
        found = getattr(bs, name)(*lead, first, last, key)
        if key not in keys[first:last]:
            assert found == (last, max(point - 1, 0), point)
            continue
        row = point - is_last
        assert found == (row, point, point)
        step = row - 1 if is_last else row + 1
        moved = (int(keys[step] == key), step) if first <= step < last else (0, row)
        assert neighbour(*lead, *((first, row) if is_last else (row, last)), key) == moved


def test_keywords_and_numpy_keys(handle):
    found = bs.find_last_be_uint32(
        handle, 0, blklen=4, blkpos=0, search=np.uint64(4), first=0, last=4
    )
    assert found == (2, 3, 3)
    assert bs.get_address(blklen=4, blkpos=1, item=3) == 13
    with pytest.raises(TypeError):
        bs.find_last_be_uint32(handle, 0, 4, 0, 0, 4, key=4)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((0, 4, 0, 0, 31, 3, 2, 4), ValueError),
        ((0, 4, 0, 0, 31, 0, 5, 4), ValueError),
        ((2**63 - 1, 2**62, 1, 0, 31, 0, 4, 4), ValueError),
        ((0, 4, 0, 0, 31, -1, 4, 4), ValueError),
        ((0, 4, 0, 5, 4, 0, 4, 4), ValueError),
        ((0, 4, 0, 0, 32, 0, 4, 4), ValueError),
        ((0, 4, 0, 0, 31, 0, 4, 2**32), OverflowError),
        ((0, 4, 0, 0, 31, 0, 4, -1), OverflowError),
    ],
)
def test_bad_arguments(handle, arguments, error):
    with pytest.raises(error):
        bs.find_first_sub_be_uint32(handle, *arguments)


def test_closing(handle, tmp_path):
    assert [bs.munmap_binfile(handle, 0, 0) for _ in range(2)] == [0, -1]
    with pytest.raises(ValueError, match="closed"):
        bs.col_find_first_uint8(handle, 0, 0, 1, 0)
    with pytest.raises(TypeError):
        bs.col_find_first_uint8(object(), 0, 0, 1, 0)
    descriptor = bs.mmap_binfile(tmp_path / "keys", [4])[1]
    gc.collect()
    with pytest.raises(OSError):
        os.fstat(descriptor)


def test_opening(tmp_path):
    with pytest.raises(FileNotFoundError):
        bs.mmap_binfile(tmp_path / "none", [])
    with pytest.raises(IsADirectoryError):
        bs.mmap_binfile(tmp_path, [])
    (tmp_path / "empty").touch()
    empty = bs.mmap_binfile(tmp_path / "empty", [4])
    assert (empty[5], bs.col_find_first_uint32(empty[0], 0, 0, 0, 1)) == (0, (0, 0, 0))
    data = {"a": np.array([1, 2, 3], "u4"), "b": np.array([7, 8, 9], "u8")}
    for name in ("f.arrow", "f.binsrc"):
        bs.write(tmp_path / name, data)
        source, *_, rows, _, index, _ = bs.mmap_binfile(tmp_path / name, [4, 8])
        assert (rows, bs.col_find_first_uint64(source, index[1], 0, rows, 9)[0]) == (3, 2)
        (tmp_path / "cut").write_bytes((tmp_path / name).read_bytes()[:-12])
        with pytest.raises(ValueError):
            bs.mmap_binfile(tmp_path / "cut", [4, 8])
    with pa.ipc.new_file(str(tmp_path / "two.arrow"), pa.table(data).schema) as writer:
        writer.write_table(pa.table(data), max_chunksize=2)
    for name in ("f.npy", "f.parquet"):
        bs.write(tmp_path / name, data)
    for name in ("two.arrow", "f.npy", "f.parquet"):
        with pytest.raises(ValueError, match="binsearch.open"):
            bs.mmap_binfile(tmp_path / name, [4, 8])
