"""python -m fuzz TARGET FOLDER [libFuzzer's options]. `make fuzz` runs it under the sanitizers."""

import os
import sys
import tempfile
from pathlib import Path

import atheris

name, corpus = sys.argv[1], Path(sys.argv[2], sys.argv[1])
corpus.mkdir(parents=True, exist_ok=True)
scratch = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=corpus.parent)).resolve()
os.environ["BINSEARCH_CACHE_DIR"] = str(scratch)

with atheris.instrument_imports(include=["binsearch"]):
    import binsearch.binlog
    import binsearch.cli.binlog  # noqa: F401
    from binsearch._formats import arrow, binsrc, feather, npy  # noqa: F401
    from binsearch._formats.parquet import reader  # noqa: F401
    from binsearch._table import display  # noqa: F401

from fuzz.seeds import seeds  # noqa: E402
from fuzz.targets import TARGETS  # noqa: E402

for number, seed in enumerate(seeds(name, scratch)):
    (corpus / f"seed-{number}").write_bytes(seed)
limits = ["-timeout=20", "-malloc_limit_mb=1024", "-rss_limit_mb=3000", "-max_len=12000"]
options = [*limits, f"-artifact_prefix={corpus}-", *sys.argv[3:]]
atheris.Setup([sys.argv[0], str(corpus), *options], lambda data: TARGETS[name](data, scratch))
atheris.Fuzz()
