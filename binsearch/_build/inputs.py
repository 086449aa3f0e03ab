"""The inputs of a write that need no parsing: files with a header, and rows in memory."""

from collections.abc import Sequence, Set
from itertools import pairwise
from typing import Any, NamedTuple

from .._columns.column import Column
from .._columns.types import KEY_METADATA, Array
from .._dataset.sources import read_source
from .._dataset.views import Names, View
from .._formats.reader import Reader, Schema
from .._formats.runs import Runs
from .._runtime.messages import option
from .._search.key import Bits, KeySpec, Part, resolve_key
from .._search.shards import Shards
from .._storage.listing import is_shards
from .._table.table import Table
from ..errors import ColumnError
from .options import Wanted


class Selected(View):
    """Some columns of a reader. A proof that was remembered for that reader does not serve it."""

    def __init__(self, inner: Reader, places: Sequence[int]) -> None:
        super().__init__(inner)
        self._places, self.provenance, self.records, self.metadata = places, None, None, {}
        self.schema = Schema([inner.names[at] for at in places], [inner.types[at] for at in places])

    def pieces(self, position: int | None) -> Array:
        return self.inner.pieces(None if position is None else self._places[position])

    def read(self, position: int, runs: Runs, threads: int = 1, keep: bool = False) -> Column:
        return self.inner.read(self._places[position], runs, threads, keep)

    def _select(self, position: int, rows: Array, threads: int) -> tuple[Column, Array]:
        return self.inner.select(self._places[position], rows, threads)


class Inputs(NamedTuple):
    whole: Reader
    members: Sequence[Reader]  # with the columns of the whole, in the order given
    key: KeySpec | None  # the caller's, or else one that the inputs bring
    shards: Shards | None

    def check_key(self, names: Sequence[str], parts: Sequence[Part]) -> None:
        if self.shards:
            self.shards.check_key([names[part.position] for part in parts])


def _own_key(sources: Sequence[Any], readers: Sequence[Reader]) -> list[str | Bits] | None:
    """The key of the first input that is a Table, or that records one."""
    for source, reader in zip(sources, readers):
        if isinstance(source, Table) or KEY_METADATA in reader.metadata:
            is_table = isinstance(source, Table)
            parts = source._searcher.parts if is_table else resolve_key(reader, None)
            named = [(reader.names[at], shift, width) for at, shift, width in parts]
            return [Bits(*part) if part[2] else part[0] for part in named]
    return None


def _check_replacements(readers: Sequence[Reader], used: Set[str]) -> None:
    """A mistyped name would put nulls in place of a replaced row's values."""
    named = sorted(
        ((used & {*each.names}, each.label) for each in readers), key=lambda n: len(n[0])
    )
    for (few, one), (more, other) in pairwise(named):
        if few - more:
            raise ColumnError(
                f"{one} has the columns {sorted(few - more)} where {other} has "
                f"{sorted(more - few)}; with {option('keep')}, give them the same names, or give "
                "one input all of them"
            )


def open_inputs(data: Any, wanted: Wanted, names: Names | None) -> Inputs:
    shards = Shards(data, {"names": names}) if is_shards(data) else None
    whole = shards.whole if shards else read_source(data, names=names)
    members, key = shards.members if shards else [whole], wanted.key
    if key is None and len(set(whole.names)) == len(whole.names):
        key = _own_key(shards.sources, shards.given) if shards else _own_key([data], [whole])
    places = wanted._replace(key=key).places(whole.names, whole.label)
    if wanted.columns is not None:
        whole = Selected(whole, places)
    if shards and wanted.keep != "all":
        _check_replacements(shards.given, {*whole.names})
    members = [Selected(member, places) for member in members] if members[1:] else [whole]
    return Inputs(whole, members, key, shards)
