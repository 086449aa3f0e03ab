"""Files in a real object store, on a web server, and behind a file object."""

import datetime
import gzip
import io
import os
import pickle
import random
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import obstore
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from model import write_pieces
from random_arrow import random_schema, random_table
from stores import BUCKET, PASSWORD, Relay, variables

import binsearch as bs
from binsearch.errors import AccessDeniedError, ArgumentError, NoFilesError, ServerError

ROWS = 3_000_000


def numbered(rows, first=0):
    numbers = np.arange(first, first + rows)
    keys = numbers * 1000 + np.random.default_rng(rows).integers(0, 999, rows)
    return pa.table({"k": keys, "v": numbers / 7, "t": pa.array(numbers * 7919).cast(pa.string())})


def command(*words, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "binsearch", *map(str, words)], capture_output=True, text=True
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def all_that_shows(error):
    chain = [error]
    while cause := chain[-1].__cause__ or chain[-1].__context__:
        chain.append(cause)
    return "".join(traceback.format_exception_only(each)[0] + repr(each.args) for each in chain)


@pytest.fixture
def relay(minio, bucket, monkeypatch):
    with Relay(minio.port, 0.1) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        yield relay


@pytest.fixture(scope="module")
def large(minio, tmp_path_factory):
    """The same rows as each writer stores them."""
    folder, rows = tmp_path_factory.mktemp("large"), numbered(ROWS)
    bs.write(folder / "ours.parquet", rows, "k")
    bs.write(folder / "ours.arrow", rows, "k")
    pq.write_table(rows, folder / "pyarrow.parquet")
    pl.from_arrow(rows).write_parquet(folder / "polars.parquet")
    pl.from_arrow(rows).write_ipc(folder / "polars.arrow")
    return rows, minio.put(f"s3://{BUCKET}/large", folder)


LARGE = ["ours.parquet", "pyarrow.parquet", "polars.parquet", "ours.arrow", "polars.arrow"]


@pytest.mark.parametrize("name", LARGE)
def test_after_the_proof_a_lookup_fetches_little(large, relay, name):
    rows, url = large[0], f"{large[1]}/{name}"
    bs.open(url, "k").verify()
    assert relay.tally()[2] < 0.6 * len(rows) * 28  # the key, and not the other columns
    row = rows.slice(2_345_678, 1).to_pylist()[0]
    assert bs.open(url, "k").get(row["k"]) == row
    _, in_a_row, size = relay.tally()
    assert in_a_row <= (3 if name.endswith("parquet") else 5)
    assert size < (2 if name == "polars.parquet" else 1) * 2**20


@pytest.mark.parametrize("name", LARGE)
def test_assume_sorted_finds_a_key_with_no_pass(large, relay, name):
    rows, table = large[0], bs.open(f"{large[1]}/{name}", "k", assume_sorted=True)
    assert table.find(rows["k"][1_234_567].as_py()) == 1_234_567
    _, in_a_row, size = relay.tally()
    assert in_a_row <= 7
    assert size < (24 if name == "pyarrow.parquet" else 4) * 2**20
    assert "assumed ascending" in repr(table)


def test_rows_that_contradict_assume_sorted_start_the_pass(tmp_path, web):
    np.save(tmp_path / "f.npy", np.random.default_rng(1).permutation(200_000))
    with pytest.raises(bs.NotSortedError):
        bs.open(web.url(tmp_path / "f.npy"), assume_sorted=True).find(5)


def test_false_statistics_change_no_answer(tmp_path, web):
    path, keys = tmp_path / "f.parquet", np.arange(200_000) * 2
    pq.write_table(pa.table({"k": keys}), path, row_group_size=50_000, use_dictionary=False)
    data = path.read_bytes()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    lie = data[footer:].replace((99_998).to_bytes(8, "little"), (10).to_bytes(8, "little"))
    path.write_bytes(data[:footer] + lie)
    assert bs.open(web.url(path), assume_sorted=True).find([50_000, 3], missing=-1).tolist() == [
        25_000,
        -1,
    ]


@pytest.mark.parametrize("seed", range(24))
def test_any_columns_come_as_from_the_local_file(tmp_path, web, small_ranges, seed):
    rng = random.Random(seed)
    format = ["batches", "stream", "lz4"][seed % 3]
    rows = random_table(rng, random_schema(rng, 4), 150).unify_dictionaries().combine_chunks()
    write_pieces(path := tmp_path / "f", format, [rows[:37], rows[37:37], rows[37:]])
    local, picks = bs.open(path), [rng.randrange(150) for _ in range(30)]
    with open(path, "rb") as file:
        wrapped = type(
            "Wrapped", (), {n: getattr(file, n) for n in ("read", "seek", "tell", "seekable")}
        )()
        for remote in bs.open(web.url(path)), bs.open(wrapped):
            for part in (lambda t: t), (lambda t: t[30:99]), (lambda t: t.take(picks)):
                assert repr(pa.table(part(remote)).to_pylist()) == repr(
                    pa.table(part(local)).to_pylist()
                )


