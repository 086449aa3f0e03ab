"""What is fuzzed: each target parses its input and then uses the result.

Only a binsearch.Error may come out. `folder` is the target's own, and holds the cache.
"""

import io
import json
import re
import struct
import warnings
import zlib
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache
from itertools import islice
from unittest import mock

import numpy as np

import binsearch as bs
from binsearch._search import mapped
from binsearch._storage import cache as _cache
from binsearch.cli import main

MOST_ROWS, MOST_PRINTED = 2000, 1 << 20
PRINTED = [(command, format) for command in ("changes", "events") for format in ("csv", "jsonl")]
QUERY, FORMAT, XID, TABLE_MAP, WRITE_ROWS, PARTIAL_UPDATE = 2, 15, 16, 19, 30, 39
JSON_TABLE = b"\1d\0\1t\0\1\xf5\1\4\0\4\2\1j"  # the table map of d.t, with the one column j


def search(table, position):
    rows = table[:MOST_ROWS]
    values = rows.column(position)
    rows.take([0, len(rows) - 1, -1], position, None).column(0)
    keyed = bs.open(rows, position)
    keyed.find(values[::3]), keyed.equal_range(values[:1]), keyed.lookup(values[-2:], 0, None)
    keyed.asof(values[:2])


def sort(table, folder):
    """Writes two columns from the last row to the first. The result must prove to be in order."""
    rows = np.arange(min(len(table), MOST_ROWS))[::-1]
    columns = list(range(min(len(table.columns), 2)))
    bs.write(folder / "sorted.arrow", table.take(np.tile(rows, 3), columns), tuple(columns))
    with bs.open(folder / "sorted.arrow") as written:
        assert len(written) == 3 * len(rows)
        try:
            written.verify()
        except bs.NotSortedError as error:
            raise AssertionError("write left rows out of order") from error


def by_ranges(data):
    """Opens the bytes as a remote file is opened."""
    with mock.patch("binsearch._storage.opening.WHOLE_BYTES", 0):
        return bs.open(io.BufferedReader(io.BytesIO(data)))


def file(data, folder):
    for opener in [bs.open, by_ranges][: 1 + zlib.crc32(data) % 2]:
        use_file(opener, data, folder)


def use_file(opener, data, folder):
    with suppress(bs.Error), warnings.catch_warnings(action="ignore"):
        table = opener(data)
        for position in range(min(len(table.columns), 6)):
            with suppress(bs.Error):
                search(table, position)
        with suppress(bs.Error):
            table[:MOST_ROWS].verify()
        with suppress(bs.Error):
            sort(table, folder)
        repr(table[:5])


@cache
def indexed_files(folder):
    """Each with its keys and the path of its cache entry."""
    mapped.CACHED_ROWS, found = 1, []
    numbers = np.arange(3000) * 3
    for name, keys in [("numbers", numbers), ("texts", np.char.zfill(numbers.astype("S"), 24))]:
        np.save(path := folder / f"{name}.npy", keys)
        table = bs.open(path)
        table.verify()
        found.append((path, keys, folder / table._searcher._entry()._path))
    return [(path, keys, entry, entry.read_bytes()) for path, keys, entry in found]


def index_cache(data, folder):
    """A byte for the choice of file, the summary's size, the summary, and the body."""
    choice, size = struct.unpack("<BH", data[:3].ljust(3, b"\0"))
    path, keys, entry, sound = indexed_files(folder)[choice % 2]
    subject = sound[_cache.HEADER.size :][: _cache.HEADER.unpack_from(sound)[3]]
    text = subject + data[3 : 3 + size]
    header = _cache.HEADER.pack(_cache.MAGIC, _cache.VERSION, zlib.crc32(text), len(subject), size)
    head = (header + text).ljust(_cache._body_start(len(text)), b"\0")
    entry.unlink(missing_ok=True)
    entry.touch(0o600)
    entry.write_bytes(data if choice & 4 else head + data[3 + size :])
    with suppress(bs.Error):
        table = bs.open(path)
        found = table.find(keys[7]), table.find(keys[::5]), table.asof(keys[-1])
        if sound.startswith(head):  # no checksum covers the body, so the data must confirm it
            assert found[0] == 7 and (found[1] == np.arange(0, 3000, 5)).all()


def events_of(log):
    at = 4
    while at + 19 <= len(log):
        size = struct.unpack_from("<I", log, at + 9)[0]
        if not 23 <= size <= len(log) - at:
            return
        yield at, size
        at += size


