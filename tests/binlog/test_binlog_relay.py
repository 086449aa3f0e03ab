"""Relay logs that real replicas wrote, against the rows that those replicas ended with."""

import struct
from pathlib import Path

import pytest

import binsearch as bs
from binsearch.binlog import Position

LOGS = Path(__file__).parents[1] / "relay_logs"
SPLIT, SENT_AGAIN = LOGS / "mariadb10.11.19-split", LOGS / "8.4.2-sent-again"
each_log = pytest.mark.parametrize("folder", [SPLIT, SENT_AGAIN], ids=lambda folder: folder.name)


def files_of(folder):
    return sorted(folder.glob("relay-bin.*"))


def event_places(path):
    data, at = path.read_bytes(), 4
    while at < len(data):
        size = struct.unpack_from("<I", data, at + 9)[0]
        yield path.name, at, at + size
        at += size


@each_log
def test_the_changes_give_the_replicas_rows(folder):
    log, rows = bs.binlog.open(folder), {}
    for change in log.changes("app.notes"):
        if change.op == "delete":
            del rows[change.old["id"]]
        else:
            assert change.new["id"] not in rows
            rows[change.new["id"]] = change.new["body"]
        assert log.seek(change.gtid) == change.position
    found = [f"{id}\t{body[0]}\t{len(body)}" for id, body in sorted(rows.items())]
    assert found == (folder / "final.tsv").read_text().splitlines()
    assert len(log.table("app.notes")) == len(rows) + 2
    assert len(log.unfinished) == (folder == SENT_AGAIN)


@each_log
def test_each_event_is_read_once_at_its_own_place(folder):
    log = bs.binlog.open(folder)
    expected = [place for path in files_of(folder) for place in event_places(path)]
    assert [(each.file, each.position, each.end_position) for each in log.read()] == expected
    assert log.events["position"].tolist() == [place[1] for place in expected]


@each_log
def test_any_place_parts_the_log_between_transactions(folder):
    log = bs.binlog.open(folder)
    everything = list(log.changes())
    for path in files_of(folder):
        for name, start, _ in list(event_places(path))[::3]:
            place = Position(name, start)
            before, after = list(log.changes(stop=place)), list(log.changes(start=place))
            assert before + after == everything
            assert not {each.gtid for each in before} & {each.gtid for each in after}
            events = [each for each in log.read(place) if each.data.get("rows")]
            assert {row[1]["id"] for each in events for row in each.data["rows"] if row[1]} == {
                each.new["id"] for each in after if each.new
            }


@each_log
def test_a_growing_log_gives_each_change_once(folder, tmp_path):
    everything, found, end = list(bs.binlog.open(folder).changes()), [], None
    for path in files_of(folder):
        data = path.read_bytes()
        for size in [*range(150, len(data), 397), len(data)]:
            (tmp_path / path.name).write_bytes(data[:size])
            log = bs.binlog.open(tmp_path)
            found += log.changes(start=end)
            end = log.end
            assert found == everything[: len(found)]
    assert found == everything


def test_a_transaction_that_begins_before_the_log():
    whole = bs.binlog.open(SPLIT)
    later = files_of(SPLIT)[2:]
    with pytest.raises(bs.FormatError, match="begins in an earlier relay log.*rows_only"):
        bs.binlog.open(later, assume_signed=True).changes()
    assert [each.gtid for each in bs.binlog.open(later, rows_only=True).changes()] == [
        each.gtid for each in whole.changes() if each.position.file >= later[0].name
    ]


@pytest.mark.parametrize(
    "path", [SPLIT / "relay-bin.000002", SPLIT / "relay-bin.000008"], ids=["NONE", "CRC32"]
)
def test_a_damaged_length_does_not_pass_for_the_end(path, tmp_path):
    for name, start, _ in list(event_places(path))[5:-2]:
        data = bytearray(path.read_bytes())
        data[start + 11] ^= 1
        (tmp_path / name).write_bytes(data)
        with pytest.raises(bs.FormatError, match=f"offset {start}: .*impossible length"):
            bs.binlog.open(tmp_path / name).tables()
