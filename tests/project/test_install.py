"""The package as users get it, outside the checkout and with no extras."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
USE = "import binsearch as bs; bs.write('f.npy', [5, 3]); print(bs.find('f.npy', 5), bs.__file__)"


@pytest.mark.parametrize("way", ["wheel from the sdist", "git"])
def test_installing(tmp_path, program, way):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source = tmp_path / "source"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "*.so", "build", "*.egg-info")
    )
    if way == "git":
        git = [
            program("git"),
            "-C",
            source,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@localhost",
        ]
        for step in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run(*git, *step)
        wanted = [f"git+file://{source}"]
    else:
        run(sys.executable, "-m", "build", "--outdir", "dist", source)
        wanted = list(tmp_path.glob("dist/*.whl"))
    run(sys.executable, "-m", "venv", "env")
    run(tmp_path / "env/bin/pip", "install", *wanted)
    assert run(tmp_path / "env/bin/python", "-c", USE).startswith(f"1 {tmp_path}/env/")
    assert run(tmp_path / "env/bin/binsearch", "find", "f.npy", "3") == "f0\n3\n"
