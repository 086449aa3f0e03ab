"""The fuzz targets without a fuzzer: seeds, past findings, and tiny files with huge claims."""

import io
import random
import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from fuzz import targets
from fuzz.seeds import seeds

import binsearch as bs
from binsearch._search import mapped

FOUND = sorted(Path(__file__).parents[1].glob("fuzz/found/*/*"))


@pytest.fixture
def folder(private_cache, monkeypatch):
    monkeypatch.setattr(mapped, "CACHED_ROWS", mapped.CACHED_ROWS)  # a target lowers it
    private_cache.mkdir(0o700)
    return private_cache


@pytest.mark.parametrize("path", FOUND, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_past_finding_raises_only_our_errors(path, folder):
    assert targets.TARGETS[path.parent.name](path.read_bytes(), folder) is None


@pytest.mark.parametrize("name", targets.TARGETS)
def test_changed_bytes_raise_only_our_errors(name, folder):
    chance, sound = random.Random(8), seeds(name, folder)
    assert len(sound) > 1
    for _ in range(150):
        data = bytearray(chance.choice(sound))
        for _ in range(chance.randrange(3)):
            data[chance.randrange(len(data))] = chance.choice([0, 1, 127, 128, 255])
        targets.TARGETS[name](bytes(data), folder)


def test_the_made_up_logs_reach_the_values(folder):
    targets.binlog_json(b"\x05\x07\0", folder)
    (change,) = bs.binlog.open(folder / "binlog.000001").changes()
    assert change.new == {"j": "7"}


def npy(header):
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header.encode()


def arrow_claims():
    with pa.ipc.new_stream(saved := io.BytesIO(), pa.schema({"k": pa.int64()})) as writer:
        writer.write_table(pa.table({"k": np.arange(12345)}))
    yield saved.getvalue()[:999].replace(struct.pack("<q", 12345), struct.pack("<q", 2**60))
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(
        saved := io.BytesIO(), pa.schema({"k": pa.int64()}), options=options
    ) as writer:
        writer.write_table(pa.table({"k": np.zeros(12345, int)}))
    yield saved.getvalue().replace(struct.pack("<q", 8 * 12345), struct.pack("<q", 2**40))
    nested = pa.int8()
    for _ in range(2000):
        nested = pa.list_(nested)
    yield pa.schema({"k": nested}).serialize().to_pybytes()


def json_claims():
    def array(count, entries, rest):
        return struct.pack("<II", count, 8 + len(entries) + len(rest)) + entries + rest

    deep = wide = array(0, b"", b"")
    for _ in range(500):
        deep = array(1, b"\3" + struct.pack("<I", 13), deep)
    for _ in range(60):  # each level names the next one twice
        wide = array(2, (b"\3" + struct.pack("<I", 18)) * 2, wide)
    return [b"\3" + each for each in (deep, wide, array(2**32 - 1, b"", b""))]


def test_tiny_files_with_huge_claims_are_refused_under_caps(tmp_path, run_python):
    files = [
        b"BINSRC1\0\1\x08" + bytes(6) + struct.pack("<QQ", 2**61, 32),
        npy(f"{{'descr': '<i8', 'fortran_order': False, 'shape': ({2**61},)}}"),
        npy(f"{{'descr': '<i8', 'fortran_order': False, 'shape': (0, {2**40})}}"),
        npy(f"{{'descr': {'[(1, ' * 9999}"),
        b"\x93NUMPY\2\0\xff\xff\xff\x7f{",
        b"FEA1" + bytes(20) + b"\xff\xff\xff\x7fFEA1",
        *arrow_claims(),
    ]
    for number, data in enumerate(files):
        (tmp_path / f"file-{number}").write_bytes(data)
    for number, document in enumerate(json_claims()):
        targets.binlog_json(document, tmp_path)
        (tmp_path / "binlog.000001").rename(tmp_path / f"log-{number}")
    huge_map = b"\1d\0\1t\0\xfe" + struct.pack("<Q", 2**50)
    (tmp_path / "log-map").write_bytes(targets.framed(huge_map, targets.WRITE_ROWS, b"\2\0\1\1\0"))
    script = """
        import glob, os, resource
        if "LD_PRELOAD" not in os.environ:  # a sanitizer reserves terabytes
            resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for path in glob.glob("file-*") + glob.glob("log-*"):
            try:
                bs.find(path, 1) if path[0] == "f" else list(bs.binlog.open(path).changes())
            except bs.FormatError as error:
                print(path in str(error))
    """
    assert run_python(script).split() == ["True"] * (len(files) + 4)
