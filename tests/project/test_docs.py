"""Runs the examples of each page, in order, in an empty folder."""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from server import running

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(pycon|python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text())
]


def check_console(block):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command, expected in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        done = subprocess.run(
            command, shell=True, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert done.stdout + done.stderr == expected, command


@pytest.fixture
def database(program, tmp_path, monkeypatch):
    """A server at $DB, with a client named mysql."""
    with running(program("mariadbd"), program("mariadb")) as server:
        client = tmp_path / "mysql"
        client.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, server.client))} "$@"\n')
        client.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setenv("DB", server.url)
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, run_python, request):
    if "$ mysql" in page.read_text():
        request.getfixturevalue("database")
    if '"s3://bucket/' in page.read_text():
        request.getfixturevalue("bucket")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").symlink_to(ROOT / "tests/binlogs/8.0.33-rotation")
    names = {}
    for kind, block in BLOCK.findall(page.read_text()):
        if kind == "console":
            check_console(block)
        elif kind == "python":  # a whole program, whose comments at the margin give its output
            assert run_python(block).splitlines() == re.findall(r"^# (.*)", block, re.MULTILINE)
        else:
            test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(
                optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            )
            assert not runner.run(test, clear_globs=False).failed
            names = test.globs


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
