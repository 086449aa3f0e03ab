import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache") / "binsearch"
    monkeypatch.setenv("BINSEARCH_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def shared():
    """Other projects' test files, which lie beside the checkout where they are at hand."""
    if not (SHARED / "formats").is_dir():
        pytest.skip("the folder of other projects' test files is absent")
    return SHARED


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new interpreter, where a crash fails only its own test."""

    def run(script, *arguments, status=0, **environment):
        path = tmp_path / "script.py"
        path.write_text("import numpy as np\nimport binsearch as bs\n" + textwrap.dedent(script))
        done = subprocess.run(
            [sys.executable, path, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def program():
    """Finds a program. Without it a test skips, but in CI it fails."""

    def find(name):
        found = shutil.which(name)
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return found

    return find
