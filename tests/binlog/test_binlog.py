"""Logs that real servers wrote, against those servers' own answers."""

import bz2
import csv
import datetime as dt
import gzip
import ipaddress
import json
import lzma
import pickle
import random
import re
import shutil
import struct
import zlib
from compression import zstd
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fuzz import targets

import binsearch as bs
from binsearch.binlog import JsonEdits, Position
from binsearch.binlog.decode.codecs import apply_edits

LOGS = Path(__file__).parents[1] / "binlogs"
CASES = sorted(path.name for path in LOGS.iterdir() if path.is_dir())
ROW_CASES = [case for case in CASES if "statement" not in case]
SHOP = LOGS / "5.7.20-nochecksum-v1rows-alter"
ROTATION = LOGS / "8.0.33-rotation"
WRITE_ROWS_V1 = 23


def listed(case, name):
    with open(LOGS / case / name) as file:
        return list(csv.DictReader(file, delimiter="\t"))


def as_server_prints(value, type):
    digits = int((re.findall(r"\((\d)\)", type) or [0])[0])
    if isinstance(value, dt.datetime):
        return f"{value.year:04}" + f"{value:-%m-%d %H:%M:%S.%f}"[: 15 + digits + bool(digits)]
    if isinstance(value, dt.timedelta):
        minutes, seconds = divmod(int(abs(value).total_seconds()), 60)
        fraction = f".{abs(value).microseconds:06}"[: digits + bool(digits)]
        return (
            f"{'-' * (value.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}"
        )
    if isinstance(value, bytes):
        return value.hex().upper()
    if isinstance(value, float):
        return f"{value:.5e}" if type == "float" else value
    if isinstance(value, Decimal):
        return f"{value:f}"
    return (
        f"{value:04}"
        if type.startswith("year") and value is not None
        else value
        if value is None
        else str(value)
    )


def comparable(text, type):
    if text is None or not re.match("float|double|bit|inet|uuid", type):
        return text
    if type.startswith("inet"):
        return ipaddress.ip_address(text).packed.hex().upper()
    if type.startswith("bit"):
        return str(int(text, 16))
    return text.replace("-", "").upper() if type == "uuid" else as_server_prints(float(text), type)


def replay(changes, key):
    rows = []
    for change in changes:
        row = {}
        if change.old is not None:
            names = key or change.old
            row = next(
                row for row in rows if all(row.get(name) == change.old[name] for name in names)
            )
            rows.remove(row)
        if change.new is not None:
            for name, value in change.new.items():
                if isinstance(value, JsonEdits):
                    edits = [
                        {"op": op, "path": path, "value": json.loads(text)}
                        for op, path, text in value.edits
                    ]
                    value = apply_edits(row[name], json.dumps(edits)).decode()
                row[name] = value
            rows.append(row)
    return rows


@pytest.mark.parametrize("case", CASES)
def test_events_lie_where_the_server_says(case):
    log = bs.binlog.open(LOGS / case)
    fields = ("file", "pos", "type", "server_id", "end_pos")
    expected = [tuple(row[field] for field in fields) for row in listed(case, "events.tsv")]
    read = [
        (e.file, str(e.position), e.type, str(e.server_id), str(e.end_position)) for e in log.read()
    ]
    assert read == expected
    columns = [
        log.events[name].tolist()
        for name in ("file", "position", "type", "server_id", "end_position")
    ]
    assert [tuple(map(str, row)) for row in zip(*columns)] == [
        row for row in expected if row[1] != row[4]
    ]
    assert log.events.lookup((log.files[-1], 4), "type") == "Format_desc"
    assert not log.unfinished


@pytest.mark.parametrize("case", [case for case in CASES if (LOGS / case / "gtids.tsv").exists()])
def test_gtids(case):
    log = bs.binlog.open(LOGS / case)
    events = {(event.file, event.position): event for event in log.read() if "tid" in event.type}
    for row in listed(case, "gtids.tsv"):
        place = Position(row["file"], int(row["pos"]))
        data = events[place].data
        if "gtids" in data:
            assert data["gtids"] == row["info"].strip("[]").replace("\\n", "")
        elif data["gtid"]:
            assert re.search(rf"[ ']{data['gtid']}('|$| )", row["info"])
            assert log.seek(data["gtid"].upper()) == place


