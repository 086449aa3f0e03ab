"""Proofs that outlast a process."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import binsearch as bs
from binsearch import _core
from binsearch._runtime import progress

KEYS = np.arange(0, 2**22, 2, dtype="u4")


@pytest.fixture
def passes(monkeypatch):
    """The passes that are made over large columns."""
    made, build = [], _core.build_index

    def counting(targets, files, proof, *rest):
        made.extend([proof] * (proof == _core.PROVE))
        return build(targets, files, proof, *rest)

    monkeypatch.setattr(_core, "build_index", counting)
    return made


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "keys.npy", KEYS)
    return tmp_path / "keys.npy"


@pytest.mark.parametrize("suffix", ["npy", "arrow", "parquet"])
def test_the_order_is_proved_once(tmp_path, passes, private_cache, suffix):
    path = tmp_path / f"keys.{suffix}"
    bs.write(path, KEYS)
    assert bs.find(path, 10) == 5
    passes.clear()
    table = bs.open(path)
    assert "ascending" in repr(table)
    assert table.find(10) == 5
    for _ in range(2):
        assert np.array_equal(table.find(KEYS[::3]), np.arange(0, len(KEYS), 3))
    assert not passes
    table.verify()
    assert passes
    assert os.listdir(tmp_path) == [path.name]
    assert [each.stat().st_mode & 0o077 for each in [private_cache, *private_cache.iterdir()]] == [
        0,
        0,
    ]


def test_assume_sorted_and_repr_make_no_pass(path, passes):
    assert "not checked" in repr(bs.open(path))
    assert bs.find(path, KEYS, assume_sorted=True)[-1] == len(KEYS) - 1
    assert not passes


def test_a_rewrite_with_the_same_size_and_mtime_is_noticed(path):
    before = path.stat()
    assert bs.find(path, 10) == 5
    changed = KEYS.copy()
    changed[777] = 0
    np.save(path, changed)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(bs.NotSortedError):
        bs.find(path, 10)


def test_a_damaged_entry_costs_only_a_pass(path, private_cache):
    rng = np.random.default_rng(0)
    bs.find(path, 10)
    (entry,) = private_cache.iterdir()
    data = entry.read_bytes()
    newer = data[:7] + b"\3" + data[8:]
    for damaged in (b"", data[:100], data[:-64], newer, data[:4096] + rng.bytes(len(data) - 4096)):
        entry.write_bytes(damaged)
        assert np.array_equal(bs.find(path, KEYS[::999]), np.arange(0, len(KEYS), 999))


def test_an_entry_that_others_could_write_is_ignored(path, private_cache, passes):
    bs.find(path, 10)
    next(private_cache.iterdir()).chmod(0o666)
    passes.clear()
    assert bs.find(path, 10) == 5
    assert passes


def test_a_cache_that_cannot_be_written(path, monkeypatch):
    monkeypatch.setenv("BINSEARCH_CACHE_DIR", str(path / "below a file"))
    assert bs.find(path, 10) == 5


def test_the_size_is_capped(tmp_path, private_cache, monkeypatch):
    monkeypatch.setenv("BINSEARCH_CACHE_BYTES", "1500000")
    for number in range(4):
        np.save(tmp_path / f"{number}.npy", KEYS)
        bs.find(tmp_path / f"{number}.npy", 10)
    assert 0 < sum(entry.stat().st_size for entry in private_cache.iterdir()) <= 1_500_000


def test_processes_at_once(path, run_python, private_cache):
    script = """
        import os
        children = [pid for pid in (os.fork(), os.fork()) if pid]
        for _ in range(10):
            table = bs.open("keys.npy")
            assert table.find(10) == 5
            table.verify()
        print("right", flush=True)
    """
    assert run_python(script).count("right") == 4
    assert len(list(private_cache.iterdir())) == 1


def test_threads_make_one_pass(path, passes):
    table = bs.open(path)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(table.find, range(0, 16, 2))) == list(range(8))
    assert len(passes) == 1


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_pass_shows_progress_only_in_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    bs.open(np.broadcast_to(np.uint8(1), 10**9)).verify()
    assert ("Checking the order" in capsys.readouterr().err) is is_terminal
