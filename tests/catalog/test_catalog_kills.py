"""Writers that are killed at random moments."""

import collections
import itertools
import json
import os
import random
import time

import pytest
from catalogs import HOUR, START, entry, names, started

import binsearch as bs

HOURS = (0, 1, 30)


def write(root, index, writer, receipts):
    """Each commit adds a file to three folders, and every other one removes the last three."""
    table = bs.catalog.open(root, index=index).table("db", "t")
    with open(receipts, "ab", buffering=0) as file:
        for number in itertools.count():
            gone = [entry(f"{writer}-{number - 1}", hour) for hour in HOURS] * (number % 2)
            table.commit([entry(f"{writer}-{number}", hour) for hour in HOURS], gone)
            file.write(b"%d %d\n" % (writer, number))


def whole_commits(entries):
    counts = collections.Counter(each.path[24:].partition(".")[0] for each in entries)
    assert set(counts.values()) <= {len(HOURS)}
    found = {tuple(map(int, name.split("-"))) for name in counts}
    assert not any((writer, number - 1) in found for writer, number in found if number % 2)
    return found


def test_8_9_no_acknowledged_commit_is_lost_and_none_is_seen_in_part(catalog, index, tmp_path):
    chance = random.Random(6)
    root, receipts = tmp_path / "hot", tmp_path / "receipts"

    def start(writer):
        return started(write, root, index, writer, receipts)

    writers, reader = list(map(start, range(4))), catalog().table("db", "t")
    try:
        for number in range(4, 204):
            time.sleep(chance.random() * 0.04)
            victim = writers.pop(chance.randrange(4))
            assert victim.is_alive()
            victim.kill()
            whole_commits(reader.query(START, START + 31 * HOUR))
            victim.join()
            writers.append(start(number))
    finally:
        for process in writers:
            process.kill()
            process.join()
    found = whole_commits(catalog().table("db", "t").entries())
    acknowledged = [tuple(map(int, line.split())) for line in receipts.read_text().splitlines()]
    assert len(acknowledged) > 50
    assert all((writer, n) in found or (writer, n | 1) in found for writer, n in acknowledged)
    if index is None:  # the next commit brings every document up to date
        reader.commit([entry("last", 50)])
        documents = [json.loads(path.read_bytes()) for path in root.rglob("metadata.json")]
        listed = [file["path"] for document in documents for file in document["files"]]
        assert sorted(listed) == sorted(each.path for each in reader.entries())
        assert not os.path.exists(root / "db/t/data" / entry("last", 50).path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="nothing forks here")
def test_a_child_that_is_forked_beside_a_writer_can_commit(catalog, index, run_python):
    script = f"""
        import os, signal, threading
        from binsearch.catalog import Entry

        def commit(opened, name):
            opened.table("db", "t").commit([Entry(f"date=2025-04-10/hour=00/{{name}}", 0, 0)])
            opened.kv["last"] = name.encode()

        def keep_committing():
            while not stop.is_set():
                commit(inherited, "parent")
                has_begun.set()

        inherited = bs.catalog.open("hot", index={index!r})
        stop, has_begun = threading.Event(), threading.Event()
        threading.Thread(target=keep_committing, daemon=True).start()
        has_begun.wait()
        for turn in range(8):
            if not os.fork():
                signal.alarm(60)
                opened = inherited if turn % 2 else bs.catalog.open("hot", index={index!r})
                commit(opened, str(turn))
                os._exit(0)
            assert os.wait()[1] == 0
        stop.set()
    """
    run_python(script)
    assert names(catalog().table("db", "t").entries()) == [*"01234567", "parent"]
