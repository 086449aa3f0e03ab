"""python -m benchmarks [WORD ...] runs the groups whose names hold one of the words."""

import compileall
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import binsearch as bs

from . import (
    binlog,
    catalog_index,
    catalog_rows,
    commands,
    formats,
    incident,
    jobs,
    joins,
    parquet,
    remote,
    scale,
    search,
    sweep,
    sweep_joins,
)
from .harness import OPTIONAL_PEERS, heading, installed

PACKAGES = {"lance": "pylance", "vortex": "vortex-data"}
names = ["numpy", "polars", "pandas", "pyarrow", "duckdb", *OPTIONAL_PEERS]
present = installed(dict.fromkeys(names))
versions = {name: version(PACKAGES.get(name, name)) for name in present}
peers = ", ".join(f"{name} {versions.get(name, 'skipped, as it is absent')}" for name in names)
print(
    f"{os.process_cpu_count()} cores, {bs._core.ISA}, Python {platform.python_version()}, {peers}"
)
compileall.compile_dir(Path(bs.__file__).parent, quiet=1)  # as installing does
os.environ.pop("BINSEARCH_CACHE_DIR", None)
for module in (
    search,
    formats,
    parquet,
    jobs,
    joins,
    binlog,
    incident,
    catalog_index,
    catalog_rows,
    remote,
    sweep,
    sweep_joins,
    commands,
    scale,
):
    for group in module.GROUPS:
        if any(word in f"{module.__name__}.{group.__name__}" for word in sys.argv[1:] or [""]):
            heading(group.__doc__)
            # In the checkout, as the system's temporary folder may be memory.
            with tempfile.TemporaryDirectory(prefix=".bench-", dir=".") as folder:
                os.environ["XDG_CACHE_HOME"] = str(Path(folder, "cache").resolve())
                group(Path(folder), np.random.default_rng(2027))
