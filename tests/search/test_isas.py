import os
import subprocess
import sys
from pathlib import Path

import pytest

from binsearch import _core


def python(isa, *arguments):
    environment = os.environ | {"BINSEARCH_ISA": isa}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("isa", [isa for isa in _core.USABLE_ISAS if isa != _core.ISA])
def test_the_searches_agree_on_every_instruction_set(isa, run_python):
    assert run_python("print(bs._core.ISA)", BINSEARCH_ISA=isa) == isa
    tests = [
        next(Path(__file__).parents[1].glob(f"*/test_{name}.py"))
        for name in ("properties", "traps", "classic", "lines")
    ]
    done = python(isa, "-m", "pytest", "-qx", "-k", "not parquet and not come_out", *tests)
    assert done.returncode == 0, done.stdout[-4000:]


def test_an_unknown_instruction_set_is_refused():
    assert "BINSEARCH_ISA is 'mmx'" in python("mmx", "-c", "import binsearch").stderr
