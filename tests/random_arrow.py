"""Random Arrow types and values, from a seeded `random.Random`."""

import itertools
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

INTEGERS = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
INTEGERS += [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
STRINGS = [pa.string(), pa.large_string(), pa.string_view()]
BINARIES = [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(3), pa.binary(16)]
DECIMALS = [pa.decimal32(7, 2), pa.decimal64(18, 0), pa.decimal128(38, 10), pa.decimal128(5, -2)]
DECIMALS += [pa.decimal256(20, 3), pa.decimal256(60, 30)]
TIMES = [pa.date32(), pa.date64(), pa.time32("s"), pa.time32("ms"), pa.time64("us")]
TIMES += [pa.duration("s"), pa.duration("ns"), pa.timestamp("s"), pa.timestamp("ns")]
TIMES += [pa.timestamp("ms", "UTC"), pa.timestamp("us", "Asia/Tokyo"), pa.timestamp("ns", "+05:30")]
ORDERED = [pa.bool_(), *INTEGERS, *FLOATS, *STRINGS, *BINARIES, *DECIMALS, *TIMES]
UNORDERED = [pa.null(), pa.month_day_nano_interval(), pa.uuid(), pa.json_()]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view]


def random_type(rng, depth=2):
    """Any type that a column can have, nested up to that depth."""
    shape = rng.choice(["flat"] * 6 + ["dictionary"] + ["nested"] * 4 * bool(depth))
    if shape == "flat":
        return rng.choice(ORDERED + UNORDERED)
    if shape == "dictionary":
        values = rng.choice([pa.string(), pa.large_binary(), pa.int64(), pa.date32()])
        return pa.dictionary(rng.choice([pa.int16(), pa.uint32()]), values)
    first, second = random_type(rng, depth - 1), random_type(rng, depth - 1)
    fields = [pa.field("a", first), pa.field("b c", second)]
    return rng.choice(
        [
            *(make(first) for make in LISTS),
            pa.list_(first, 2),
            pa.struct(fields),
            pa.struct(fields[:1]),
            pa.map_(pa.string(), first),
            pa.dense_union(fields),
            pa.sparse_union(fields),
            pa.run_end_encoded(pa.int32(), rng.choice([pa.string(), pa.int64()])),
        ]
    )


def _integer(rng, lowest, highest):
    near_zero = max(lowest, min(highest, rng.randint(-9, 9)))
    return rng.choice([lowest, highest, near_zero, rng.randint(lowest, highest)])


def _ticks(rng, type):
    """Within what Python's own times can hold, so that values can be compared as objects."""
    if pa.types.is_date(type):
        return _integer(rng, -719_000, 2_932_000) * (86_400_000 if type == pa.date64() else 1)
    a_second = 1000 ** ["s", "ms", "us", "ns"].index(type.unit)
    if pa.types.is_time(type):
        return _integer(rng, 0, 86_400 * a_second - 1)
    reach = min(60_000_000_000 * a_second, 9 * 10**18)
    return _integer(rng, -reach, reach)


def _value(rng, type):
    kinds = pa.types
    if kinds.is_boolean(type):
        return rng.random() < 0.5
    if kinds.is_integer(type):
        limits = np.iinfo(type.to_pandas_dtype())
        return _integer(rng, int(limits.min), int(limits.max))
    if kinds.is_floating(type):
        return rng.choice([float("inf"), -1.5, 0.0, rng.uniform(-6e4, 6e4)])
    if kinds.is_decimal(type):
        most = 10**type.precision - 1
        return Decimal(f"{_integer(rng, -most, most)}e{-type.scale}")
    if kinds.is_interval(type):
        return tuple(rng.randint(-99, 99) for _ in range(3))
    if kinds.is_temporal(type):
        return _ticks(rng, type)
    if kinds.is_fixed_size_binary(type):
        return bytes(rng.choices(b"\0a\xff", k=type.byte_width))
    text = "".join(rng.choices("ab é😀\0", k=rng.choice([0, 1, 2, 20])))
    return text if type in STRINGS else None if kinds.is_null(type) else text.encode()


def random_array(rng, type, rows, nulls=0.2):
    """`nulls` is the share of rows that are null, where the type can have any."""
    kinds = pa.types
    mask = pa.array([rng.random() < nulls for _ in range(rows)], pa.bool_())
    if type == pa.json_():
        texts = [None if null else f"[{rng.randrange(9)}]" for null in mask.to_pylist()]
        return pa.ExtensionArray.from_storage(type, pa.array(texts, pa.string()))
    if isinstance(type, pa.BaseExtensionType):
        storage = random_array(rng, type.storage_type, rows, nulls)
        return pa.ExtensionArray.from_storage(type, storage)
    if kinds.is_dictionary(type):
        return random_array(rng, type.value_type, rows, nulls).dictionary_encode().cast(type)
    if kinds.is_run_end_encoded(type):
        return pc.run_end_encode(random_array(rng, type.value_type, rows, nulls))
    if kinds.is_union(type) or kinds.is_struct(type):
        children = [random_array(rng, field.type, rows) for field in type]
        if kinds.is_struct(type):
            return pa.StructArray.from_arrays(children, fields=list(type), mask=mask)
        codes = pa.array([rng.randrange(len(children)) for _ in range(rows)], pa.int8())
        names = [field.name for field in type]
        if type.mode == "sparse":
            return pa.UnionArray.from_sparse(codes, children, names)
        return pa.UnionArray.from_dense(codes, pa.array(range(rows), pa.int32()), children, names)
    if kinds.is_fixed_size_list(type):
        items = random_array(rng, type.value_type, rows * type.list_size)
        return pa.FixedSizeListArray.from_arrays(items, type=type, mask=mask)
    if kinds.is_nested(type):
        sizes = [0 if null else rng.randrange(3) for null in mask.to_pylist()]
        offsets = list(itertools.accumulate(sizes, initial=0))
        if kinds.is_map(type):
            keys = pa.array([f"k{at}" for at in range(offsets[-1])], pa.string())
            items = random_array(rng, type.item_type, offsets[-1])
            return pa.MapArray.from_arrays(offsets, keys, items, type, mask=mask)
        items = random_array(rng, type.value_type, offsets[-1])
        lists = pa.nulls(0, type).__class__
        if kinds.is_list_view(type) or kinds.is_large_list_view(type):
            return lists.from_arrays(offsets[:-1], sizes, items, type, mask=mask)
        return lists.from_arrays(offsets, items, type, mask=mask)
    values = [None if null else _value(rng, type) for null in mask.to_pylist()]
    if kinds.is_float16(type):
        return pa.array(values, pa.float32()).cast(type)
    if kinds.is_temporal(type) and not kinds.is_interval(type):
        return pa.array(values, pa.int32() if type.bit_width == 32 else pa.int64()).view(type)
    return pa.array(values, type)


def random_schema(rng, columns=3):
    return pa.schema([(f"c{at}", random_type(rng)) for at in range(columns)])


def random_table(rng, schema, rows, chunks=1):
    """Each chunk has that many rows, and dictionaries of its own."""
    batches = [
        pa.record_batch([random_array(rng, type, rows) for type in schema.types], schema=schema)
        for _ in range(chunks)
    ]
    return pa.Table.from_batches(batches, schema)