@pytest.mark.parametrize("case", ROW_CASES)
def test_replaying_the_changes_gives_the_tables(case):
    log = bs.binlog.open(LOGS / case)
    for name, table in json.loads((LOGS / case / "final.json").read_text()).items():
        rows = replay(log.changes(name), table["primary_key"])
        columns = list(zip(table["columns"], table["types"]))
        found = [
            [as_server_prints(row.get(column), type) for column, type in columns] for row in rows
        ]
        if case.startswith("5.7"):  # which prints the JSON double 3.0 as 3
            table["rows"] = [["11", "3.0"] if row == ["11", "3"] else row for row in table["rows"]]
        expected = [list(map(comparable, row, table["types"])) for row in table["rows"]]
        assert sorted(found, key=repr) == sorted(expected, key=repr), name


@pytest.mark.parametrize("case", ROW_CASES)
def test_columns_agree_with_changes(case, tmp_path):
    log = bs.binlog.open(LOGS / case)
    for name in log.tables():
        table = pa.table(log.table(name))
        table.validate(full=True)
        rows = iter(table.to_pylist())
        for change in log.changes(name):
            for image, side in [(change.old, "_old"), (change.new, "_new")]:
                if image is None:
                    continue
                row = next(rows)
                notes = json.loads(row.pop("_notes") or "{}")
                lead = [row.pop(each) for each in ("_op", "_time", "_gtid", "_file", "_position")]
                assert lead == [
                    change.op + side * (change.op == "update"),
                    change.time,
                    change.gtid,
                    *change.position,
                ]
                values = {
                    key.partition("#")[0]: notes.get(key, value)
                    for key, value in row.items()
                    if notes.get(key) != "absent"
                }
                for key, value in image.items():
                    is_edited = isinstance(value, JsonEdits)
                    assert (
                        len(values[key]) == len(value.edits) if is_edited else values[key] == value
                    )
                assert values.keys() == image.keys()
        assert next(rows, None) is None
        log.export(name, tmp_path / "out.parquet")
        assert pq.read_table(tmp_path / "out.parquet").to_pylist() == table.to_pylist()
        bs.open(tmp_path / "out.parquet").verify()


def test_public_files_give_their_counts(shared):
    sources = (shared / "binlog/public/SOURCES.md").read_text()
    counts = re.findall(
        r"^\| (\S+\.binlog\S*) .* (\d+)(?: \(.*\))? \| (\d+) \|$", sources, re.MULTILINE
    )
    assert len(counts) == 15
    for name, events, changes in counts:
        log = bs.binlog.open(shared / "binlog/public" / name, assume_signed=True, rows_only=True)
        assert (len(list(log.read())), len(list(log.changes()))) == (int(events), int(changes)), (
            name
        )


def test_statements_and_their_context():
    log = bs.binlog.open(LOGS / "5.7.20-statement")
    events = list(log.read())
    variables = {
        event.data["name"]: event.data["value"] for event in events if event.type == "User var"
    }
    assert variables == {"s": "vär", "i": -7, "d": Decimal("1.25"), "r": 2.5, "n": None}
    (zoned,) = (event.data for event in events if "'zone'" in event.data.get("query", ""))
    assert (zoned["database"], zoned["status"]["time_zone"], zoned["status"]["microseconds"]) == (
        "app",
        "+05:30",
        123456,
    )
    assert next(event.data for event in events if event.type == "Intvar") == {
        "name": "INSERT_ID",
        "value": 1,
    }
    for ask in (
        log.changes,
        lambda: log.table("app.log"),
        log.sql,
        lambda: log.history("app.log", {"id": 1}),
    ):
        with pytest.raises(bs.FormatError, match=r"binlog.000001 at offset \d+.*rows_only"):
            ask()
    lenient = bs.binlog.open(LOGS / "5.7.20-statement", rows_only=True)
    assert (list(lenient.changes("app.log")), len(lenient.table("app.log"))) == ([], 0)
    with pytest.raises(bs.FormatError, match="cannot be undone"):
        lenient.sql(undo=True)


