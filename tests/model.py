"""Random sorted tables in every container, and their right answers from plain Python."""

import bisect
import datetime
import struct
import warnings
from decimal import Decimal
from fractions import Fraction
from functools import total_ordering
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import binsearch as bs

EPOCH = datetime.datetime(1970, 1, 1)


def integers(dtype):
    info = np.iinfo(dtype)

    def draw(rng):
        base = rng.choice([info.min, info.max - 40, info.max // 2, 0])
        return rng.randint(info.min, info.max) if rng.random() < 0.5 else base + rng.randint(0, 40)

    return draw


def floats(dtype):
    def draw(rng):
        if rng.random() < 0.05:
            return rng.choice(
                [0.0, -0.0, np.inf, -np.inf, float(np.finfo(dtype).smallest_subnormal)]
            )
        return float(dtype(rng.randint(-4000, 4000) / 8))

    return draw


def texts(prefix):
    return lambda rng: (
        prefix + "".join(rng.choices("aab~é世😀", k=rng.choice([0, 1, 3, 7, 8, 9, 30])))
    )


def digests(width):
    return lambda rng: bytes(rng.choices([0, 0, 1, 255], k=width))


def decimals(rng):
    return Decimal(f"{rng.randint(-9, 9) * 10 ** rng.randrange(30) + rng.randint(0, 9)}e-2")


def moments(zone):
    return lambda rng: (EPOCH + datetime.timedelta(seconds=rng.randint(-5000, 5000))).replace(
        tzinfo=zone
    )


NUMBERS = {
    sign + size: (pa.from_numpy_dtype(sign + size), integers(sign + size))
    for sign in "iu"
    for size in "1248"
}
NUMBERS |= {
    np.dtype(t).str[1:]: (pa.from_numpy_dtype(t), floats(t))
    for t in (np.float16, np.float32, np.float64)
}
TYPES = NUMBERS | {
    "bool": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "text": (pa.string(), texts("")),
    "long text": (pa.large_string(), texts("https://example.org/a/long/shared/prefix/" * 2)),
    "text view": (pa.string_view(), texts("k")),
    "binary": (pa.binary(), lambda rng: digests(rng.randrange(12))(rng)),
    "digest": (pa.binary(20), digests(20)),
    "short digest": (pa.binary(3), digests(3)),
    "category": (pa.dictionary(pa.int32(), pa.string()), texts("")),
    "decimal": (pa.decimal128(38, 2), decimals),
    "naive": (pa.timestamp("ms"), moments(None)),
    "aware": (pa.timestamp("ns", "Asia/Tokyo"), moments(datetime.UTC)),
    "date": (pa.date32(), lambda rng: EPOCH.date() + datetime.timedelta(rng.randint(-900, 900))),
    "duration": (pa.duration("us"), lambda rng: datetime.timedelta(seconds=rng.randint(-900, 900))),
}
WITH_DISTANCE = [*NUMBERS, "decimal", "naive", "aware", "date", "duration"]
NUMPY_TYPES = {"bool": "?", "text": "U", "digest": "V20", "short digest": "V3", "naive": "M8[ms]"}
NUMPY_TYPES |= {"date": "M8[D]", "duration": "m8[us]"} | {code: code for code in NUMBERS}
UNSIGNED = ["u1", "u2", "u4", "u8"]
FOLDER_TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4"]  # a folder's name gives an int64

# What a shard may store in place of each type, so that the shards together still have its values.
NARROWER_TYPES = {
    "i2": [pa.int8(), pa.uint8()],
    "i4": [pa.int8(), pa.uint16()],
    "i8": [pa.int8(), pa.uint8(), pa.uint32()],
    "u4": [pa.uint8(), pa.uint16()],
    "u8": [pa.uint8(), pa.uint32()],
    "f8": [pa.float32()],
    "text": [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())],
    "binary": [pa.large_binary()],
    "category": [pa.string()],
    "decimal": [pa.decimal128(34, 2), pa.decimal128(12, 2)],
    "naive": [pa.timestamp("s")],
    "aware": [pa.timestamp("ms", "Asia/Tokyo"), pa.timestamp("us", "UTC")],
    "duration": [pa.duration("s"), pa.duration("ms")],
}

# Each format, with the types that it can hold.
FORMATS = {
    "arrays": [*NUMPY_TYPES],
    "swapped records": [*NUMPY_TYPES],
    "npy": [*NUMPY_TYPES],
    "binsrc": UNSIGNED,
    "feather v1": [*(n for n in NUMBERS if n != "f2"), "bool", "text", "binary", "naive", "date"],
    "memory": [*TYPES],
    "batches": [*TYPES],
    "stream": [*TYPES],
    "lz4": [*TYPES],
    "parquet": [*TYPES],
}
WITHOUT_NULLS = ("arrays", "swapped records", "npy", "binsrc")
MIXED_FORMATS = ["batches", "stream", "lz4", "parquet", "feather v1", "npy"]
CONTAINERS = FORMATS | {f"{name} shards": types for name, types in FORMATS.items()}
CONTAINERS |= {
    "mixed shards": [*TYPES],
    "promoted shards": [*NARROWER_TYPES],
    "folder shards": FOLDER_TYPES,
    "remote": [*TYPES],
    "remote shards": [*TYPES],
}
DECODED = ("lz4", "parquet", "mixed", "promoted", "folder", "remote")
url_of = None  # conftest.py sets it for the remote containers


def holds_nulls(container):
    return not container.startswith(WITHOUT_NULLS)


def is_decoded(container):
    return container.startswith(DECODED)


def arrow_array(values, name):
    if name == "f2":
        mask = np.array([value is None for value in values], bool)
        return pa.array(np.array([value or 0 for value in values], np.float16), mask=mask)
    return pa.array(values, TYPES[name][0])


def numpy_array(values, name):
    """None where NumPy has no such type."""
    fits = name in NUMPY_TYPES and None not in values
    return np.array(values, NUMPY_TYPES[name]) if fits else None


def arrow_table(columns):
    return pa.table({name: arrow_array(*column) for name, column in columns.items()})


def count_rows(columns):
    return len(next(iter(columns.values()))[0])


def cut(rng, columns, counts, edges=(), never=None):
    """The columns in consecutive pieces, of which some have one row or none."""
    rows = count_rows(columns)
    inner = [rng.randint(0, rows) for _ in range(rng.choice(counts) - 1)]
    inner += [min(edge + rng.randrange(3), rows) for edge in inner[:1]]
    inner = [edge for edge in inner if edge != never]
    return [
        {name: (values[start:stop], type) for name, (values, type) in columns.items()}
        for start, stop in pairwise([0, *sorted([*inner, *edges]), rows])
    ]


def records_of(columns, order, like=None):
    """The records are unaligned. Text is as wide as in the columns `like`."""
    fields = [
        (name, numpy_array(*column).dtype.newbyteorder(order))
        for name, column in (like or columns).items()
    ]
    records = np.zeros(count_rows(columns), [("pad", "u1"), *fields])
    for name, column in columns.items():
        records[name] = numpy_array(*column)
    return records


def binsrc_of(columns):
    """Made here, since `write` would sort the rows."""
    arrays = [numpy_array(*column) for column in columns.values()]
    head = b"BINSRC1\0" + bytes([len(arrays), *(array.itemsize for array in arrays)])
    head, *bodies = (part + bytes(-len(part) % 8) for part in [head, *map(bytes, arrays)])
    offsets = np.cumsum([len(head) + 8 + 8 * len(arrays), *map(len, bodies[:-1])])
    numbers = struct.pack(f"<{1 + len(arrays)}Q", len(arrays[0]), *offsets)
    return b"".join([head, numbers, *bodies])


def write_pieces(path, format, pieces):
    """Each Arrow table becomes a row group or a batch."""
    schema = pieces[0].schema
    if format == "parquet":
        writer = pq.ParquetWriter(path, schema)
    else:
        options = pa.ipc.IpcWriteOptions(compression="lz4" if format == "lz4" else None)
        new = pa.ipc.new_stream if format == "stream" else pa.ipc.new_file
        writer = new(str(path), schema, options=options)
    with writer:
        for piece in pieces:
            writer.write_table(piece)


def narrowed(rng, table, columns):
    """The table with some columns in another type that holds the same values."""
    for at, (name, (_, type)) in enumerate(columns.items()):
        other = rng.choice([*NARROWER_TYPES.get(type, ()), table[name].type])
        try:
            cast = table[name].cast(other)
        except pa.ArrowInvalid:
            continue
        if cast.cast(table[name].type).to_pylist() == table[name].to_pylist():
            table = table.set_column(at, name, cast)
    return table


def save(rng, path, format, columns, whole, counts, narrow=False):
    """Stores all or one shard of the columns `whole`, and gives what `open` takes for it."""
    if format == "arrays":
        return {name: numpy_array(*column) for name, column in columns.items()}
    if format == "swapped records":
        records_of(columns, ">", whole).tofile(path)
    elif format == "npy":
        records = records_of(columns, "<")
        with open(path, "wb") as file:
            np.save(file, records[list(columns)])
    elif format == "binsrc":
        path.write_bytes(binsrc_of(columns))
    elif format == "feather v1":
        with warnings.catch_warnings(action="ignore"):
            pyarrow.feather.write_feather(arrow_table(columns), path, version=1)
    else:
        table = narrowed(rng, arrow_table(columns), columns) if narrow else arrow_table(columns)
        stops = np.cumsum([count_rows(piece) for piece in cut(rng, columns, counts)])
        pieces = [table[start:stop] for start, stop in pairwise([0, *stops])]
        if format == "memory":
            return pa.concat_tables(pieces)
        write_pieces(path, format, pieces)
    return path


def any_format(rng, columns):
    def fits(format):
        return all(
            type in FORMATS[format] and (holds_nulls(format) or None not in values)
            for values, type in columns.values()
        )

    return rng.choice(list(filter(fits, MIXED_FORMATS)))


def falling_rows(columns, key):
    """The rows whose key is less than the one before."""
    keys = zip(*(columns[name][0] for name in key))
    return [row for row, (a, b) in enumerate(pairwise(keys), 1) if None not in a + b and a > b]


def save_shards(rng, folder, container, columns, falls):
    """In folder shards, the first column is in the folders' names if it has few values.

    Shards are put in ascending order unless one of them descends, so one keeps a row of `falls`.
    """
    kind = container.removesuffix(" shards")
    first, (values, _) = next(iter(columns.items()))
    edges = [row for row in range(1, len(values)) if values[row - 1] != values[row]]
    is_in_folders = (
        kind == "folder"
        and 0 < len(set(values)) <= 6
        and all(abs(value or 0) < 2**63 for value in values)
        and not (falls and set(falls) <= set(edges))
    )
    edges = edges if is_in_folders else []
    kept = next((row for row in falls if row not in edges), None)
    shards = []
    for number, shard in enumerate(cut(rng, columns, (2, 2, 4), edges, kept)):
        path = folder / (f"shard={number:03}/data" if kind == "folder" else f"part-{number:03}")
        if is_in_folders:
            value = next(iter(shard.pop(first)[0]), None)
            name = "__HIVE_DEFAULT_PARTITION__" if value is None else value
            path = path.parent / f"{first}={name}" / path.name
        path.parent.mkdir(parents=True, exist_ok=True)
        if kind in FORMATS:
            format = kind
        else:
            format = (
                any_format(rng, shard)
                if kind in ("mixed", "remote")
                else rng.choice(["batches", "parquet"])
            )
        narrow = kind == "promoted" and number != 1  # one shard keeps the table's types
        shards.append(save(rng, path, format, shard, columns, (1, 1, 3), narrow))
    if kind == "remote":
        return list(map(url_of, shards))
    return shards if kind in ("arrays", "memory") else folder


def store(rng, folder, container, columns, key):
    """columns maps each name to its values and the name of their type."""
    path = folder / f"table{rng.getrandbits(40)}"
    options = {"threads": rng.choice([1, 1, 1, None])}
    names, falls = list(columns), falling_rows(columns, [key] if isinstance(key, str) else key)
    if container.startswith("binsrc"):
        options["names"] = names
    elif rng.random() < 0.25 and container != "folder shards":
        stored = [*names[1:], "other"]  # so that a name in the file means another column
        columns, options["names"] = dict(zip(stored, columns.values())), dict(zip(stored, names))
    if container.startswith("swapped records"):
        options["dtype"] = records_of(columns, ">").dtype
    if container.startswith("remote"):
        options["assume_sorted"] = rng.random() < 0.5
    if container == "remote":
        save(rng, path, any_format(rng, columns), columns, columns, (1, 2, 4, 7))
        return bs.open(url_of(path), key, **options)
    if container.endswith("shards"):
        return bs.open(save_shards(rng, path, container, columns, falls), key, **options)
    counts = (1, 2, 4, 7 if is_decoded(container) else 13)
    return bs.open(save(rng, path, container, columns, columns, counts), key, **options)


@total_ordering
class Reversed:
    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other.value

    def __lt__(self, other):
        return other.value < self.value


def distance(a, b):
    if isinstance(a, Decimal):
        return abs(Fraction(a) - Fraction(b))
    return 0.0 if a == b and isinstance(a, float) else abs(a - b)


class Model:
    """Rows are tuples in order, and begin after some nulls."""

    def __init__(self, rows, descending=False, first=0):
        self.rows, self.first = rows, first
        self.rank = Reversed if descending else lambda key: key

    def slice(self, start, stop):
        rows = self.rows[max(start - self.first, 0) : stop - self.first]
        return Model(rows, self.rank is Reversed, max(self.first - start, 0))

    def position(self, key, side="left"):
        search = bisect.bisect_left if side == "left" else bisect.bisect_right
        return self.first + search(
            self.rows, self.rank(key), key=lambda row: self.rank(row[: len(key)])
        )

    def find(self, key, keep="first"):
        start, stop = self.position(key), self.position(key, "right")
        return -1 if start == stop else start if keep == "first" else stop - 1

    def asof(self, key, direction, tolerance, exact):
        *group, value = key
        own = [
            (row[len(group)], at)
            for at, row in enumerate(self.rows)
            if list(row[: len(group)]) == group
        ]
        own = own[::-1] if self.rank is Reversed else own
        below = [pair for pair in own if pair[0] < value or (exact and pair[0] == value)][-1:]
        above = [pair for pair in own if pair[0] > value or (exact and pair[0] == value)][:1]
        found = {"backward": below, "forward": above, "nearest": below + above}[direction]
        if tolerance is not None:
            found = [pair for pair in found if distance(pair[0], value) <= tolerance]
        if len(found) > 1:
            found.sort(key=lambda pair: distance(pair[0], value))
        return self.first + found[0][1] if found else -1


def random_table(rng, folder, container, names, rows):
    """A table keyed on columns of these types, its model, and keys that hit and miss."""
    draws = [TYPES[name][1] for name in names]
    pools = [[draw(rng) for _ in range(rng.choice([3, 40, rows + 1]))] for draw in draws]
    if container == "folder shards":
        del pools[0][5:]
    data = sorted(tuple(map(rng.choice, pools)) for _ in range(rows))
    descending = rng.random() < 0.4 and len(set(data)) > 1
    data = data[::-1] if descending else data
    nulls = [(None,) * len(names)] * rng.choice([0, 0, 0, 2, 70])
    nulls = nulls if data and holds_nulls(container) else []
    nulls_lead = rng.random() < 0.5
    stored = nulls + data if nulls_lead else data + nulls
    columns = {f"k{at}": ([row[at] for row in stored], name) for at, name in enumerate(names)}
    key = tuple(columns)
    columns["row"] = (list(range(len(stored))), "u4")
    keys = [rng.choice(data) for _ in range(40 * bool(data))] + data[:1] + data[-1:]
    for _ in range(40):
        keys.append(
            tuple(
                draw(rng) if rng.random() < 0.6 else rng.choice(pool)
                for draw, pool in zip(draws, pools)
            )
        )
    model = Model(data, descending, len(nulls) * nulls_lead)
    return store(rng, folder, container, columns, key), model, keys


def key_forms(keys, names):
    """The same keys as lists, Arrow arrays and NumPy arrays."""
    parts = [list(part) for part in zip(*keys)]
    yield tuple(parts)
    yield tuple(map(arrow_array, parts, names))
    arrays = tuple(map(numpy_array, parts, names))
    if all(array is not None for array in arrays):
        yield arrays


def in_every_container(times):
    cases = [(container, seed) for container in CONTAINERS for seed in range(times)]
    return pytest.mark.parametrize(("container", "seed"), cases)
