"""Gives columns to other libraries through the Arrow C data interface.

Consumers trust what they get, so every offset is checked first, and whatever Arrow cannot take as
it lies (strided, byte-swapped, or in a layout of NumPy's own) is copied.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .. import _core
from ..errors import FormatError, KeyTypeError
from .arrow_layout import as_bits
from .column import (
    DATA,
    FIRST_ENTRY,
    ROWS,
    STRIDE,
    Column,
    address_of,
    column_of_array,
    empty_column,
    make_column,
    new_chunks,
    view_of,
)
from .gather import (
    flat_values,
    gather_strings,
    has_one_dictionary,
    laid_out,
    take,
    take_as_stored,
)
from .types import (
    NESTED,
    NUMBER_FORMATS,
    TIME_KINDS,
    TIME_UNITS,
    Array,
    Field,
    Kind,
    Type,
    type_of_dtype,
    type_of_field,
)

FORMAT_OF_NUMBER = {np.dtype(code): format for format, code in NUMBER_FORMATS.items()}
LETTER_OF_UNIT = {unit: letter for letter, unit in TIME_UNITS.items()}
MOST_ALIGNMENT = 8
_ZEROS = np.zeros(8, np.int64)  # stands for the buffers of an empty array


def _time_format(type: Type) -> str | None:
    unit = np.datetime_data(type.dtype)[0]
    if type.kind is Kind.TIME and unit in ("Y", "M", "W", "D"):
        return "tdD"
    letter = "s" if unit in ("W", "D", "h", "m") else LETTER_OF_UNIT.get(unit)
    return letter and (f"ts{letter}:" if type.kind is Kind.TIME else f"tD{letter}")


def arrow_field(type: Type, name: str) -> Field:
    if type.field is not None:
        dictionary = type.entries and arrow_field(type.entries, "")
        return type.field._replace(name=name, dictionary=dictionary)
    dtype = type.dtype
    if dtype.shape and type.kind is not Kind.DIGEST:
        item = type_of_dtype(np.dtype((dtype.base, dtype.shape[1:])))
        return Field(f"+w:{dtype.shape[0]}", name, children=(arrow_field(item, "item"),))
    if dtype.names:
        members = (arrow_field(type_of_dtype(dtype[member]), member) for member in dtype.names)
        return Field("+s", name, children=tuple(members))
    formats = {Kind.BOOLEAN: "b", Kind.TEXT: "U", Kind.BINARY: "Z", Kind.DIGEST: f"w:{type.width}"}
    format = formats.get(type.kind) or FORMAT_OF_NUMBER.get(dtype.newbyteorder("="))
    if type.kind in TIME_KINDS:
        format = _time_format(type)
    if format is None:
        raise KeyTypeError(f"column {name!r} is {dtype}, for which Arrow has no type")
    return Field(format, name)


def _from_numpy_layout(column: Column, type: Type) -> Column:
    assert type.field is not None
    if type.layout == _core.OFFSETS:
        return gather_strings(column)
    values, valid = flat_values(column)
    if type.layout == NESTED:
        names = values.dtype.names if values.ndim == 1 else None
        flat = (math.prod(values.shape[:2]), *values.shape[2:])
        members = [values[name] for name in names] if names else [values.reshape(flat)]
        result = make_column(type, valid, column.label, valid)
        result.children = tuple(column_of_array(member, column.label) for member in members)
        return result
    if type.layout == _core.BIT:
        return as_bits(type, values, valid, column.label)
    if type.kind in TIME_KINDS:
        valid &= ~np.isnat(values)
        converted = values.astype(type.dtype).view(np.int64).astype(f"i{type.width}")
        if not np.array_equal(
            converted.astype(type.dtype).astype(values.dtype)[valid], values[valid]
        ):
            raise FormatError(f"{column.label} holds times beyond the range of Arrow's types")
        return make_column(type, converted, column.label, valid)
    native = values if type.kind is Kind.DIGEST else values.astype(type.dtype, copy=False)
    return make_column(type, native, column.label, valid)


def _lies_as_arrow_wants(column: Column, type: Type) -> bool:
    stored = column.type
    if stored.layout != type.layout or stored.swap or stored.dtype != type.dtype:
        return False
    view = column.view()
    alignment = 1 if type.kind is Kind.DIGEST else type.width
    if view.strides[0] != type.width or address_of(view) % alignment:
        return False
    if type.kind not in TIME_KINDS:
        return True
    return type.width == 8 and not np.isnat(flat_values(column)[0]).any()


def _buffer(column: Column, address: int, count: int, width: int) -> Array:
    """A guarded copy of some integers."""
    raw = view_of(address, count * width, 1, np.dtype(np.uint8), column.owner)
    return np.frombuffer(_core.read(raw, 0, raw.size, column.label), f"i{width}")


def _reaches_within(column: Column, field: Field) -> bool:
    """Whether a nested chunk points only at rows that its children have."""
    rows, offset, _, data, _, heap, *_ = column.chunks[0].tolist()
    width, sizes = column.type.width, np.array([child.rows for child in column.children])
    head, _, detail = field.format.partition(":")
    if head in ("+l", "+L", "+m"):
        offsets = _buffer(column, data + offset * width, rows + 1, width)
        return bool(
            offsets[0] >= 0 and offsets[-1] <= sizes[0] and (offsets[1:] >= offsets[:-1]).all()
        )
    if head in ("+vl", "+vL"):
        starts, lengths = (_buffer(column, at + offset * width, rows, width) for at in (data, heap))
        return bool(((starts >= 0) & (lengths >= 0) & (lengths <= sizes[0] - starts)).all())
    if head in ("+ud", "+us"):
        limits = np.zeros(256, np.int64)
        limits[[int(code) for code in detail.split(",") if code]] = sizes
        limit = limits[_buffer(column, data + offset, rows, 1)]
        at = _buffer(column, heap + 4 * offset, rows, 4) if head == "+ud" else offset + rows - 1
        return bool(((at >= 0) & (at < limit)).all())
    if head == "+r":
        ends, valid = flat_values(column.children[0])
        rising = valid.all() and (np.diff(ends, prepend=0) > 0).all()
        return bool(rising and 0 < len(ends) <= sizes[1] and ends[-1] >= offset + rows)
    return bool((sizes >= (offset + rows) * (int(detail) if head == "+w" else 1)).all())


def _with_no_rows(column: Column, field: Field) -> Column:
    """It keeps its dictionaries, which a file's writer expects in every batch."""
    empty = empty_column(type_of_field(field), column.label)
    empty.chunks = new_chunks(1)
    if len(column.chunks) == 1 and column.type.field:
        empty.entries, empty.children = column.entries, column.children
        empty.chunks[:, FIRST_ENTRY:] = column.chunks[:, FIRST_ENTRY:]
    return empty