def transaction_times(log):
    """By where each begins: its GTID's commit time, or else the time of its last event."""
    commit_times, last_times = {}, {}
    for event in log.read():
        if "gtid" in event.data:
            start = Position(event.file, event.position)
            commit_times[start] = event.data["commit_time"]
        elif event.type in ("Query", "Xid"):
            last_times[start] = event.time
    return {start: time or last_times[start] for start, time in commit_times.items()}


@pytest.mark.parametrize(
    "case", ["8.4.2-clock-gtid-tags", "mariadb10.11.19-rotation-old-temporal", "8.0.33-zstd"]
)
def test_ranges_of_time(case):
    log, rng = bs.binlog.open(LOGS / case), random.Random(case)
    everything, times = list(log.changes()), transaction_times(log)
    for _ in range(30):
        start, stop = sorted(
            rng.choice(everything).time + dt.timedelta(microseconds=rng.choice([-1, 0, 1]))
            for _ in range(2)
        )
        assert list(log.changes(None, start, stop)) == [
            each for each in everything if start <= each.time < stop
        ]
        gtids = {event.data["gtid"] for event in log.read(start, stop) if "gtid" in event.data}
        inside = [place for place, time in times.items() if start <= time < stop]
        assert sorted(map(log.seek, gtids)) == inside
        assert log.seek(start) == next((at for at, time in times.items() if time >= start), None)
    assert log.seek(dt.datetime.max.replace(tzinfo=dt.UTC)) is None
    with pytest.raises(TypeError, match="zone"):
        log.seek(dt.datetime(2024, 1, 1))


def test_times_out_of_order(tmp_path):
    """Without checksums, the times of a log can be shuffled."""
    data, rng = bytearray((SHOP / "binlog.000001").read_bytes()), random.Random(0)
    for position in bs.binlog.open(SHOP).events["position"][1:]:
        struct.pack_into("<I", data, position, rng.randrange(1000))
    (tmp_path / "log").write_bytes(data)
    log = bs.binlog.open(tmp_path / "log")
    starts = [event.position for event in log.read() if event.type == "Anonymous_Gtid"]
    ends = [
        log.events.lookup(
            ("log", log.events["position"][log.events.find(("log", start)) - 1]), "time"
        )
        for start in starts[1:]
    ]
    for seconds in range(0, 900, 37):
        start, stop = (dt.datetime.fromtimestamp(each, dt.UTC) for each in (seconds, seconds + 99))
        assert log.seek(start).offset == next(at for at, end in zip(starts, ends) if end >= start)
        assert list(log.changes(None, start, stop)) == [
            each for each in log.changes() if start <= each.time < stop
        ]


def test_ranges_of_gtids_and_positions():
    log = bs.binlog.open(ROTATION)
    everything = list(log.changes())
    first, last = everything[40], everything[-40]
    expected = [each for each in everything if first.position <= each.position < last.position]
    assert list(log.changes(start=first.gtid, stop=last.position)) == expected
    events = [event[1:3] for event in log.read(first.position, last.gtid)]
    assert events == [
        event[1:3] for event in log.read() if first.position <= event[1:3] < last.position
    ]
    assert log.seek(Position(first.position.file, first.position.offset + 100)) == first.position
    assert log.seek(first.gtid + "00000") is None
    with pytest.raises(ValueError, match="not in this log"):
        log.changes(start=first.gtid + "00000")
    with pytest.raises(KeyError, match="shop.accounts"):
        list(log.changes("shop.acounts"))


def test_history_follows_a_change_of_key():
    log = bs.binlog.open(LOGS / "8.4.2-types-metadata-full")
    for key in (102, 202):
        assert [(each.op, each.new["id"]) for each in log.history("kinds.ints", {"id": key})] == [
            ("insert", 102),
            ("update", 202),
        ]
    assert [each.op for each in log.history("kinds.ints", {"id": 103})] == ["insert", "delete"]
    with pytest.raises(TypeError, match="'id' holds"):
        log.history("kinds.ints", {"id": "102"})


