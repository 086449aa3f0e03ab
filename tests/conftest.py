import os
import shutil
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import pytest

import binsearch as bs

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


@pytest.fixture(scope="session")
def program():
    """Finds a program. Without it a test skips, but in CI it fails."""

    def find(name):
        found = shutil.which(name)
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return found

    return find


@pytest.fixture(scope="session")
def start_redis(program):
    from redis_server import Server

    path = os.environ.get("BINSEARCH_TEST_REDIS") or program("redis-server")
    return lambda *options: Server(path, *options)


@pytest.fixture(scope="session")
def redis(start_redis):
    with start_redis() as server:
        yield server


@pytest.fixture(scope="session")
def minio(program):
    from redis_server import free_port
    from stores import Minio

    with Minio(os.environ.get("BINSEARCH_TEST_MINIO") or program("minio"), free_port()) as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """A prefix of this test's own, which the environment leads to."""
    from stores import BUCKET, variables

    for name, value in variables(minio.endpoint).items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def web(tmp_path):
    from stores import WebServer

    with WebServer(tmp_path) as server:
        yield server


@pytest.fixture
def small_ranges(monkeypatch):
    """Has a small remote file read in as many steps as a large one."""
    for name, value in {
        "_storage.remote.HEAD_BYTES": 64,
        "_storage.remote.TAIL_BYTES": 64,
        "_storage.remote.REQUEST_BYTES": 5000,
        "_storage.ranged.GAP_BYTES": 200,
        "_storage.ranged.WAVE_BYTES": 20_000,
        "_storage.opening.WHOLE_BYTES": 0,
        "_formats.fetched.PIECE_BYTES": 512,
        "_search.shards.END_ROWS": 4,
        "_search.probing.CACHED_ROWS": 2,
        "_search.probing.NARROW_ROWS": 4,
        "_search.probing.LEAST_NARROW_ROWS": 2,
        "_search.probing.PROBES": 8,
        "_search.probing.ROWS_PER_KEY": 0,
    }.items():
        monkeypatch.setattr(f"binsearch.{name}", value)


@pytest.fixture(autouse=True)
def remote_containers(request, monkeypatch):
    """The tables of model.py that lie on a web server."""
    parameters = getattr(getattr(request.node, "callspec", None), "params", {})
    if str(parameters.get("container")).startswith("remote"):
        request.getfixturevalue("small_ranges")
        monkeypatch.setattr("model.url_of", request.getfixturevalue("web").url)


@pytest.fixture(params=["json", "redis"])
def index(request):
    """What `catalog.open` takes as index, for each backend."""
    if request.param == "redis":
        return f"{request.getfixturevalue('redis').url}?prefix={uuid.uuid4().hex}"
    return None


@pytest.fixture
def catalog(index, tmp_path):
    """Opens one catalog, as often as it is called. Each TTL given makes a layer."""
    opened = []

    def open_catalog(*ttls, **options):
        layers = [(name, tmp_path / name, ttl) for name, ttl in zip(["hot", "cold"], ttls)]
        opened.append(
            bs.catalog.open(tmp_path / "hot", index=index, layers=layers or None, **options)
        )
        return opened[-1]

    yield open_catalog
    for each in opened:
        each.close()


@pytest.fixture
def wait(monkeypatch):
    """Puts the clock forward by some seconds."""
    real, ahead = time.time_ns, [0]
    monkeypatch.setattr(time, "time_ns", lambda: real() + sum(ahead))
    return lambda seconds: ahead.append(int(seconds * 10**9))
