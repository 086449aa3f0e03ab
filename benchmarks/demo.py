"""The main job from end to end. It needs NumPy alone."""

import os
import sys
import tempfile
import unicodedata
from pathlib import Path

import numpy as np

import binsearch as bs

from .harness import MILLION, Contest, heading, numpy_peers, queries, sorted_keys

with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as name:
    folder = Path(name)
    os.environ["BINSEARCH_CACHE_DIR"] = str(folder / "cache")
    named = [point for point in range(sys.maxunicode) if unicodedata.name(chr(point), "")]
    names = np.array([unicodedata.name(chr(point)) for point in named], "S")
    bs.write(folder / "unicode.npy", {"point": np.array(named, "u4"), "name": names})
    with bs.open(folder / "unicode.npy") as table:
        print(f"The Unicode database has {len(table):,} named characters.")
        for letter, found in zip("aß€☃", table.lookup(list(map(ord, "aß€☃")), "name")):
            print(f"  U+{ord(letter):04X} is {found.decode()}")
        print(f"  {len(table.between(0x370, 0x3FF))} lie in the Greek block.")

    rng = np.random.default_rng(0)
    bs.write(folder / "keys.npy", sorted_keys(rng, 50 * MILLION))
    with bs.open(folder / "keys.npy") as table:
        keys = queries(rng, table["f0"], MILLION)
        heading(f"1M random keys in a file of 50M, beside NumPy {np.__version__}")
        contest = Contest(numpy_peers(table["f0"], keys), per=MILLION)
        contest.enter("`Table.searchsorted`, per key", lambda: table.searchsorted(keys))