def test_other_projects_files_come_as_they_do_locally(shared, small_ranges, monkeypatch):
    from stores import WebServer

    def outcome(source):
        try:
            return repr(pa.table(bs.open(source)[:300]).to_pylist())
        except bs.Error, pa.ArrowException, OSError, ValueError, OverflowError:
            return "refused"

    paths = [p for p in shared.rglob("*") if p.suffix in (".parquet", ".feather", ".arrow", ".npy")]
    paths = [path for path in sorted(paths) if path.is_file() and path.stat().st_size < 100_000]
    with WebServer(shared) as web:
        for path in paths:
            assert outcome(web.url(path)) == outcome(path), path


@pytest.mark.parametrize("format", ["parquet", "arrow", "npy", "binsrc", "bin"])
def test_writing_and_upserting(bucket, format):
    url, first = f"{bucket}/a b%20ü/t.{format}", np.array([5, 1, 3], np.uint64)
    bs.write(url, {"f0": first, "f1": first * 2})
    options = {"dtype": "u8,u8"} if format == "bin" else {}
    assert bs.find(url, 3, **options) == 1
    if not options:
        bs.write(url, [url, {"f0": first + 2, "f1": first}], "f0", keep="last")
        assert bs.column(url, "f1").tolist() == [2, 1, 3, 5]


def test_a_large_upload_goes_in_parts(bucket, monkeypatch):
    monkeypatch.setattr("binsearch._storage.atomic.PARTED_BYTES", 0)
    bs.write(url := f"{bucket}/f.npy", keys := np.arange(2_500_000))
    assert np.array_equal(bs.column(url, 0), keys)


def test_text_is_fetched_for_a_build(tmp_path, bucket, minio, web):
    (path := tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"k,v\n2,b\n1,a\n"))
    for source in minio.put(f"{bucket}/rows.csv.gz", path), web.url(path, "whole"):
        bs.write(tmp_path / "out.arrow", source, "k")
        assert bs.open(tmp_path / "out.arrow").get(2) == {"k": 2, "v": "b"}
    assert sorted(os.listdir(tmp_path)) == ["out.arrow", "rows.csv.gz"]


def test_prefixes_and_patterns_name_what_folders_do(tmp_path, bucket, minio):
    for at, name in enumerate(
        ["r=a%20b/1.parquet", "r=c/2.parquet", "r=c/3.arrow", "r=c/_tmp/4.arrow"]
    ):
        (path := tmp_path / "t.parquet" / name).parent.mkdir(parents=True, exist_ok=True)
        bs.write(path, numbered(50, 50 * (3 - at)))
    (tmp_path / "t.parquet/_SUCCESS").touch()
    minio.put(bucket, tmp_path)
    minio.put(f"{bucket}/t.parquet2/other.parquet", b"not one of them")
    for name in ["", "/", "/*", "/*/*.parquet", "/**/*.parquet", "/r=?/[23].*"]:
        local, remote = (bs.open(f"{base}/t.parquet{name}") for base in (tmp_path, bucket))
        assert pa.table(remote) == pa.table(local), name
        assert remote.find(local["k"][7]) == 7
        assert pa.table(pickle.loads(pickle.dumps(remote[3:]))) == pa.table(local[3:])
    with pytest.raises(ArgumentError, match="one of the inputs"):
        bs.write(f"{bucket}/t.parquet/r=c/2.parquet", f"{bucket}/t.parquet")
    with pytest.raises(NoFilesError, match="holds no data files"):
        bs.open(f"{bucket}/t.parquet/*.csv")
    minio.put(f"{bucket}/t.parquet/_delta_log/0.json", b"{}")
    with pytest.raises(bs.FormatError, match="Delta Lake"):
        bs.open(f"{bucket}/t.parquet/r=c/")


def test_joins_and_secondary_keys(minio):
    url, options = f"s3://{BUCKET}/joined.parquet", {"storage_options": minio.options}
    bs.write(url, right := numbered(100_000).to_pandas(), "k", **options)
    left = pd.DataFrame({"k": right.k[::-997].to_numpy() + np.arange(101) % 2})
    assert bs.join(left, url, **options).v.count() == 51
    assert bs.join_asof(left, url, **options).v.tolist() == right.v[::-997].tolist()
    window = {"before": 1, "after": 0, "aggregates": {"n": (None, "count")}}
    assert bs.join_window(left, url, **window, **options).n.tolist() == [1] * 101
    assert (
        len(bs.join_overlap(url, bs.open({"k": [0], "e": [9999]}), end=(None, "e"), **options))
        == 10
    )
    assert bs.open(url, **options).by("t").get("7919")["v"] == 1 / 7


