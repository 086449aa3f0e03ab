import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import binsearch as bs


@pytest.mark.parametrize("suffix", ["npy", "arrow", "parquet"])
def test_shards_go_by_key_and_not_by_name(tmp_path, suffix):
    for name, keys in {"a": [7, 9], "b": [], "c": [1, 3], "d": [3, 3], "e": [3, 7]}.items():
        bs.write(tmp_path / f"{name}.{suffix}", np.array(keys, "i8"))
    for marker in ("_SUCCESS", f".a.{suffix}.crc"):
        (tmp_path / marker).write_text("no data")
    for source in (tmp_path, tmp_path / "*", [*tmp_path.glob("[a-e].*")], tmp_path.glob("[a-e].*")):
        table = bs.open(source)
        assert table["f0"].tolist() == [1, 3, 3, 3, 3, 7, 7, 9]
        assert pickle.loads(pickle.dumps(table)).equal_range(3) == (1, 5)


def test_overlapping_shards_are_both_named(tmp_path):
    for name, keys in {"low": [1, 2], "first": [4, 8], "second": [6, 9]}.items():
        bs.write(tmp_path / f"{name}.npy", keys)
    with pytest.raises(bs.NotSortedError, match="first.npy and .*second.npy overlap"):
        bs.open(tmp_path).find(1)
    bs.write(tmp_path / "_merged.npy", tmp_path)
    assert bs.column(tmp_path / "_merged.npy", 0).tolist() == [1, 2, 4, 6, 8, 9]


def test_shards_from_different_writers(tmp_path):
    pd.DataFrame({"k": ["a", "b"], "v": [1, 2]}).to_parquet(tmp_path / "1")
    pl.DataFrame({"v": [3], "k": ["c"]}).write_ipc(tmp_path / "2")
    assert bs.open(tmp_path, "k").lookup(["c", "a"], "v").tolist() == [3, 1]
    pl.DataFrame({"k": ["d"], "v": [0.5]}).write_ipc(tmp_path / "3")
    with pytest.raises(bs.FormatError, match="differ in the type of 'v'"):
        bs.open(tmp_path, "k")


def test_ten_thousand_shards_with_few_descriptors(run_python):
    script = """
        import os, resource, time
        os.mkdir("shards")
        for number in range(10_000):
            np.arange(3 * number, 3 * number + 3).tofile(f"shards/{number}")
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        table = bs.open("shards", dtype="i8")
        print(np.array_equal(table.find(np.arange(30_000)), np.arange(30_000)), table.find(29_999))
        np.arange(5).tofile("shards/7")
        try:
            table.find([22])
        except bs.FileChangedError:
            print("changed")
    """
    assert run_python(script).split() == ["True", "29999", "changed"]
