import csv
import io
import json
import math
import os
import pty
import signal
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import binsearch as bs
from binsearch.cli import main
from binsearch.cli.output import print_records

COMMAND = [sys.executable, "-m", "binsearch"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    bs.write("f.arrow", {"id": [1, 16, 16, 30], "name": ["a,b", "\x1b[2J\x9b", None, "é"]})

    def run(line, status=0, stdin=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        assert main(line.split()) == status
        printed = capsys.readouterr()
        assert printed.err.count("\n") == (status == 2)
        return printed.err if status == 2 else printed.out.splitlines()

    return run


def test_find(run):
    assert run("find f.arrow 30 1") == ["id,name", "30,é", '1,"a,b"']
    assert run("find f.arrow 0x10 -c id --row-numbers") == ["row,id", "1,16", "2,16"]
    assert run("find f.arrow --keep last -f jsonl 16") == ['{"id": 16, "name": null}']
    assert run("find f.arrow --no-header", 1, stdin="30\r\n\n2\n") == ["30,é"]
    assert run("find f.arrow -5 1.5", 1) == ["id,name"]
    assert run(f"find f.arrow --no-header 030 {2**64 + 1}", 1) == ["30,é"]


def test_range_head_info_verify_cache(run):
    assert run("range f.arrow 16 - -c id --inclusive neither") == ["id", "30"]
    assert run("range f.arrow 2 3 -c 0", 1) == ["id"]
    assert run("head f.arrow -n 1 -f table") == ["id  name", " 1   a,b"]
    assert {"rows    4", "key     id", "column  name: text"} <= set(run("info f.arrow"))
    assert run("verify f.arrow") == ["f.arrow: 4 rows, ascending by 'id'"]
    np.save("big.npy", np.arange(2**20))
    run("verify big.npy")
    assert "entries  1" in run("cache")
    assert "entries  0" in run("cache clear")


def test_times_and_composite_keys(run):
    times = pa.array([10**9 + 1, 3600 * 10**9], pa.timestamp("ns", "Asia/Tokyo"))
    bs.write("t.parquet", {"s": ["a", "a"], "t": times}, ("s", "t"))
    assert run("find t.parquet a,1970-01-01T02:00+01:00 --no-header") == ["a,1970-01-01T01:00:00Z"]
    assert (
        run("find t.parquet -k 1 1970-01-01T00:00:01.000000001Z -c t")[1]
        == "1970-01-01T00:00:01.000000001Z"
    )
    assert len(run("find t.parquet a")) == 3
    assert "offset" in run("find t.parquet a,1970-01-01T02:00", 2)


def test_printed_durations_are_keys(run):
    spans = pa.array([-1500, 90_000, 90_000_000], pa.duration("ms"))
    bs.write("spans.arrow", {"span": spans, "d": pa.array([0] * 3).cast(pa.decimal128(30, 9))})
    printed = run("head spans.arrow --no-header -c span -f raw-csv")
    keys = "\n".join(line.strip('"') for line in printed)
    assert run("find spans.arrow --no-header -c d", stdin=keys) == ["0.000000000"] * 3


def test_hex_rows_are_the_records(run):
    records = bytes.fromhex("00000001aabb 00000102ccdd")
    with open("r.bin", "wb") as file:
        file.write(records)
    assert bytes.fromhex("".join(run("head r.bin --dtype k:>u4,v:V2 -f hex"))) == records
    assert run("find r.bin --dtype >u4,V2 -k f0:8:8 1 -f hex") == ["00000102ccdd"]
    assert run("find r.bin --dtype >u4,V2 -k f1 CCDD --no-header") == ["258,ccdd"]


def test_build(run):
    with open("in.csv", "w") as file:
        file.write("ip;n\n::2;1\n10.0.0.1;nan\n")
    run("build in.csv out.arrow --key ip --types ip:ip")
    assert [json.loads(line) for line in run("find out.arrow 10.0.0.1 -f jsonl")] == [
        {"ip": "10.0.0.1", "n": "nan"}
    ]
    subprocess.run([*COMMAND, "build", "-", "out.binsrc"], input=b"2,5\n1,6\n", check=True)
    assert run("head out.binsrc") == ["f0,f1", "1,6", "2,5"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("find none 1", "none: No such file"),
        ("find f.arrow x", "'x' is not a number"),
        ("find f.arrow -k nope 1", "no column 'nope'"),
        ("verify f.arrow -k name", "out of order"),
        ("head f.arrow -f hex", "fixed-length"),
        ("head f.arrow -n -1", "invalid count"),
        ("frobnicate", "invalid choice"),
        ("", "required"),
        ("build f.arrow no/folder.npy", "no/folder.npy: No such file"),
    ],
)
def test_errors_are_one_line(run, line, cause):
    assert cause in run(line, 2)


def test_errors_name_the_commands_options_and_leave_other_text_alone(run, tmp_path):
    (tmp_path / "key=1").mkdir()
    (tmp_path / "key=1/x.csv").write_text("id,n\n1,skip=\n2,20\n3,30,extra\n")
    message = run("build key=1/x.csv out.arrow", 2)
    assert "key=1/x.csv" in message and "--quote, --comment or --skip" in message
    assert "binsearch build" in run("verify f.arrow -k name", 2)
    with pytest.raises(bs.FormatError, match="quote=, comment= or skip="):
        bs.write("out.arrow", "key=1/x.csv")


@pytest.mark.parametrize("format", [[], ["-f", "csv"], ["-f", "jsonl"]])
def test_control_characters_never_reach_a_terminal(run, format):
    ours, theirs = pty.openpty()
    subprocess.run([*COMMAND, "head", "f.arrow", *format], stdout=theirs, check=True)
    shown = os.read(ours, 4096).decode()
    os.close(ours)
    os.close(theirs)
    assert "[2J" in shown
    assert shown.replace("\r\n", "").isprintable()
    assert format or shown.startswith("id  ")


def test_a_closed_pipe_is_quiet(run):
    np.save("big.npy", np.arange(10**6))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "range", "big.npy", "-", "-"], **pipes) as process:
        assert process.stdout.readline() == b"f0\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_binlog(run):
    os.symlink(os.path.join(os.path.dirname(__file__), "../binlogs/8.0.33-rotation"), "logs")
    log = bs.binlog.open("logs")
    last = list(log.changes())[-1]
    assert {f"end          {log.end}", "table        shop.accounts"} <= set(run("binlog info logs"))
    assert len(run("binlog events logs")) == len(log.events) + 1
    for start in (last.gtid, last.position, last.time.isoformat()):
        assert (
            json.loads(run(f"binlog changes logs --start {start} -f jsonl")[-1])["gtid"]
            == last.gtid
        )
    assert len(run("binlog history logs -t shop.accounts -k id=1")) == 1 + len(
        log.history("shop.accounts", {"id": 1})
    )
    assert run(f"binlog sql logs --undo --start {last.gtid}") == list(
        log.sql(start=last.gtid, undo=True)
    )
    run("binlog export logs -t shop.accounts -o out.arrow")
    assert len(bs.open("out.arrow")) == len(log.table("shop.accounts"))
    assert len(run("binlog changes logs --start 2999-01-01T00:00Z", 1)) == 1
    assert "needs a zone" in run("binlog changes logs --start 2024-01-01T10:00", 2)
    assert "not a binlog" in run("binlog info f.arrow", 2)


