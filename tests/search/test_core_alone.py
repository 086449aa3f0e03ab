"""The core without Python: on other processors and systems, and under ThreadSanitizer."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = [path for path in ROOT.glob("csrc/*/*.c") if path.parent.name != "python"]
WINDOWS = ["-static", "-D_WIN32_WINNT=0x0A00", "-Wa,-muse-unaligned-vector-move", "-lws2_32"]
SANITIZED = ["-fsanitize=thread", "-pthread"]
# The compiler, its flags, what runs the program, and the kernels that it must have had.
SYSTEMS = {
    "ARM64": ("aarch64-linux-gnu-gcc", ["-static"], ["qemu-aarch64"], ["scalar", "neon"]),
    "x86-64 without AVX2": ("gcc", ["-static"], ["qemu-x86_64", "-cpu", "Nehalem"], ["scalar"]),
    "Windows": ("x86_64-w64-mingw32-gcc", WINDOWS, ["wine"], None),
    "ThreadSanitizer": ("gcc", SANITIZED, ["setarch", "-R"], None),
}


@pytest.mark.skipif(
    platform.uname()[::4] != ("Linux", "x86_64"), reason="cross-built from x86 Linux"
)
@pytest.mark.parametrize("system", SYSTEMS)
def test_the_core(program, tmp_path, system):
    compiler, flags, (runner, *options), kernels = SYSTEMS[system]
    command = [program(compiler), "-std=c11", "-D_GNU_SOURCE", "-O1", "-Wall", "-Werror"]
    command += [f"-I{ROOT}/csrc", *SOURCES, ROOT / "tests/c/search_test.c", *flags, "-lm"]
    runner = program(runner)
    subprocess.run([*command, "-o", tmp_path / "test.exe"], check=True)
    environment = os.environ | {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all"}
    printed = subprocess.check_output(
        [runner, *options, "./test.exe"], cwd=tmp_path, env=environment, text=True
    )
    assert printed.split() == kernels if kernels else printed.startswith("scalar")