def _must_be_copied(column: Column) -> bool:
    """Arrow takes one chunk at a time: aligned, with no gaps, in this machine's byte order."""
    type, (data, stride) = column.type, column.chunks[0, [DATA, STRIDE]]
    if type.field is None or type.layout == _core.BIT or not type.width:
        return len(column.chunks) > 1
    is_bytes = type.kind is Kind.DIGEST
    is_foreign = not is_bytes and (type.swap or data % min(type.width, MOST_ALIGNMENT))
    return bool(len(column.chunks) > 1 or is_foreign or stride != type.width)


def _holds_union(field: Field) -> bool:
    """pyarrow's writer reads past the end of a union that has an offset, or whose parent has."""
    return field.format.startswith("+u") or any(map(_holds_union, field.children))


def _describe(column: Column, field: Field, kept: list[object]) -> tuple[Any, ...]:
    """One chunk as the core exports it. What its buffers need alive is added to kept."""
    if column.rows and (_must_be_copied(column) or _holds_union(field)):
        column = laid_out(take(column, None), type_of_field(field))
    elif column.rows and column.type.field and column.type.field.format != field.format:
        column = laid_out(column, type_of_field(field))
    if column.rows == 0:
        column = _with_no_rows(column, field)
    elif column.type.field is None:
        wanted = type_of_field(field)
        if not _lies_as_arrow_wants(column, wanted):
            column = _from_numpy_layout(column, wanted)
    elif column.entries:
        _check_codes(column)
    elif column.type.is_variable:
        column.core.check()
    elif column.children and not _reaches_within(column, field):
        raise FormatError(f"{column.label} is damaged: it points past its nested values")
    kept.append(column)
    type = column.type
    (chunk,) = column.chunks.tolist()
    rows, offset, validity, data, _, heap, heap_size, first_entry, entries = chunk
    head = field.format.partition(":")[0]
    data, heap = data or address_of(_ZEROS), heap or address_of(_ZEROS)
    buffers: tuple[int, ...] = (validity, data)
    if type.layout == _core.VIEWS:
        pairs = view_of(heap, 2 * heap_size, 8, np.dtype(np.int64), column.owner)
        sizes = np.append(pairs[1::2], 0)
        kept.append(sizes)
        buffers = (validity, data, *pairs[::2].tolist(), address_of(sizes))
    elif type.layout == _core.OFFSETS or head in ("+vl", "+vL"):
        buffers = (validity, data, heap)
    elif type.layout == NESTED:
        special = {"n": (), "+r": (), "+s": (validity,), "+w": (validity,), "+us": (data,)}
        buffers = (special | {"+ud": (data, heap)}).get(head, buffers)
    children = tuple(_describe(*pair, kept) for pair in zip(column.children, field.children))
    dictionary = None
    if column.entries and field.dictionary:
        used = column.entries.slice(first_entry, first_entry + entries)
        dictionary = _describe(used, field.dictionary, kept)
    nulls = rows if head == "n" else -1 if validity else 0
    return rows, nulls, offset, buffers, children, dictionary


def _check_codes(column: Column) -> None:
    assert column.entries is not None
    stand_in = column_of_array(np.broadcast_to(np.int8(0), column.entries.rows), column.label)
    column.retyped(column.type, stand_in).core.check()


def _with_joined_entries(column: Column) -> Column:
    """A dictionary that grew by deltas is copied into one array once, not once for each batch."""
    entries = column.entries
    if entries is None or len(entries.chunks) < 2 or not has_one_dictionary(column):
        return column
    return column.retyped(column.type, take_as_stored(entries, None))


def _batches(fields: Sequence[Field], groups: Iterable[Sequence[Column]]) -> Iterator[Any]:
    for given in groups:
        columns = list(map(_with_joined_entries, given))
        stops = {stop for column in columns for stop in np.cumsum(column.chunks[:, ROWS]).tolist()}
        edges = sorted({0, *stops})
        for start, stop in pairwise(edges):
            kept: list[object] = []
            children = tuple(
                _describe(column.slice(start, stop), field, kept)
                for column, field in zip(columns, fields)
            )
            yield (stop - start, 0, 0, (0,), children, None), kept


def schema_of(names: Sequence[str], types: Sequence[Type]) -> Field:
    return Field("+s", flags=0, children=tuple(map(arrow_field, types, names)))


def export_stream(schema: Field, groups: Iterable[Sequence[Column]]) -> object:
    """A capsule over runs of rows, each of which is given as its columns."""
    return _core.export_stream(schema, _batches(schema.children, groups))
