"""How many rows each transaction changed, and the sums of that by table and minute."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _core
from ..._columns import gather
from ..._columns.column import Column, column_of_array, column_of_strings, make_column
from ..._columns.types import Array, Field, Kind, heap_type, type_of_field
from ..._formats.reader import ColumnsReader
from ..._runtime.extras import require
from ..._runtime.parallel import in_order
from ..._runtime.progress import Progress
from ..._search.key import Part
from ..._table.table import Table
from ..decode.events import as_text
from ..reader.engine import Engine, Group, Tables
from ..reader.index import Selection, as_index, narrowed, within
from ..schema.shapes import Version
from .columns import labelled

COUNTS = ("inserts", "updates", "deletes")
MINUTE = 60 * 10**6
LABEL = "the log's activity"
TEXT, TIME = heap_type(Kind.TEXT), type_of_field(Field("tsu:UTC"))
PLOTTED_TABLES, MOST_BARS = 8, 240


class Tally(NamedTuple):
    """A row for each run of one table's changes in one transaction, in the order of the log."""

    numbers: Array
    tables: Array  # as places in `names`
    counts: Array  # a column for each of COUNTS
    names: list[str]
    statements: dict[int, str]  # by transaction


def _statements(engine: Engine, group: Group, marks: Array, text: Array) -> dict[int, str]:
    """Only Python knows the character set of a query."""
    items, ends = marks.view(np.int64).reshape(-1, 2).T
    texts = _core.unpack_strings(np.append(0, ends), text, False).tolist()
    found = dict(zip(group.numbers[items].tolist(), map(as_text, texts)))
    for item, raw in zip(items.tolist(), texts) if text.max(initial=0) > 127 else ():
        holder = int(group.holders[item])
        if not raw.isascii() and engine.index.transactions["traits"][holder] & _core.HAS_DDL:
            own = (each.text for _, each in engine.statements(holder) if each.raw == raw)
            found[int(group.numbers[item])] = next(own, as_text(raw))
    return found


def _without_rows(engine: Engine, selection: Selection) -> Iterable[Group]:
    index = engine.index
    numbers = np.array(within(index.having(_core.HAS_DDL | _core.HAS_STATEMENT), selection), int)
    numbers = numbers[index.transactions["traits"][numbers] & _core.HAS_ROWS == 0]
    files = index.file_numbers(numbers)
    for at in np.unique(files):
        own = numbers[files == at]
        yield Group(index.files[at], own, own, b"")


def tally(engine: Engine, selection: Selection, names: Tables, has_statements: bool) -> Tally:
    tables: dict[int, str] = {}

    def choose(version: Version) -> _core.Shape:
        tables[id(version.shape)] = version.table.name
        return version.shape

    def count(group: Group) -> tuple[Array, dict[int, str]]:
        items = engine.index.items(group.numbers, group.holders)
        with group.file.reading(items, resolve, group.skips) as reader:
            found, *statements = reader.tally(has_statements)
        rows = found.view(np.int64).reshape(-1, 5)
        rows[:, 0] = group.numbers[rows[:, 0]]
        return rows, _statements(engine, group, *statements)

    resolve = engine.resolver(names, choose)
    groups = [
        *engine.groups(selection),
        *(_without_rows(engine, selection) if has_statements else ()),
    ]
    parts = [np.empty((0, 5), np.int64)]
    statements: dict[int, str] = {}
    with Progress("Counting changes", "parts") as progress:
        for rows, own in in_order(count, groups, 0):
            parts.append(rows)
            statements |= own
            progress(len(parts) - 1, len(groups))
    rows, known, shapes = np.concatenate(parts), sorted(set(tables.values())), sorted(tables)
    places = {name: at for at, name in enumerate(known)}
    codes = np.array([places[tables[shape]] for shape in shapes], np.int64)
    return Tally(
        rows[:, 0], codes[np.searchsorted(shapes, rows[:, 1])], rows[:, 2:], known, statements
    )


def _texts(texts: Sequence[str], codes: Array) -> Column:
    """A negative code gives a null."""
    column = column_of_strings([*texts, ""], LABEL)
    assert column
    return gather.take(column, codes)


def _sums(places: Array, counts: Array, size: int) -> dict[str, Column]:
    sums = (np.bincount(places, own, size).astype(np.int64) for own in counts.T)
    return {name: column_of_array(own, LABEL) for name, own in zip(COUNTS, sums)}


def _table(columns: Mapping[str, Column], key: Sequence[str]) -> Table:
    reader = ColumnsReader(LABEL, "binlog", columns, list(columns.values()))
    return Table(reader, [Part(reader.position(name)) for name in key])