def without_ddl(case, folder):
    """The log as it would be if its tables had been made before it."""
    log, data = bs.binlog.open(LOGS / case), (LOGS / case / "binlog.000001").read_bytes()
    events, kept = list(log.read()), [data[:4]]
    is_ddl = [bool(re.match("CREATE", event.data.get("query", ""))) for event in events]
    kept += [
        data[e.position : e.end_position]
        for e, own, next in zip(events, is_ddl, [*is_ddl[1:], 0])
        if not own and not next
    ]
    (folder / "bare").write_bytes(b"".join(kept))
    return folder / "bare"


def test_nothing_is_guessed(tmp_path):
    path = without_ddl("5.7.20-types", tmp_path)
    with pytest.raises(bs.FormatError, match="'@2'.*schema=.*assume_signed"):
        list(bs.binlog.open(path).changes("kinds.ints"))
    guessing = bs.binlog.open(path, assume_signed=True)
    assert list(guessing.changes("kinds.ints"))[3].new["@3"] == -1
    assert list(guessing.changes("kinds.strings"))[1].new["@2"] == b"pad"
    with pytest.raises(bs.FormatError, match="names of the columns"):
        guessing.sql(undo=True)
    told = bs.binlog.open(path, schema=LOGS / "5.7.20-types/input.sql")
    assert [each[:4] for each in told.changes()] == [
        each[:4] for each in bs.binlog.open(LOGS / "5.7.20-types").changes()
    ]
    wrong = bs.binlog.open(path, schema="CREATE TABLE docs (id BIGINT, j JSON)")
    with pytest.warns(UserWarning, match=r"kinds.docs: .* other types in the columns \['id'\]"):
        assert list(next(wrong.changes("kinds.docs")).new) == ["@1", "@2"]


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ("CREATE TABLE docs (id INT)", "it leads to 1 columns, where the log has 2"),
        ("USE other; CREATE TABLE docs (id INT, j JSON)", "it has no CREATE TABLE statement"),
        ("CREATE TABLE x (i INT); CREATE TABLE docs (id INT, j FROB)", "its .* not understood"),
    ],
)
def test_a_dump_that_cannot_be_used_says_why(tmp_path, schema, reason):
    log = bs.binlog.open(without_ddl("5.7.20-types", tmp_path), schema=schema)
    with pytest.warns(
        UserWarning, match=f"schema= cannot be used for kinds.docs: {reason}"
    ) as told:
        assert list(next(log.changes("kinds.docs")).new) == ["@1", "@2"]
    assert len(told) == 1


def test_a_dump_counts_only_on_its_own_side_of_an_alter(tmp_path):
    path = without_ddl(SHOP.name, tmp_path)

    def names(schema):
        return [
            list(each.new)
            for each in bs.binlog.open(path, schema=schema).changes("shop.people")
            if each.new
        ]

    earlier = names("CREATE TABLE people (id INT, name VARCHAR(20), age TINYINT, city VARCHAR(20))")
    with pytest.warns(UserWarning, match="shop.people: .* DDL at bare:"):
        later = names(
            "CREATE TABLE people (id INT, email VARCHAR(100), "
            "full_name VARCHAR(300), age BIGINT, rev INT)"
        )
    assert (earlier[0], later[0]) == (["id", "name", "age", "city"], ["@1", "@2", "@3", "@4"])
    assert earlier[-1] == later[-1] == ["id", "email", "full_name", "age", "rev"]


def test_a_statement_that_is_not_understood_leaves_no_stale_schema(tmp_path):
    data = (SHOP / "binlog.000001").read_bytes()
    (tmp_path / "log").write_bytes(data.replace(b"DROP COLUMN city", b"FROB COLUMN city"))
    assert (
        "@1"
        in list(bs.binlog.open(tmp_path / "log", assume_signed=True).changes("shop.people"))[-1].new
    )


