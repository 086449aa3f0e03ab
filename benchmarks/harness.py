"""Times our work and its peers' in one run, checks the answers, and prints the ratios."""

import gc
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

MILLION = 1_000_000
MEMORY_CAP = 1 << 30
TIMING = """
import resource, sys, time
cap, path, setup, *works = sys.argv[1:]
resource.setrlimit(resource.RLIMIT_DATA, (int(cap), int(cap)))
import numpy as np, binsearch as bs
exec(setup)
for work in works:
    times = []
    for _ in range(2):
        started = time.perf_counter()
        exec(work)
        times.append(time.perf_counter() - started)
    print(min(times))
"""
OPTIONAL_PEERS = (
    "pygm",
    "deltalake",
    "pyiceberg",
    "datafusion",
    "lance",
    "vortex",
    "superintervals",
)  # these may have no build for a new Python


def installed(peers):
    """Those of the peers whose package is here."""
    absent = [
        name for name in peers if name.lower() in OPTIONAL_PEERS and not find_spec(name.lower())
    ]
    return {name: peer for name, peer in peers.items() if name not in absent}


def seconds(work, before=None, budget=0.5, least=3):
    """The best of several runs, and the answer. Work that takes long is run fewer times."""
    times = []
    gc.collect()
    while len(times) < least or (sum(times) < budget and len(times) < 2000):
        if before:
            before()
        started = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - started)
        if sum(times) > 8 * budget:
            break
    return min(times), answer


def capped(path, setup, works, cap=MEMORY_CAP, is_last=True):
    """The seconds of each work on a file, within that memory. The last use deletes the file."""
    command = [sys.executable, "-c", TIMING, str(cap), path, setup, *works.values()]
    printed = subprocess.check_output(command)
    if is_last:
        os.unlink(path)
    return dict(zip(works, map(float, printed.split())))


def shown(time):
    for unit, size in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]:
        if time >= size or unit == "ns":
            return f"{time / size:.3g} {unit}"


class Contest:
    """The peers are timed once; each of our ways to do the same work is then set beside them."""

    def __init__(self, peers, expected=None, per=1, **timing):
        self.expected, self.per, self.timing = expected, per, timing
        times = [(self._time(name, work), name) for name, work in installed(peers).items()]
        self.best, self.name = min(times)

    def _time(self, name, work, expected=None):
        taken, answer = seconds(work, **self.timing)
        self.expected = answer if self.expected is None else self.expected
        if not np.array_equal(answer, self.expected if expected is None else expected):
            raise AssertionError(f"{name} gave another answer")
        return taken / self.per

    def enter(self, title, work, target=None, expected=None):
        taken = self._time(title, work, expected)
        report(title, taken, self.name, self.best, target)
        return taken


def heading(title):
    print(f"\n### {title}\n\n| Work | Ours | Best peer | Ratio | Target |\n|---|---|---|---|---|")


def report(title, ours, name, theirs, target):
    ratio = theirs / ours
    verdict = "" if target is None else f"{round(target, 2):g}x" + " **missed**" * (ratio < target)
    times = f"{ratio:.2f}x" if ratio < 100 else f"{ratio:,.0f}x"
    print(
        f"| {title} | {shown(ours)} | {name}, {shown(theirs)} | {times} | {verdict} |", flush=True
    )


def sorted_keys(rng, rows, shape="uniform"):
    """uint64 keys below 2**62, so that every peer can hold them."""
    gaps = rng.integers(1, 2**62 // rows // 4, rows, dtype=np.uint64)
    if shape == "bursty":
        gaps[rng.random(rows, np.float32) > 0.001] %= 7
        gaps += 1
    elif shape == "duplicates":
        gaps[rng.random(rows, np.float32) > 0.01] = 0
    return np.cumsum(gaps, out=gaps)


def queries(rng, column, count, misses=0.0):
    keys = column[rng.integers(0, len(column), count)]
    return keys + (rng.random(count) < misses).astype(keys.dtype) if misses else keys


def argsorted(column, keys, side="left"):
    order = np.argsort(keys)
    rows = np.empty(len(keys), np.int64)
    rows[order] = np.searchsorted(column, keys[order], side)
    return rows


def numpy_peers(column, keys):
    return {
        "NumPy": lambda: np.searchsorted(column, keys),
        "NumPy argsorted": lambda: argsorted(column, keys),
    }


def label(rows):
    return f"{rows // MILLION}M" if rows % MILLION == 0 else f"{rows:,}"


def evict(folder):
    """Drops a folder's files from the page cache."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
