"""Changed files, threads, fork, Ctrl-C and pickle."""

import os
import pickle
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import binsearch as bs

KEYS = np.arange(0, 600_000, 2)


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "keys.npy", KEYS)
    time.sleep(0.02)  # file times advance in ticks
    return tmp_path / "keys.npy"


def test_a_file_saved_again(path):
    table = bs.open(path)
    assert table.find(4) == 2
    np.save(path, KEYS + 1)
    with pytest.raises(bs.FileChangedError, match="keys.npy"):
        table.find([4])
    time.sleep(0.02)
    with pytest.raises(bs.FileChangedError):
        table.find(4)


def test_a_rewrite_that_puts_the_mtime_back(path):
    table, before = bs.open(path), path.stat()
    table.find(4)
    np.save(path, KEYS + 1)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(bs.FileChangedError):
        table.find([4])


def test_a_file_replaced_by_rename_keeps_its_old_contents(path):
    table = bs.open(path)
    table.find(4)
    path.chmod(0o400)
    assert table.find([4]).tolist() == [2]
    bs.write(path, KEYS + 1)
    assert (table.find([4]).tolist(), bs.find(path, 5)) == ([2], 2)


@pytest.mark.parametrize("faulthandler", ["1", ""])
def test_a_file_cut_short_crashes_nothing(run_python, faulthandler):
    script = """
        import os, pyarrow as pa
        keys = np.arange(2_000_000)
        uses = [
            lambda: table.find(1_500_000), lambda: table.find(keys), lambda: table.verify(),
            lambda: table.lookup(keys, 0), lambda: table.take(keys), lambda: table.asof(keys),
            lambda: table.column(0, copy=True), lambda: table[0:len(keys)].to_pandas(),
            lambda: bs.col_find_first_uint64(handle, 128, 0, len(keys), 1_500_000),
        ]
        for use in uses:
            np.save("f.npy", keys)
            keys.tofile("raw"); os.truncate("raw", keys.nbytes + 128)
            table, handle = bs.open("f.npy", threads=2), bs.mmap_binfile("raw", [])[0]
            table.find(1)
            os.truncate("f.npy", 4096); os.truncate("raw", 4096)
            try:
                use()
            except bs.FileChangedError:
                print("raised")
    """
    assert run_python(script, PYTHONFAULTHANDLER=faulthandler).split() == ["raised"] * 9


def test_a_fault_of_someone_else_is_passed_on(run_python):
    script = """
        import os
        np.arange(99_999).tofile("f")
        mapped = np.memmap("f")
        os.truncate("f", 0)
        mapped.sum()
    """
    assert run_python(script, status=-7) == ""


def test_threads_share_a_table_while_it_closes(path):
    table, closing = bs.open(path), threading.Event()

    def search(number):
        if number == 40:
            closing.set()
            table.close()
        try:
            return np.array_equal(table.find(KEYS[number::3]), np.arange(number, len(KEYS), 3))
        except ValueError as error:
            return closing.is_set() and "closed" in str(error)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(search, range(60)))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers(run_python, method, path):
    script = """
        import multiprocessing, sys
        def search(table):
            return int(table.find(np.arange(0, 600_000, 2), missing=-1).max())
        if __name__ == "__main__":
            table = bs.open("keys.npy", threads=2)
            search(table)
            with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
                print(pool.map(search, [table, table[10:20]]))
    """
    assert run_python(script, method) == "[299999, 9]"


def test_a_pickle_refers_to_its_file(path):
    stored = pickle.dumps(bs.open(path))
    assert len(stored) < 2048
    assert pickle.loads(stored).find(8) == 4
    bs.write(path, KEYS + 1)
    with pytest.raises(bs.FileChangedError):
        pickle.loads(stored)


def test_errors_pickle():
    with pytest.raises(bs.NotSortedError) as caught:
        bs.find([1, 5, 3, 9], 1)
    assert pickle.loads(pickle.dumps(caught.value)).row == 2


def test_ctrl_c_stops_a_pass_that_would_take_hours(run_python):
    script = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        table = bs.open(np.broadcast_to(np.uint8(1), 10**14))
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            table.find(1)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run_python(script) == "stopped"


def test_the_plain_paths_need_no_extra(run_python, tmp_path):
    bs.write(tmp_path / "f.arrow", {"k": ["a", "b"], "v": [1, None]})
    bs.write(tmp_path / "f.parquet", {"k": [1], "list": [[2]]})
    script = """
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "pandas", "duckdb", "matplotlib"]))
        table = bs.open("f.arrow")
        bs.write("f.npy", {"k": ["b", "a"], "v": [1, 2]})
        values = table.lookup(["a", "b"], "v").tolist()
        print(values, bs.find("f.npy", "b"), "2 rows" in repr(table))
        assert bs.find("f.parquet", 1) == 0
        nested = lambda: bs.column("f.parquet", "list")
        uses = nested, table.plot, lambda: bs.write("f.npy", "script.py")
        for use in uses:
            try:
                use()
            except ImportError as error:
                print(str(error).partition(": ")[2])
    """
    expected = [
        "[1, None] 1 True",
        "pip install pyarrow",
        "pip install matplotlib",
        "pip install pyarrow",
    ]
    assert run_python(script).splitlines() == expected