def _table_lists(found: Tally, places: Array, size: int) -> Column:
    """Transactions share few sets of tables, so each set is spelled once."""
    words = len(found.names) // 64 + 1
    codes, spelled = np.zeros(size, np.int64), [""]
    for word in range(words):
        is_own, bits = found.tables // 64 == word, np.zeros(size, np.uint64)
        np.bitwise_or.at(bits, places[is_own], 1 << (found.tables[is_own] % 64).astype(np.uint64))
        distinct, own = np.unique(bits, return_inverse=True)
        pairs, codes = np.unique(codes * len(distinct) + own, return_inverse=True)
        names, earlier, spelled = found.names[64 * word :][:64], spelled, []
        for before, at in zip(*np.divmod(pairs, max(len(distinct), 1))):
            listed = (name for bit, name in enumerate(names) if int(distinct[at]) >> bit & 1)
            spelled.append(",".join(filter(None, [earlier[before], *listed])))
    return _texts(spelled, codes)


def transactions(engine: Engine, selection: Selection, names: Tables) -> Table:
    """With tables or a filter of rows, only those that have such rows."""
    index, found = engine.index, tally(engine, selection, names, True)
    if names is not None or engine.filters.picks_rows:
        selection = narrowed(selection, np.isin(selection, found.numbers))
    own = index.transactions[as_index(selection)]
    numbers = np.arange(len(index))[as_index(selection)]
    places, spoken = numbers.searchsorted(found.numbers), np.full(len(index), -1)
    spoken[list(found.statements)] = np.arange(len(found.statements))
    files = make_column(type_of_field(Field("i")), index.file_numbers(numbers).astype("i4"), LABEL)
    ends, heap = _core.spell_gtids(own.tobytes(), index.source_names)
    columns = {
        "time": make_column(TIME, own["time"].copy(), LABEL),
        "gtid": make_column(TEXT, ends.view(np.int64), LABEL, own["source"] > 0, heap),
        "file": labelled(files, column_of_strings([f.name for f in index.files], LABEL), True),
        "position": column_of_array(own["start"].copy(), LABEL),
        "bytes": column_of_array(own["stop"] - own["start"], LABEL),
        "thread_id": column_of_array(own["thread"].copy(), LABEL, own["thread"] > 0),
        "tables": _table_lists(found, places, len(own)),
        **_sums(places, found.counts, len(own)),
        "statement": _texts(list(found.statements.values()), spoken[numbers]),
    }
    return _table(columns, ("file", "position"))


def stats(engine: Engine, found: Tally, by: Sequence[str]) -> Table:
    """`by` holds "minute", "table" or both."""
    minutes = engine.index.transactions["time"][found.numbers] // MINUTE * ("minute" in by)
    width = max(len(found.names), 1)
    keys, places = np.unique(minutes * width + found.tables * ("table" in by), return_inverse=True)
    columns = {
        "minute": make_column(TIME, keys // width * MINUTE, LABEL),
        "table": _texts(found.names, keys % width),
    }
    key = [name for name in columns if name in by]
    return _table(
        {name: columns[name] for name in key} | _sums(places, found.counts, len(keys)), key
    )


def plot(engine: Engine, found: Tally, axes: Any) -> Any:
    """A bar for each minute, or for several of them in a long log, stacked by table."""
    dates = require("matplotlib.dates", "plot")
    minutes, rows = engine.index.transactions["time"][found.numbers] // MINUTE, found.counts.sum(1)
    first, last = (minutes.min(), minutes.max()) if len(minutes) else (0, 0)
    step = int(last - first) // MOST_BARS + 1
    bars = (minutes - first) // step
    edges = (first + step * np.arange((last - first) // step + 2)).astype("M8[m]")
    busiest = np.argsort(-np.bincount(found.tables, rows))[:PLOTTED_TABLES]
    layers = {f" {found.names[at]}".replace("$", r"\$"): found.tables == at for at in busiest}
    layers |= {" others": ~np.isin(found.tables, busiest)}
    below = np.zeros(len(edges) - 1)
    for name, is_own in layers.items():
        if is_own.any():
            heights = below + np.bincount(bars[is_own], rows[is_own], len(below))
            axes.stairs(heights, dates.date2num(edges), baseline=below, fill=True, label=name)
            below = heights
    axes.xaxis_date()
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.set(
        xlabel="UTC", ylabel=f"rows changed in {f'{step:,} minutes' if step > 1 else 'a minute'}"
    )
    if len(rows):
        axes.legend()
    return axes