def test_commands(tmp_path, bucket, minio):
    source = minio.put(f"{bucket}/in.csv", b"k,v\n2,b\n1,a\n")
    command("build", source, url := f"{bucket}/out.parquet", "-k", "k")
    assert command("find", url, 2) == "k,v\n2,b\n"
    assert command("join", source, url, "-c", "k,v_right") == "k,v_right\n2,b\n1,a\n"
    assert "ascending" in command("verify", url)
    assert f"{bucket}/none.parquet does not exist" in command(
        "info", f"{bucket}/none.parquet", status=2
    )


@pytest.mark.parametrize("change", ["same size", "shorter", "deleted"])
@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_a_replaced_object_is_noticed(bucket, minio, monkeypatch, format, change):
    bs.write(url := f"{bucket}/f.{format}", rows := numbered(400_000))
    table, data = bs.open(url), minio.get(url)
    key = rows["k"][200_000].as_py()
    assert table.find(key) == 200_000
    pickled = pickle.dumps(table)
    if change == "deleted":
        minio.store.delete(url.split("/", 3)[3])
    else:
        minio.put(
            url,
            data[:999] + bytes([data[999] ^ 1]) + data[1000:]
            if change == "same size"
            else data[:99],
        )
    with pytest.raises(bs.FileChangedError, match=url):
        table.get(key)
    monkeypatch.setattr("binsearch._storage.remote.FRESH_SECONDS", 0)
    with pytest.raises(bs.FileChangedError):
        table.find(key)  # which is answered from memory
    with pytest.raises((bs.FileChangedError, NoFilesError)):
        pickle.loads(pickled)


def test_a_proof_holds_only_for_its_version(tmp_path, bucket, minio, web):
    keys, path = np.arange(100_000), tmp_path / "f.npy"
    for own in keys, np.roll(keys, 1):
        np.save(path, own)
        os.utime(path, (int(own[0]), 10**9 + int(own[0])))
        for url in minio.put(f"{bucket}/f.npy", path), web.url(path):
            if own is keys:
                assert bs.find(url, 7) == 7
                assert "ascending" in repr(bs.open(url))
            else:
                with pytest.raises(bs.NotSortedError):
                    bs.find(url, 7)


@pytest.mark.parametrize(
    ("manner", "name", "error", "words"),
    [
        ("ranges", "none.parquet", FileNotFoundError, "does not exist"),
        ("denied", "f.parquet", PermissionError, "is denied"),
        ("whole", "f.parquet", ServerError, "ignores Range"),
        ("cut", "f.parquet", ServerError, "cut short"),
        ("ranges", "empty", bs.FormatError, "is empty"),
        ("ranges", "*.parquet", ArgumentError, "lists no files"),
    ],
)
def test_errors_name_the_url_and_the_cause(tmp_path, web, manner, name, error, words):
    bs.write(tmp_path / "f.parquet", numbered(1000))
    (tmp_path / "empty").touch()
    url = web.url(tmp_path / name, manner).replace("%2A", "*")
    signed = url.replace("://", "://me:SECRET@") + "?token=SECRET"
    with pytest.raises(error, match=words) as raised:
        bs.open(signed, storage_options={"max_retries": 0}).find(1)
    assert isinstance(raised.value, bs.Error)
    assert url in str(raised.value)
    assert "SECRET" not in all_that_shows(raised.value)


@pytest.mark.parametrize("manner", ["suffixless", "unversioned"])
def test_plainer_servers(tmp_path, web, manner, private_cache):
    bs.write(tmp_path / "f.parquet", rows := numbered(70_000))
    assert pa.table(table := bs.open(web.url(tmp_path / "f.parquet", manner))) == rows
    assert table.find(rows["k"][9].as_py()) == 9
    assert not list(private_cache.glob("*"))  # a second write in that second might not show