def test_close_races_searches_and_the_gil_stays_off(run_python, path):
    script = """
        import sys, sysconfig, threading
        bs.write("pairs.npy", {"k": np.arange(0, 9000, 2), "v": np.arange(4500)})
        keys, wrong = np.arange(0, 9000, 6), []
        def search(table, ready):
            ready.wait()
            try:
                while True:
                    rows = table.find(keys), table.lookup(keys, "v"), table.asof(keys + 1)
                    ones = table.lookup(8, "v"), table.count(8) + 3, len(table.between(0, 6))
                    if ones != (4, 4, 4) or any((each != keys // 2).any() for each in rows):
                        wrong.append(rows)
            except bs.Error as error:
                wrong.extend([error] * ("closed" not in str(error)))
        for attempt in range(60):
            table, ready = bs.open("pairs.npy"), threading.Barrier(4)
            threads = [threading.Thread(target=search, args=(table, ready)) for _ in range(3)]
            for thread in threads:
                thread.start()
            ready.wait()
            threading.Event().wait(attempt / 20_000)
            table.close()
            for thread in threads:
                thread.join()
        print(wrong, bool(sysconfig.get_config_var("Py_GIL_DISABLED")) and sys._is_gil_enabled())
    """
    assert run_python(script) == "[] False"


@pytest.mark.parametrize("switch", ["disable", "enable"])
def test_the_fault_handler_is_taken_back_from_faulthandler(run_python, switch):
    script = f"""
        import faulthandler, os, time
        np.save("f.npy", np.arange(100_000))
        table = bs.open("f.npy")
        table.find(5)
        faulthandler.{switch}()
        time.sleep(0.02)
        os.truncate("f.npy", 200)
        for use in (lambda: table.find(90_000), lambda: table.take([90_000])):
            try:
                use()
            except bs.FileChangedError:
                print("raised")
        faulthandler.disable()
        np.arange(99_999).tofile("other")
        mapped = np.memmap("other")
        os.truncate("other", 0)
        mapped.sum()  # not ours to catch, so it must end the process and not loop
    """
    on_at_first = "1" if switch == "disable" else ""
    assert run_python(script, status=-7, PYTHONFAULTHANDLER=on_at_first).split() == ["raised"] * 2


def test_nested_values_of_a_file_cut_short_crash_nothing(run_python):
    script = """
        import os, pyarrow as pa
        uses = [
            lambda: table.take([49_999]), lambda: table.lookup(1, "tags"), lambda: table["tags"],
            lambda: table.to_pandas(), lambda: bs.write("copy.arrow", table),
        ]
        for use in uses:
            bs.write("f.arrow", pa.table({"id": range(50_000), "tags": [[{"a": "b"}]] * 50_000}))
            table = bs.open("f.arrow")
            table.lookup(5, "tags")
            os.truncate("f.arrow", 420_000)
            try:
                use()
            except bs.FileChangedError:
                print("raised")
    """
    assert run_python(script).split() == ["raised"] * 5


@pytest.mark.parametrize("suffix", ["npy", "arrow"])
def test_one_key_calls_notice_a_new_layout_at_once(tmp_path, suffix):
    bs.write(tmp_path / f"new.{suffix}", {"id": np.arange(9), "price": np.arange(9.0)})
    new = (tmp_path / f"new.{suffix}").read_bytes()
    for _ in range(10):
        bs.write(tmp_path / f"f.{suffix}", {"id": np.arange(9), "price": np.arange(9)})
        with (
            bs.open(tmp_path / f"f.{suffix}") as table,
            open(tmp_path / f"f.{suffix}", "r+b", 0) as file,
        ):
            assert table.lookup(5, "price") == table.lookup(5, "price") == 5
            file.write(new)
            with pytest.raises(bs.FileChangedError):
                table.lookup(5, "price")


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_write_through_an_older_map_outdates_the_proof(tmp_path, in_memory):
    if in_memory and not os.path.isdir("/dev/shm"):
        pytest.skip("there is no /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm" if in_memory else tmp_path) as folder:
        mapped = np.lib.format.open_memmap(f"{folder}/f.npy", "w+", "i4", (2**20,))
        mapped[:] = np.arange(2**20) * 10
        assert bs.find(f"{folder}/f.npy", 50) == 5
        mapped[333_333] = 7
        with pytest.raises(bs.NotSortedError):
            bs.find(f"{folder}/f.npy", 7)


@pytest.mark.parametrize("dtype", ["int64", "Int64", "category"])
def test_a_table_keeps_a_frame_as_it_was_opened(dtype):
    frame = pd.DataFrame({"id": pd.Series(np.arange(100) * 10, dtype=dtype)})
    table = bs.open(frame)
    view = table["id"]
    assert table.find(50) == 5
    frame.loc[33, "id"] = 0
    assert (table.find(330), view[33], frame["id"][33]) == (33, 330, 0)


@pytest.mark.parametrize(
    ("own", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "3:memory:/\n2:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_threads(run_python, tmp_path, own, files, cores):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    script = """
        from binsearch._runtime import system as _system
        _system.CONTROL_GROUPS, _system.OWN_GROUPS = ".", "own"
        print(_system.allowed_cores())
    """
    assert run_python(script, PYTHON_CPU_COUNT="64") == str(cores)


def test_the_default_thread_count_keeps_to_the_allowed_cores(run_python):
    script = "print(bs._core.thread_count())"
    assert run_python(script, PYTHON_CPU_COUNT="1", BINSEARCH_THREADS="") == "1"
    assert run_python(script, PYTHON_CPU_COUNT="1", BINSEARCH_THREADS="3") == "3"
