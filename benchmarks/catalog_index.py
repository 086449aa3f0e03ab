"""The catalog's index beside those of Delta Lake and Iceberg."""

import itertools
import json
import shutil
import time
import uuid
import warnings

import numpy as np
import pyarrow as pa

import binsearch as bs
from tests.redis_server import Server

from .harness import installed, label, report, seconds

HOUR = 3600 * 10**9
FIRST_HOUR = 484_000
PER_HOUR = 240
COMMITS = 200
SCHEMA = pa.schema([("time", pa.int64()), ("hour", pa.int64())])


def files(numbers):
    """Each has a path, an hour, and its first and last time."""
    for number in numbers:
        hour, first = FIRST_HOUR + number // PER_HOUR, FIRST_HOUR * HOUR + number * HOUR // PER_HOUR
        folder = "date={}/hour={}".format(*str(np.datetime64(hour, "h")).split("T"))
        name = uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)
        yield f"{folder}/{name}.1.parquet", hour, first, first + HOUR // PER_HOUR - 1


class Ours:
    def __init__(self, folder, url=None):
        self.place = {"root": folder, "index": url and f"{url}?prefix={folder.name}"}

    def open(self):
        return bs.catalog.open(**self.place).table("db", "t")

    create = open

    def describe(self, path, hour, first, last):
        return bs.catalog.Entry(path, first, last, 40_000, 1000)

    def commit(self, table, described):
        table.commit(described)

    def query(self, table, hour):
        return [entry.path for entry in table.query(hour * HOUR, (hour + 1) * HOUR - 1)]


class Delta:
    def __init__(self, folder):
        import deltalake.transaction

        self.folder, self.library = folder, deltalake

    def create(self):
        return self.library.DeltaTable.create(self.folder, SCHEMA, partition_by=["hour"])

    def open(self):
        return self.library.DeltaTable(self.folder)

    def describe(self, path, hour, first, last):
        stats = {"numRecords": 1000, "minValues": {"time": first}, "maxValues": {"time": last}}
        action = self.library.transaction.AddAction
        return action(path, 40_000, {"hour": str(hour)}, 0, True, json.dumps(stats))

    def commit(self, table, described):
        table.create_write_transaction(described, "append", SCHEMA, partition_by=["hour"])

    def query(self, table, hour):
        with warnings.catch_warnings(action="ignore"):
            return table.file_uris([("hour", "=", str(hour))])


class Iceberg:
    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder.resolve()

    def _catalog(self):
        from pyiceberg.catalog.sql import SqlCatalog

        return SqlCatalog("c", uri=f"sqlite:///{self.folder}/c.db", warehouse=self.folder.as_uri())

    def create(self):
        self._catalog().create_namespace("db")
        table = self._catalog().create_table("db.t", SCHEMA)
        with table.update_spec() as update:
            update.add_identity("hour")
        return table

    def open(self):
        return self._catalog().load_table("db.t")

    def describe(self, path, hour, first, last):
        from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
        from pyiceberg.typedef import Record

        file = DataFile.from_args(
            content=DataFileContent.DATA,
            file_path=path,
            file_format=FileFormat.PARQUET,
            partition=Record(hour),
            record_count=1000,
            file_size_in_bytes=40_000,
            lower_bounds={1: first.to_bytes(8, "little")},
            upper_bounds={1: last.to_bytes(8, "little")},
        )
        file.spec_id = 1
        return file

    def commit(self, table, described):
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as add:
            for file in described:
                add.append_data_file(file)

    def query(self, table, hour):
        return [task.file.file_path for task in table.scan(f"hour = {hour}").plan_files()]


def measure(index, entries):
    """Seconds for each kind of work."""
    described = list(itertools.starmap(index.describe, files(range(entries))))
    table, started = index.create(), time.perf_counter()
    index.commit(table, described)
    times = {f"commit {label(entries)} entries": time.perf_counter() - started}
    if isinstance(index, Delta):
        index.open().create_checkpoint()
    table, hour = index.open(), FIRST_HOUR + 100
    expected = sorted(file[0][-46:] for file in files(range(100 * PER_HOUR, 101 * PER_HOUR)))
    for title, work in [
        ("open, and query one hour", lambda: index.query(index.open(), hour)),
        ("query one hour again", lambda: index.query(table, hour)),
    ]:
        times[title], found = seconds(work)
        assert sorted(path[-46:] for path in found) == expected
    more = list(itertools.starmap(index.describe, files(range(entries, entries + COMMITS))))
    started = time.perf_counter()
    for each in more:
        index.commit(table, [each])
    times["commit one entry"] = (time.perf_counter() - started) / COMMITS
    last_hours = range(FIRST_HOUR + entries // PER_HOUR, FIRST_HOUR + entries // PER_HOUR + 2)
    table = index.open()
    assert sum(len(index.query(table, hour)) for hour in last_hours) == entries % PER_HOUR + COMMITS
    return times


def catalog_index(folder, rng):
    """A catalog's index"""
    peers = installed({"deltalake": Delta, "pyiceberg": Iceberg})
    if not peers:
        return
    theirs = {name: measure(kind(folder / name), 100_000) for name, kind in peers.items()}
    with Server(shutil.which("redis-server")) as server:
        for backend, url in [("JSON", None), ("Redis", server.url)]:
            ours = measure(Ours(folder / f"{backend}-small", url), 100_000)
            for (title, taken), target in zip(ours.items(), [2, 5, 10, 5]):
                best, name = min((times[title], name) for name, times in theirs.items())
                report(f"{backend}: {title}", taken, name, best, target)
            large = measure(Ours(folder / f"{backend}-large", url), 1_000_000)
            for title in list(ours)[1:]:
                report(
                    f"{backend}, 1M entries: {title}",
                    large[title],
                    "ours at 100,000",
                    ours[title],
                    0.5,
                )


GROUPS = [catalog_index]
