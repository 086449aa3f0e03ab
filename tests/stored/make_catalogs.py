"""Stores two small catalogs as the importable binsearch writes them: `python make_catalogs.py
NAME REDIS_URL`, with an empty Redis. The tests open them with later versions.

Each has rows 1 and 2 in the layer cold, and rows 3 to 5 in hot. In Redis, row 5 is registered.
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
import redis

import binsearch as bs

CENTURY = 36500 * 86400
READERS = {
    "hash": lambda client, key: client.hgetall(key),
    "set": lambda client, key: sorted(client.smembers(key)),
    "string": lambda client, key: client.get(key),
    "zset": lambda client, key: dict(client.zrange(key, 0, -1, withscores=True)),
}


def rows(number):
    time = pa.array([(1744243200 + number) * 10**9], pa.timestamp("ns", "UTC"))
    return pa.table({"time": time, "id": [number], "n": [number]})


def fill(root, url):
    layers = [("hot", root / "hot", CENTURY), ("cold", root / "cold", CENTURY)]
    with bs.catalog.open(root, index=url, layers=layers, merge_levels=[]) as catalog:
        table = catalog.table("db", "t")
        first = table.append(rows(1)) + table.append(rows(2))
        table.commit([entry._replace(chunk_time=-CENTURY * 10**9) for entry in first])
        table.maintain()
        for number in 3, 4:
            table.append(rows(number))
        if url:
            bs.write(root / "hot/five.arrow", rows(5))
            table.register(root / "hot/five.arrow", immutable=True)
        else:
            table.append(rows(5))
        dated = [entry._replace(chunk_time=entry.min_time) for entry in table.entries()]
        table.commit(dated, checkpoint={"at": b"5"})
        catalog.kv["greeting"] = b"hello"


def dump(url):
    client = redis.Redis.from_url(url, decode_responses=True)
    types = {key: client.type(key) for key in sorted(client.keys()) if ":commit:" not in key}
    return json.dumps({key: [type, READERS[type](client, key)] for key, type in types.items()})


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


name, url = sys.argv[1:]
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(os.path.realpath(scratch))
    fill(folder / "json", None)
    fill(folder / "redis", url)
    (folder / "keys.json").write_text(dump(url).replace(str(folder / "redis"), "{root}"))
    with tarfile.open(Path(__file__).with_name(f"catalogs-{name}.tar.xz"), "w:xz") as archive:
        archive.add(folder, ".", filter=anonymous)
