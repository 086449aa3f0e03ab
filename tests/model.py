"""Random sorted tables in every container, and their right answers from plain Python."""

import bisect
import datetime
from decimal import Decimal
from fractions import Fraction
from functools import total_ordering

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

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
ARROW_CONTAINERS = ["memory", "batches", "stream", "lz4", "parquet", "shards", "parquet shards"]
NUMPY_CONTAINERS = ["arrays", "swapped records", "npy"]


def arrow_array(values, name):
    if name == "f2":
        mask = np.array([value is None for value in values], bool)
        return pa.array(np.array([value or 0 for value in values], np.float16), mask=mask)
    return pa.array(values, TYPES[name][0])


def numpy_array(values, name):
    """None where NumPy has no such type."""
    dtypes = {"bool": "?", "text": "U", "digest": "V20", "short digest": "V3", "naive": "M8[ms]"}
    dtypes |= {"date": "M8[D]", "duration": "m8[us]"} | {code: code for code in NUMBERS}
    return np.array(values, dtypes[name]) if name in dtypes and None not in values else None


def _cuts(rng, rows):
    inner = sorted(rng.randint(0, rows) for _ in range(rng.choice([0, 1, 3, 12])))
    return list(zip([0, *inner], [*inner, rows]))


def store(rng, folder, container, columns, key):
    """columns maps each name to its values and the name of their type."""
    path = folder / f"table{rng.getrandbits(40)}"
    if container in NUMPY_CONTAINERS:
        arrays = {name: numpy_array(*column) for name, column in columns.items()}
        if all(array is not None for array in arrays.values()):
            if container == "arrays":
                return bs.open(arrays, key)
            order = ">" if container == "swapped records" else "<"
            fields = [(name, array.dtype.newbyteorder(order)) for name, array in arrays.items()]
            records = np.zeros(len(next(iter(arrays.values()))), [("pad", "u1"), *fields])
            for name, array in arrays.items():
                records[name] = array
            with open(path, "wb") as file:
                np.save(file, records) if container == "npy" else records.tofile(file)
            return bs.open(path, key, dtype=None if container == "npy" else records.dtype)
    table = pa.table({name: arrow_array(*column) for name, column in columns.items()})
    pieces = [table.slice(start, stop - start) for start, stop in _cuts(rng, len(table))]
    if container not in ARROW_CONTAINERS[1:]:
        return bs.open(pa.concat_tables(pieces), key)
    if container.endswith("shards"):
        path.mkdir()
        for number, piece in enumerate(pieces):
            _write(path / f"part-{number:03}", container, [piece])
    else:
        _write(path, container, pieces)
    return bs.open(path, key)


def _write(path, container, pieces):
    schema = pieces[0].schema
    if container.startswith("parquet"):
        writer = pq.ParquetWriter(path, schema)
    else:
        options = pa.ipc.IpcWriteOptions(compression="lz4" if container == "lz4" else None)
        new = pa.ipc.new_stream if container == "stream" else pa.ipc.new_file
        writer = new(str(path), schema, options=options)
    with writer:
        for piece in pieces:
            writer.write_table(piece)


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
    data = sorted(tuple(map(rng.choice, pools)) for _ in range(rows))
    descending = rng.random() < 0.4 and len(set(data)) > 1
    data = data[::-1] if descending else data
    nulls = [(None,) * len(names)] * rng.choice([0, 0, 0, 2, 70]) if data else []
    nulls_lead = rng.random() < 0.5
    stored = nulls + data if nulls_lead else data + nulls
    columns = {f"k{at}": ([row[at] for row in stored], name) for at, name in enumerate(names)}
    key = tuple(columns)
    columns["row"] = (list(range(len(stored))), "i8")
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
