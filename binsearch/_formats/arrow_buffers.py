"""Where an Arrow IPC file's buffers lie. Every size is checked, for all batches at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._columns.arrow_import import widened, widened_type
from .._columns.column import (
    DATA,
    ENTRIES,
    FIRST_ENTRY,
    HEAP,
    HEAP_SIZE,
    ROWS,
    STRIDE,
    VALIDITY,
    Column,
    address_of,
    new_chunks,
)
from .._columns.types import NESTED, Array, type_of_field
from .._storage.blob import Blob
from .arrow_schema import Node, read_fields, read_metadata
from .reader import Schema
from .runs import rows_in

BATCH = np.dtype(
    [
        (name, np.int64)
        for name in [
            "is_dictionary",
            "id",
            "is_delta",
            "compressed",
            "version",
            "rows",
            "start",
            "body",
            "stop",
            "node",
            "nodes",
            "buffer",
            "buffers",
            "variadic",
            "variadics",
        ]
    ]
)
VERSION_4 = 3
MOST_ROWS = 2**56
# Buffers of each layout, its validity bitmap among them.
NESTED_BUFFERS = {"n": 0, "+r": 0, "+s": 1, "+w": 1, "+us": 1, "+vl": 3, "+vL": 3}


class Place(NamedTuple):
    """How many nodes, buffers and view columns come before a field in each batch."""

    node: int = 0
    buffer: int = 0
    view: int = 0


class Layout:
    """Where the buffers of an IPC file lie."""

    def __init__(self, blob: Blob, format: str) -> None:
        walk = _core.walk_arrow_file if format == "Arrow" else _core.walk_arrow_stream
        schema, fields, pairs, messages, nodes, buffers, variadics = walk(
            blob.for_core(), blob.label, blob.descriptor
        )
        self.blob = blob
        self.owner: Any = blob  # of the buffers
        self.big_endian = bool(schema[0])
        self.metadata = read_metadata(blob, pairs, *schema[1:].tolist())
        self.fields = read_fields(blob, fields, pairs)
        self.messages = messages.view(BATCH)
        self.is_batch = self.messages["is_dictionary"] == 0
        self.batches = self.messages if self.is_batch.all() else self.messages[self.is_batch]
        self.nodes = nodes.reshape(-1, 2)
        self.buffers = buffers.reshape(-1, 2)
        self._variadics_before = np.concatenate([[0], np.cumsum(variadics)])
        self._old_unions = bool(len(self.messages)) and self.messages["version"][0] == VERSION_4
        rows = self.messages["rows"]
        self._require(
            (rows >= 0).all() and rows.sum(dtype=float) < MOST_ROWS, "a batch's row count is absurd"
        )
        self.places = self._places(self.batches, self.fields)

    def _require(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise self.blob.damaged(otherwise)

    def _after(self, place: Place, node: Node) -> Place:
        """The place of a field's first child."""
        type = type_of_field(node.field)
        head = node.field.format.partition(":")[0]
        buffers = 3 if type.layout == _core.OFFSETS else NESTED_BUFFERS.get(head, 2)
        buffers += self._old_unions and head.startswith("+u")
        return Place(
            place.node + 1, place.buffer + buffers, place.view + (type.layout == _core.VIEWS)
        )

    def _past(self, place: Place, node: Node) -> Place:
        place = self._after(place, node)
        for child in node.children:
            place = self._past(place, child)
        return place

    def _first_buffer(self, batches: Array, place: Place) -> Array:
        first: Array = batches["buffer"] + place.buffer
        if place.view:
            before = self._variadics_before
            first += before[batches["variadic"] + place.view] - before[batches["variadic"]]
        return first

    def _places(self, batches: Array, nodes: Sequence[Node]) -> list[Place]:
        places = [Place()]
        for node in nodes:
            places.append(self._past(places[-1], node))
        end = places.pop()
        fits = ((batches["nodes"] == end.node) & (batches["variadics"] == end.view)).all()
        fits = (
            fits
            and (self._first_buffer(batches, end) == batches["buffer"] + batches["buffers"]).all()
        )
        self._require(fits, "a batch's buffers do not match the schema")
        return places

    def _spans(self, batches: Array, numbers: Array, name: str) -> Array:
        """The address and size of those buffers, each of which lies in its batch."""
        spans: Array = self.buffers[numbers]
        spans[:, 0] += self.blob.address
        return spans

    def _buffer(self, batches: Array, numbers: Array, needed: Array | int, name: str) -> Array:
        spans = self._spans(batches, numbers, name)
        self._require(
            (spans[:, 1] >= needed).all(), f"a buffer of {name!r} is too short for its rows"
        )
        return spans.T

    def schema(self) -> Schema:
        fields = [node.field for node in self.fields]
        types = [widened_type(type_of_field(field, self.big_endian)) for field in fields]
        return Schema([field.name for field in fields], types)

    def extent(self, position: int, batch: int) -> tuple[int, int]:
        """The start and the size of all a column's buffers in one batch."""
        place, own = self.places[position], self.batches[batch : batch + 1]
        ends = place, self._past(place, self.fields[position])
        spans = self.buffers[slice(*(self._first_buffer(own, end)[0] for end in ends))]
        spans = spans[spans[:, 1] > 0]
        start = int(spans[:, 0].min(initial=self.blob.size))
        return start, int(spans.sum(axis=1).max(initial=start)) - start

    def column(self, position: int, chosen: slice = slice(None)) -> Column:
        batches = self.batches[chosen]
        column = self._column(batches, self.fields[position], self.places[position])
        self._require(
            np.array_equal(column.chunks[:, ROWS], batches["rows"]),
            "a column and its batch differ in rows",
        )
        return widened(column)

    def _column(self, batches: Array, node: Node, place: Place) -> Column:
        type = type_of_field(node.field, self.big_endian)
        name, head = node.field.name, node.field.format.partition(":")[0]
        rows, nulls = self.nodes[batches["node"] + place.node].T
        most = MOST_ROWS // max(type.width, 1)
        self._require(
            ((nulls >= 0) & (nulls <= rows) & (rows < most)).all(),
            f"the row count of {name!r} is absurd",
        )
        chunks = new_chunks(len(batches))
        chunks[:, ROWS] = rows
        chunks[:, STRIDE] = 0 if type.layout == _core.BIT else type.width
        owner: object = self.owner
        buffer = self._first_buffer(batches, place)
        if head not in ("n", "+r", "+us", "+ud") and nulls.any():
            has_nulls = nulls > 0
            chunks[:, VALIDITY] = (
                self._buffer(batches, buffer, (rows + 7) // 8 * has_nulls, name)[0] * has_nulls
            )
        buffer += not head.startswith("+u") or self._old_unions
        if type.width or type.layout != NESTED:
            has_offsets = type.layout == _core.OFFSETS or head in ("+l", "+L", "+m")
            needed = (
                (rows + 7) // 8
                if type.layout == _core.BIT
                else (rows + has_offsets * (rows > 0)) * type.width
            )
            chunks[:, DATA] = self._buffer(batches, buffer, needed, name)[0]
        if type.layout == _core.OFFSETS or head in ("+vl", "+vL", "+ud"):
            each = 0 if type.layout == _core.OFFSETS else max(type.width, 4)
            chunks[:, HEAP], chunks[:, HEAP_SIZE] = self._buffer(
                batches, buffer + 1, rows * each, name
            )
        elif type.layout == _core.VIEWS:
            counts = self._first_buffer(batches, self._after(place, node)) - buffer - 1
            numbers = rows_in(buffer + 1, buffer + 1 + counts)
            pairs = self._spans(np.repeat(batches, counts), numbers, name)
            chunks[:, HEAP] = address_of(pairs) + 16 * (np.cumsum(counts) - counts)
            chunks[:, HEAP_SIZE] = counts
            owner = (owner, pairs)
        children, inner = [], self._after(place, node)
        for child in node.children:
            children.append(self._column(batches, child, inner))
            inner = self._past(inner, child)
        entries = node.entries and self._entries(batches, node.entries, node.dictionary_id, chunks)
        return Column(type, chunks, owner, self.blob.label, entries, children)

    def _dictionary(self, own: Array, node: Node) -> Column:
        return self._column(own, node, self._places(own, [node])[0])

    def _entries(
        self, batches: Array, node: Node, dictionary_id: int | None, chunks: Array
    ) -> Column:
        """A dictionary's batches as one column. Fills in which of its rows each chunk uses."""
        own = self.messages[~self.is_batch & (self.messages["id"] == dictionary_id)]
        entries = self._dictionary(own, node)
        stops = np.concatenate([[0], np.cumsum(entries.chunks[:, ROWS])])
        firsts = np.concatenate([[0], np.maximum.accumulate(stops[:-1] * (own["is_delta"] == 0))])
        is_replaced = bool(firsts.any())  # as only a stream can be; otherwise all of it holds
        known = own["start"].searchsorted(batches["start"]) if is_replaced else len(own)
        chunks[:, FIRST_ENTRY] = firsts[known]
        chunks[:, ENTRIES] = stops[known] - firsts[known]
        return entries