def test_undo_refuses_what_cannot_be_right():
    with pytest.raises(bs.FormatError, match=r"offset \d+: DDL cannot be undone"):
        bs.binlog.open(SHOP).sql("shop.people", undo=True)
    minimal = bs.binlog.open(LOGS / "8.0.33-row-image-minimal")
    with pytest.raises(bs.FormatError, match=r"offset \d+: a row image is partial"):
        minimal.sql("app.items", next(minimal.changes()).position, undo=True)


def test_every_source(tmp_path):
    expected = list(bs.binlog.open(ROTATION).changes())
    packers = [(".gz", gzip), (".zst", zstd), (".xz", lzma), (".bz2", bz2)]
    for at, path in enumerate(sorted(ROTATION.glob("binlog.0*"))):
        suffix, packer = packers[at % len(packers)]
        (tmp_path / (path.name + suffix)).write_bytes(packer.compress(path.read_bytes()))
    shutil.copy(ROTATION / "binlog.index", tmp_path)
    for source in (
        ROTATION / "binlog.index",
        ROTATION / "binlog.*",
        sorted(ROTATION.glob("binlog.0*"))[::-1],
        tmp_path,
        tmp_path / "binlog.index",
    ):
        assert list(bs.binlog.open(source).changes()) == expected
    for path in tmp_path.glob("binlog.0*"):
        path.write_bytes(path.read_bytes()[:-9])
        with pytest.raises(bs.FormatError, match=f"{path.name} is damaged"):
            bs.binlog.open(path)


def test_no_log_in_a_folder_is_passed_over(tmp_path):
    shutil.copy(ROTATION / "binlog.000002", tmp_path)
    for name in "binlog.000002.sha256", "binlog.000001.idx", "aria_log.00000001", "notes.txt":
        (tmp_path / name).write_text("no log")
    assert bs.binlog.open(tmp_path).files == ["binlog.000002"]
    first = (ROTATION / "binlog.000001").read_bytes()
    for name, data in [("binlog.000001.lz4", b'\4"M\x18'), ("saved", first)]:
        (tmp_path / name).write_bytes(data)
        with pytest.raises(bs.FormatError, match=f"{name} may be part of the log"):
            bs.binlog.open(tmp_path)
        (tmp_path / name).unlink()


def written_by(server, events):
    """A log of the events, each a type and a body. Only the first has an end position."""
    sizes = bytearray(41)
    sizes[targets.FORMAT - 1] = 57 + len(sizes)
    description = b"\4\0" + server.ljust(54, b"\0") + b"\x13" + sizes
    log = b"\xfebin"
    for type, body in [(targets.FORMAT, description), *events]:
        size = 19 + len(body)
        log += struct.pack("<IBIIIH", 1, type, 1, size, (4 + size) * (len(log) == 4), 0) + body
    return log


def inserting(row, columns=b"\1\1\0\0"):
    """The events of a statement that adds a row, by default to a table of one TINYINT."""
    rows = bytes(6) + b"\1\0" + columns[:1] + b"\xff\0" + row
    return [(targets.TABLE_MAP, bytes(8) + b"\1d\0\1t\0" + columns), (WRITE_ROWS_V1, rows)]


BEGIN, XID = (targets.QUERY, bytes(14) + b"BEGIN"), (targets.XID, bytes(8))


def test_statements_with_no_begin_in_early_5_1(tmp_path):
    events = [
        *inserting(b"\1"),
        BEGIN,
        *inserting(b"\2"),
        *inserting(b"\3"),
        XID,
        *inserting(b"\4"),
    ]
    (tmp_path / "log").write_bytes(written_by(b"5.1.20-beta", events))
    log = bs.binlog.open(tmp_path / "log")
    changes = list(log.changes())
    assert [each.new["@1"] for each in changes] == [1, 2, 3, 4]
    assert len({each.position for each in changes}) == 3
    assert not log.unfinished