def test_csv_is_what_pythons_own_module_writes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    rng = np.random.default_rng(3)
    floats = [*rng.integers(0, 2**64, 300, "u8").view("f8").tolist(), 0.0, -0.0, 1e16, -math.inf]
    floats += [round(rng.normal() * 10.0 ** (n % 20 - 6), n % 9) for n in range(600)]
    texts = ["", None, "a,b", 'say "é"', "two\nlines", " x "]
    columns = {
        "n": list(range(-5, len(floats) - 5)),
        "big": pa.array([2**64 - 1, None] * (len(floats) // 2), pa.uint64()),
        "x": floats,
        "s,t": pa.array([texts[n % 6] for n in range(len(floats))]).dictionary_encode(),
        "flag": [n % 2 == 0 for n in range(len(floats))],
    }
    data = pa.table(columns)
    bs.write(tmp_path / "t.arrow", data)
    for chosen in range(5), [3]:
        expected, rows = io.StringIO(), data.select(chosen).to_pydict()
        csv.writer(expected, lineterminator="\n").writerows([rows, *zip(*rows.values())])
        main(["head", str(tmp_path / "t.arrow"), "-n", "999", "-c", ",".join(map(str, chosen))])
        assert capsys.readouterr().out == expected.getvalue()


@pytest.mark.parametrize("terminal", [False, True])
def test_csv_starts_no_formula(run, monkeypatch, terminal):
    formulas = ["=1+2", "+1", "-A1", "@SUM(A1,A2)", "  =1", "-1+2", "-1e+2+3", "-", '="a"']
    harmless = ["a=b", "-1.5", "-1e-07", " a", "", "é"]
    texts = formulas + harmless
    numbers = {"d": [Decimal("-1.50")] * len(texts), "f": np.full(len(texts), -np.inf, "f4")}
    bs.write("t.arrow", pa.table({"k": range(-len(texts), 0), "=name": texts, **numbers}))
    monkeypatch.setattr("sys.stdout.isatty", lambda: terminal)
    escaped = ["'=name", *("'" + text for text in formulas), *harmless]
    for format, expected in [("csv", escaped), ("raw-csv", ["=name", *texts])]:
        rows = list(csv.reader(run(f"head t.arrow -n 99 -f {format}")))
        assert [row[1] for row in rows] == expected
        assert rows[-1] == ["-1", "é", "-1.50", "-inf"]


def test_records_start_no_formula(capsys):
    print_records("csv", ["@name", "n"], [("\t=1", Decimal(-2))])
    assert capsys.readouterr().out == "'@name,n\n'\t=1,-2\n"


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("head f.arrow -k id --key name", "--key"),
        ("find f.arrow --keep all 1 --keep all", "--keep"),
        ("build a.csv b.arrow --header --no-header", "--header"),
        ("binlog events logs -f csv -f jsonl", "--format"),
        ("catalog read root db.t --after 2024-01-01 --after 2025-01-01", "--after"),
    ],
)
def test_an_option_given_twice(run, line, option):
    message = run(line, 2)
    assert option in message
    assert "only once" in message


