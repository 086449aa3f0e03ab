"""Every public name is documented, and has a type that a user's mypy sees."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import binsearch as bs

SCRIPT = """
import datetime
from typing import assert_type

import binsearch as bs

table = bs.open("f.arrow", key=("a", bs.Bits("b", 0, 8)))
assert_type(table.between(1, 2).take([0]), bs.Table)
assert_type(table.find(1), int | None)
assert_type(table.contains("a"), bool)
table.find([1, 2]).max()
table.lookup([1, 2], "v").max()
assert_type(table.find_interval(1, "end"), int | None)
assert_type(bs.find("f.arrow", 1), int | None)
assert_type(table[1:], bs.Table)
for change in bs.binlog.open("logs").changes():
    assert_type(change.time, datetime.datetime)
with bs.catalog.open("lake") as catalog:
    assert_type(catalog.table("a", "b").query(0), list[bs.catalog.Entry])
    assert_type(catalog.table("a", "b").lookup("k", 1), bs.Table)
handle = bs.mmap_binfile("f", [8])[0]
assert_type(bs.col_find_first_uint64(handle, 0, 0, 9, 1)[0], int)
table.find(1, keep="middle")  # type: ignore[call-overload]
bs.opne("f")  # type: ignore[attr-defined]
"""


@pytest.mark.parametrize("module", [bs, bs.binlog, bs.catalog], ids=lambda module: module.__name__)
def test_docstrings(module):
    missing = []
    for name in {*module.__all__, *vars(module)} - {"MISSING", "TYPE_CHECKING"}:
        value = getattr(module, name)
        if name.startswith("_") or inspect.ismodule(value):
            continue
        inherited = dir(tuple) + dir(OSError) + list(getattr(value, "_fields", ()))
        members = [
            m for m in dir(value) if m[0] != "_" and m not in inherited and inspect.isclass(value)
        ]
        described = {name: value} | {f"{name}.{m}": getattr(value, m) for m in members}
        missing += [
            n
            for n, v in described.items()
            if (v.__doc__ or inspect.getdoc(v) or f"{n}(").startswith(f"{n}(")
        ]
    assert missing == []


def test_types_from_a_script(tmp_path):
    names = [name for name in vars(bs) if name[0] != "_" and callable(getattr(bs, name))]
    (tmp_path / "script.py").write_text(SCRIPT + "".join(f"bs.{name}\n" for name in names))
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    command += [f"--cache-dir={tmp_path}/cache", tmp_path / "script.py"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