class ShortPipe(io.StringIO):
    """Ends a command that prints much, as `head` would."""

    def write(self, text):
        if self.tell() > MOST_PRINTED:
            raise BrokenPipeError
        return super().write(text)


def print_log(path, command, format):
    """Runs a command whose text the core spells, and gives its exit status and that text."""
    options = ["--format", format, "--rows-only", "--assume-signed"]
    with (
        mock.patch("signal.signal", lambda *_: None),
        redirect_stdout(ShortPipe()) as output,
        redirect_stderr(io.StringIO()) as errors,
    ):
        status = main(["binlog", command, str(path), *options])
    # The command names an exception's class only if that is not one of ours.
    assert not re.search(r"^binsearch: [A-Z]\w+: ", errors.getvalue(), re.MULTILINE)
    return status, output.getvalue()


def read_log(log, folder):
    path = folder / "binlog.000001"
    path.unlink(missing_ok=True)
    path.write_bytes(log)

    def tables():
        for name in opened.tables()[:3]:
            table = opened.table(name)
            yield [table.column(at) for at in range(len(table.columns))]

    with suppress(bs.Error):
        opened = bs.binlog.open(path, rows_only=True, assume_signed=True)
        uses = opened.read, opened.changes, tables, opened.sql, lambda: opened.sql(undo=True)
        uses += (
            lambda: opened.transactions["statement"],
            lambda: opened.changes(where={"@1": 1}),
            lambda: opened.sql(on_conflict=("skip", "overwrite")[len(log) % 2]),
        )
        for use in uses:
            with suppress(bs.Error):
                repr(list(islice(use(), MOST_ROWS)))
        bs._core.unframe(log[4:])
        opened.seek((opened.files[0], len(log) // 2)), opened.events["type"]
    command, format = PRINTED[zlib.crc32(log) % len(PRINTED)]  # one for each input is quicker
    _, text = print_log(path, command, format)
    for line in text.split("\n")[:-1] if format == "jsonl" else ():
        json.loads(line)


def binlog_events(data, folder):
    """The checksums are put right, or they would turn nearly every input away."""
    log = bytearray(data)
    for at, size in events_of(data):
        if at == 4 and log[at + size - 5] != 1:
            break
        struct.pack_into("<I", log, at + size - 4, zlib.crc32(log[at : at + size - 4]))
    read_log(log, folder)


def framed(table_map, type, rows, server=b"5.5.0", ending=(XID, bytes(8))):
    sizes = bytearray(41)
    sizes[QUERY - 1], sizes[FORMAT - 1], sizes[TABLE_MAP - 1] = 13, 57 + len(sizes), 8
    sizes[22:25], sizes[29:32], sizes[PARTIAL_UPDATE - 1] = [8] * 3, [10] * 3, 10
    description = b"\4\0" + server.ljust(54, b"\0") + b"\x13" + sizes
    log = b"\xfebin"
    for kind, body in [
        (FORMAT, description),
        (QUERY, bytes(14) + b"BEGIN"),
        (TABLE_MAP, bytes(8) + table_map),
        (type, bytes(6) + b"\1\0" + rows),
        ending,
    ]:
        size = 19 + len(body)
        log += struct.pack("<IBIIIH", 1, kind, 1, size, len(log) + size, 0) + body
    return log


def binlog_values(data, folder):
    """The type of a rows event, the size of its table map, the map, and the rows."""
    type, size = struct.unpack("<BH", data[:3].ljust(3, b"\0"))
    read_log(framed(data[3 : 3 + size], type, data[3 + size :]), folder)


def binlog_json(data, folder):
    """A document, and after a separator perhaps edits of it."""
    document, is_edited, edits = data.partition(b"EDIT")
    value = struct.pack("<I", len(document)) + document
    if is_edited:
        rows = b"\2\0\1\1\1\0" + value + b"\1\1\0" + struct.pack("<I", len(edits)) + edits
        read_log(framed(JSON_TABLE, PARTIAL_UPDATE, rows), folder)
    else:
        read_log(framed(JSON_TABLE, WRITE_ROWS, b"\2\0\1\1\0" + value), folder)


TARGETS = dict.fromkeys(["binsrc", "npy", "arrow", "feather", "parquet"], file)
TARGETS |= {
    each.__name__: each for each in (index_cache, binlog_events, binlog_values, binlog_json)
}