@pytest.mark.parametrize("size", ["1048576", "1024KiB", "1MiB", "1.048576MB"])
def test_sizes_and_durations_are_spelled_alike_everywhere(run, size):
    shown = run(f"catalog configure lake --merge-level 1500ms,{size} --grace 1.5d")
    assert shown[-2:] == ['merge-level,"1.5s,1MiB"', "grace,36h"]
    bs.write("spans.arrow", {"span": pa.array([-90, 86400], pa.duration("s"))})
    assert len(run("find spans.arrow 1D 1d 24h 86400000ms")) == 5
    assert len(run("find spans.arrow", stdin="-90 s")) == 2
    assert "expected a duration" in run("catalog configure lake --grace=-1s", 2)
    assert "expected DELAY,SIZE" in run("catalog configure lake --merge-level 1s,big", 2)


def test_find_by_another_column_and_by_prefix(run):
    bs.write("w.parquet", {"id": [1, 2, 3, 4], "word": ["cab", "b", "ca", "b"]})
    assert run("find w.parquet b --by word") == ["id,word", "2,b", "4,b"]
    assert run("find w.parquet c z --by 1 --prefix --no-header", 1) == ["3,ca", "1,cab"]
    assert "no prefixes" in run("find w.parquet 1 --prefix", 2)


def test_join(run, tmp_path):
    bs.write("zips.arrow", {"zip": ["01067", "10115"], "town": ["Dresden", "Berlin"]})
    (tmp_path / "l.csv").write_text("price,code\n1.50,10115\n#DIV/0!,99999\n")
    rows = ["price,code,town", "1.50,10115,Berlin", "#DIV/0!,99999,"]
    assert run("join l.csv zips.arrow --on code=zip") == rows
    assert run("join l.csv zips.arrow --on code=zip --how anti -c code") == ["code", "99999"]
    assert run("join zips.arrow zips.arrow --how anti", 1) == ["zip,town"]
    assert "no column 'zip'" in run("join l.csv zips.arrow", 2)
    assert "needs --asof" in run("join l.csv zips.arrow --tolerance 1", 2)
    done = subprocess.run(
        [*COMMAND, "join", "-", "f.arrow"], input=b"id\n30\n", capture_output=True
    )
    assert done.stdout.decode().split() == ["id,name", "30,é"]


def test_join_asof_and_overlap(run, tmp_path):
    times = pa.array([0, 3600], pa.timestamp("s", "UTC"))
    bs.write("q.arrow", pa.table({"at": times, "bid": [1, 2]}))
    (tmp_path / "t.csv").write_text("at\n1970-01-01T02:10:00+01:00\n1970-01-01T00:50:00Z\n")
    assert run("join t.csv q.arrow --asof -c bid") == ["bid", "2", "1"]
    assert run("join t.csv q.arrow --asof --tolerance 20m -c bid")[1:] == ["2", '""']
    (tmp_path / "nets.csv").write_text("net,owner\n10.0.0.0/8,all\n10.1.0.0/16,lab\n")
    run("build nets.csv nets.arrow --types net:cidr")
    (tmp_path / "ips.csv").write_text("ip\n10.1.2.3\n9.9.9.9\n")
    found = run("join ips.csv nets.arrow --on ip=net --overlap net_end --points -c ip,owner")
    assert found == ["ip,owner", "10.1.2.3,all", "10.1.2.3,lab"]


def test_nested_nanoseconds_are_printed_without_pandas(tmp_path):
    time = pa.timestamp("ns", "UTC")
    columns = {
        "id": [1, 2],
        "times": pa.array([[1, None], None], pa.list_(time)),
        "pair": pa.array([{"at": 10**9, "n": 3}, {}], pa.struct([("at", time), ("n", pa.int8())])),
        "named": pa.array([[("a", 2)], []], pa.map_(pa.string(), pa.time64("ns"))),
    }
    bs.write(path := tmp_path / "nested.arrow", pa.table(columns))
    command = [sys.executable, "-X", "importtime", "-m", "binsearch", "head", path, "-f", "jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "pandas.core" not in done.stderr
    assert list(map(json.loads, done.stdout.splitlines())) == [
        {
            "id": 1,
            "times": ["1970-01-01T00:00:00.000000001Z", None],
            "pair": {"at": "1970-01-01T00:00:01Z", "n": 3},
            "named": [["a", "00:00:00.000000002"]],
        },
        {"id": 2, "times": None, "pair": {"at": None, "n": None}, "named": []},
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_within_a_finalizer_still_stops_a_command(number):
    script = f"""if True:
        import signal, time
        from binsearch import cli

        class Finalized:
            def __del__(self):
                signal.raise_signal({number})

        def follow(*arguments):
            Finalized()
            while True:
                time.sleep(0.01)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        cli._run = follow
        raise SystemExit(cli.main())
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (128 + number, b"")