def test_events_with_no_end_position_may_be_cut_but_not_damaged(tmp_path):
    whole = written_by(b"11.8.9-MariaDB", [BEGIN, *inserting(b"\1"), XID] * 2)
    (tmp_path / "log").write_bytes(whole)
    starts = bs.binlog.open(tmp_path / "log").events["position"].tolist()
    for size in range(starts[5], len(whole)):
        (tmp_path / "log").write_bytes(whole[:size])
        assert [each.new for each in bs.binlog.open(tmp_path / "log").changes()] == [{"@1": 1}]
    (tmp_path / "log").write_bytes(whole[: starts[3] + 11] + b"\1" + whole[starts[3] + 12 :])
    with pytest.raises(bs.FormatError, match=f"offset {starts[3]}: .*impossible length"):
        bs.binlog.open(tmp_path / "log").tables()


@pytest.mark.parametrize(("server", "signs"), [(b"8.0.21", b"\x80"), (b"8.0.22", b"\xc0")])
def test_year_has_a_sign_from_8_0_22(tmp_path, server, signs):
    """The signs are what those servers log for YEAR, an unsigned integer and a signed one."""
    events = inserting(b"\x78\xff\xff", b"\3\x0d\1\1\0\7\1\1" + signs)
    (tmp_path / "log").write_bytes(written_by(server, [BEGIN, *events, XID]))
    (change,) = bs.binlog.open(tmp_path / "log").changes()
    assert list(change.new.values()) == [2020, 255, -1]


def test_a_missing_or_cut_file_in_the_sequence(tmp_path):
    folder = Path(shutil.copytree(ROTATION, tmp_path / "logs"))
    data = (folder / "binlog.000004").read_bytes()
    (folder / "binlog.000004").write_bytes(data[:900])
    with pytest.raises(bs.FormatError, match=r"000004 at offset \d+: the file is cut short"):
        bs.binlog.open(folder).tables()
    (folder / "binlog.000004").write_bytes(data[:21] + b"\1" + data[22:900])  # still in use
    with pytest.raises(bs.FormatError, match="cut short"):
        bs.binlog.open(folder).tables()
    following = bytearray((folder / "binlog.000005").read_bytes())
    following[75], end = 1, int.from_bytes(following[13:17], "little")  # as after a restart
    following[end : end + 4] = zlib.crc32(following[4:end]).to_bytes(4, "little")
    (folder / "binlog.000005").write_bytes(following)
    assert [place.file for place in bs.binlog.open(folder).unfinished] == ["binlog.000004"]
    (folder / "binlog.000004").unlink()
    for source in (folder, folder / "binlog.index"):
        with pytest.raises(bs.FormatError, match="binlog.000004.* missing"):
            bs.binlog.open(source).tables()


def test_a_cut_file_gives_its_complete_transactions(tmp_path):
    data = (ROTATION / "binlog.000002").read_bytes()
    whole = bs.binlog.open(ROTATION / "binlog.000002")
    ends = [event.end_position for event in whole.read() if event.type == "Xid"]
    for size in range(0, 4000, 41):
        (tmp_path / "binlog.000002").write_bytes(data[:size])
        log = bs.binlog.open(tmp_path)
        end = max((end for end in ends if end <= size), default=0)
        assert list(log.changes()) == [
            each for each in whole.changes() if each.position.offset < end
        ]
        assert log.end.offset == end or not end


def test_any_damage_is_noticed_where_there_are_checksums(tmp_path):
    data, rng = (ROTATION / "binlog.000002").read_bytes(), random.Random(0)
    for at in [*range(130), *rng.sample(range(len(data)), 400)]:
        (tmp_path / "log").write_bytes(
            data[:at] + bytes([data[at] ^ 2 << rng.randrange(7)]) + data[at + 1 :]
        )
        with pytest.raises(bs.FormatError, match=r"log at offset \d+"):
            bs.binlog.open(tmp_path / "log").table("shop.accounts")