def test_errors_of_a_store(bucket, minio):
    url = minio.put(f"{bucket}/f.parquet", b"PAR1")
    for source, options, error, words in [
        (url, {"aws_secret_access_key": "SECRET"}, AccessDeniedError, "SignatureDoesNotMatch"),
        (f"{bucket}/", {"aws_secret_access_key": "SECRET"}, AccessDeniedError, "403"),
        (url, {"skip_signature": True}, AccessDeniedError, "AccessDenied"),
        ("s3://no-such-bucket/f", {}, NoFilesError, "NoSuchBucket"),
        (url, {"secret": "SECRET"}, ArgumentError, "'secret' is not valid"),
        (url, {"aws_session_token": "SECRET\n"}, ArgumentError, "aws_session_token holds a line"),
        (url, {"timeout": 10}, ArgumentError, "timeout needs a unit"),
        (url, {"max_retries": -1}, ArgumentError, "max_retries must"),
        (url, {"endpoint": "127.0.0.1"}, ArgumentError, "endpoint must be"),
        (url, {"endpoint": "http://127.0.0.1:1", "max_retries": 0}, ServerError, "refused"),
        (url.replace("://", "://me:SECRET@"), {}, ArgumentError, "only the bucket"),
        (url + "?key=SECRET", {}, ArgumentError, "only the bucket"),
        ("ftp://me:SECRET@127.0.0.1/f", {}, ArgumentError, "no ftp:// URL"),
        ("http://me:SECRET/x@127.0.0.1/f", {}, ArgumentError, "percent-encode"),
    ]:
        with pytest.raises(error, match=words) as raised:
            bs.open(source, storage_options=options)
        assert "SECRET" not in all_that_shows(raised.value)


def test_no_secret_is_kept(tmp_path, minio, web, private_cache, run_python):
    options, url = {"storage_options": minio.options}, f"s3://{BUCKET}/secret.parquet"
    bs.write(url, rows := numbered(70_000), **options)
    signed = obstore.sign(minio.store, "GET", "secret.parquet", datetime.timedelta(hours=1))
    bs.write(tmp_path / "f.arrow", rows)
    logged_in = web.url(tmp_path / "f.arrow").replace("://", f"://me:{PASSWORD}@")
    for table in bs.open(url, **options), bs.open(signed), bs.open(logged_in):
        assert pickle.loads(pickle.dumps(table)).find(rows["k"][9].as_py()) == 9
        kept = [pickle.dumps(table), repr(table).encode(), table._repr_html_().encode()]
        kept += [path.read_bytes() for path in private_cache.iterdir()]
        for secret in PASSWORD, signed.rpartition("=")[2]:
            assert not any(secret.encode() in each for each in kept)
    assert web.seen[-1][1]["authorization"].startswith("Basic ")
    (tmp_path / "pickle").write_bytes(pickle.dumps(bs.open(url, **options)))
    script = "import pickle; print(pickle.load(open('pickle', 'rb'))['v'][7])"
    credentials = variables("") | {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}
    assert run_python(script, **credentials) == "1.0"


def test_a_file_object_is_read_by_ranges(tmp_path):
    bs.write(tmp_path / "f.parquet", rows := numbered(500_000))
    system, sizes = fsspec.filesystem("memory"), []
    system.pipe("f.parquet", data := (tmp_path / "f.parquet").read_bytes())

    class Counted(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            sizes.append(end - start)
            return data[start:end]

    with Counted(system, "f.parquet", cache_type="none") as file:
        table = bs.open(file)
        assert table.get(rows["k"][123_456].as_py())["v"] == 123_456 / 7
    assert sum(sizes) < len(data) / 3
    with pytest.raises(ArgumentError, match="keep it open"):
        table.take([400_000])
    with gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(data, 1))) as file:
        table = bs.open(file)  # which is read whole, as it seeks slowly
    assert pa.table(table) == rows


@pytest.mark.parametrize("format", ["parquet", "arrow"])
def test_threads_share_a_remote_table(tmp_path, web, small_ranges, monkeypatch, format):
    monkeypatch.setattr("binsearch._storage.ranged.KEPT_BYTES", 20_000)  # so they evict each other
    bs.write(path := tmp_path / f"f.{format}", rows := numbered(3000))
    table = bs.open(web.url(path))

    def ask(seed):
        wanted = rows.take(np.random.default_rng(seed).integers(0, len(rows), 5))
        for found in table.take(table.find(wanted["k"])), bs.join(wanted.select(["k"]), table):
            assert pa.table(found).to_pylist() == wanted.to_pylist()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, range(12)))


def test_a_long_pass_shows_progress(large, bucket, monkeypatch, capsys):
    monkeypatch.setattr("binsearch._runtime.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bs.open(f"{large[1]}/ours.arrow").verify()
    assert "Checking the order of ours.arrow" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(os, "fork"), reason="nothing forks here")
def test_a_forked_child_is_refused_and_does_not_hang(bucket, run_python):
    script = f"""
        import os
        bs.write("{bucket}/f.npy", [1])
        if not os.fork():
            try:
                bs.open("{bucket}/f.npy")
            except bs.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "spawn or forkserver" in run_python(script)
