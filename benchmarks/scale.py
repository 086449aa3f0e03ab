"""Ten times the size of the other benchmarks, in a process whose memory is capped."""

import subprocess
import sys

import numpy as np

from .catalog_rows import START, fill
from .harness import MILLION, label, report, seconds

MEMORY_CAP = 1 << 30
SEARCH = f"""
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))
import numpy as np, binsearch as bs
table = bs.open(sys.argv[1], dtype="u8")
rows = np.random.default_rng(1).integers(0, len(table), 1_000_000)
for work in table.verify, lambda: np.testing.assert_array_equal(table.find(3 * rows), rows):
    work()
    started = time.perf_counter()
    work()
    print(time.perf_counter() - started)
"""


def _search(folder, rows):
    with open(folder / "keys.bin", "wb") as file:
        for start in range(0, rows, 10 * MILLION):
            np.arange(3 * start, 3 * (start + 10 * MILLION), 3).tofile(file)
    printed = subprocess.check_output([sys.executable, "-c", SEARCH, folder / "keys.bin"])
    return dict(zip(["first pass", "1M keys"], map(float, printed.split())))


def _catalog(folder, rng, hours):
    table, first = fill(folder / str(hours), rng, hours, 7, 1000), 1000 * START
    times = {}
    times["one hour's rows"], found = seconds(lambda: table.read(first, first + 3600 * 10**9 - 1))
    times["one key"], matches = seconds(lambda: table.lookup("id", found["id"][0]))
    assert len(found) == 7000 and len(matches)
    return times


def tenfold(folder, rng):
    """Ten times the data. The target is work that grows no faster than the data"""
    for title, small, large in [
        (
            f"{label(1000 * MILLION)} rows (8 GB) in 1 GiB",
            *(_search(folder, n * MILLION) for n in (100, 1000)),
        ),
        ("50,400 files", *(_catalog(folder, rng, hours) for hours in (720, 7200))),
    ]:
        for work, taken in large.items():
            report(f"{title}: {work}", taken, "ours at a tenth", small[work], 0.1)


GROUPS = [tenfold]