@pytest.mark.parametrize(
    "case",
    [
        "8.4.2-types-metadata-full",
        "8.0.33-json-partial",
        "mariadb10.11.19-compressed",
        "8.0.33-zstd",
    ],
)
def test_damage_behind_a_right_checksum_gives_errors_or_answers(tmp_path, case):
    whole, rng = (LOGS / case / "binlog.000001").read_bytes(), random.Random(case)
    events = bs.binlog.open(LOGS / case).events
    refused = 0
    for _ in range(150):
        start, stop = map(
            int, rng.choice(np.column_stack([events["position"], events["end_position"]])[1:])
        )
        data = bytearray(whole)
        data[rng.randrange(start + 19, stop - 3)] = rng.choice([0, 1, 255, rng.randrange(256)])
        struct.pack_into("<I", data, stop - 4, zlib.crc32(data[start : stop - 4]))
        (tmp_path / "log").write_bytes(data)
        log = bs.binlog.open(tmp_path / "log")
        try:
            assert list(log.read()) and list(log.sql()) and list(map(log.table, log.tables()))
        except bs.Error:
            refused += 1
    assert 0 < refused < 150


@pytest.mark.parametrize(
    ("type", "flags", "cause"), [(99, 0, "does not know"), (164, 0, "encrypted"), (99, 0x80, None)]
)
def test_unknown_and_encrypted_events(tmp_path, type, flags, cause):
    data = (SHOP / "binlog.000001").read_bytes()
    (tmp_path / "log").write_bytes(
        data[:123] + struct.pack("<IBIIIH", 0, type, 1, 19, 0, flags) + data[123:]
    )
    if cause:
        with pytest.raises(bs.FormatError, match=f"offset 123.*{cause}"):
            bs.binlog.open(tmp_path / "log").tables()
    else:
        assert bs.binlog.open(tmp_path / "log").tables() == bs.binlog.open(SHOP).tables()
    (tmp_path / "log").write_bytes(b"\xfdbin" + data[4:])
    with pytest.raises(bs.FormatError, match="encrypted"):
        bs.binlog.open(tmp_path / "log")


def test_a_rollback_that_an_old_server_carried_out_in_part(tmp_path):
    ending = targets.QUERY, bytes(14) + b"ROLLBACK"
    rows = b"\1d\0\1t\0\1\1\0\0", targets.WRITE_ROWS, b"\2\0\1\1\0\7"
    for version in "5.1.73", "5.5.62":
        (tmp_path / version).write_bytes(targets.framed(*rows, version.encode(), ending))
        assert list(bs.binlog.open(tmp_path / version, rows_only=True).changes()) == []
    assert list(bs.binlog.open(tmp_path / "5.5.62").changes()) == []
    with pytest.raises(bs.FormatError, match="MyISAM.*rows_only"):
        bs.binlog.open(tmp_path / "5.1.73").changes()


def test_a_range_that_can_hold_nothing_is_refused():
    log = bs.binlog.open(Path(__file__).parents[1] / "binlogs/8.0.33-rotation")
    early, late = (bs.binlog.Position(f"binlog.00000{number}", 4) for number in (2, 3))
    now = dt.datetime.now(dt.UTC)
    for start, stop in [(late, early), (now, now - dt.timedelta(1))]:
        with pytest.raises(ValueError, match="start= comes after stop="):
            log.sql(start=start, stop=stop, undo=True)
    with pytest.raises(ValueError, match="past the end of binlog.000002"):
        log.sql(start=early._replace(offset=10**7), undo=True)
    assert list(log.changes(start=late, stop=late)) == []


def test_pickles_name_the_package_and_older_ones_load():
    place = Position("binlog.000001", 4)
    stored = b"cbinsearch.binlog._records\nPosition\n(Vbinlog.000001\nI4\ntR."
    assert pickle.loads(stored) == place
    log = bs.binlog.open(LOGS / "8.0.33-rotation")
    for record in place, next(log.changes()), next(log.read()):
        pickled = pickle.dumps(record, 0)
        assert b"cbinsearch.binlog\n" in pickled
        older = pickled.replace(b"binsearch.binlog\n", b"binsearch.binlog._records\n")
        assert pickle.loads(pickled) == pickle.loads(older) == record
