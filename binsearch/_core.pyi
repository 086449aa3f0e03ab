import datetime
from collections.abc import Buffer, Callable, Iterable, Iterator, Sequence
from typing import Any, Final, Literal, Self, final, overload

import numpy as np
from numpy.typing import NDArray

_Array = NDArray[Any]
type _Rows = np.ndarray[Any, np.dtype[np.int64]]
type _One = float | str | bytes | datetime.date | datetime.timedelta | np.generic
type _Many = _Array | list[Any] | range
type _Direction = Literal["backward", "forward", "nearest"]
type _Inclusive = Literal["both", "neither", "left", "right"]
type _Keep = Literal["narrowest"] | None
_Target = tuple[Column, int, Any]

ISA: Final[str]
USABLE_ISAS: Final[tuple[str, ...]]
MAX_PARTS: Final[int]

# Layouts
UNSIGNED: Final[int]
SIGNED: Final[int]
TIME: Final[int]
FLOAT: Final[int]
BIT: Final[int]
FIXED: Final[int]
PADDED: Final[int]
UCS4: Final[int]
WIDE_SIGNED: Final[int]
OFFSETS: Final[int]
VIEWS: Final[int]

# Questions
POSITION: Final[int]
FIND: Final[int]
CONTAINS: Final[int]
RANGE: Final[int]
LOOKUP: Final[int]
ASOF: Final[int]
INTERVAL: Final[int]

# Families of keys
NUMBERS: Final[int]
STRINGS: Final[int]
DIGESTS: Final[int]
TIMES: Final[int]
DECIMALS: Final[int]
ADDRESSES: Final[int]
ADAPTED: Final[int]

# What a filter wants of a binlog's column
WANTS_ANY: Final[int]
WANTS_NULL: Final[int]
WANTS_NUMBER: Final[int]
WANTS_REAL: Final[int]
WANTS_TEXT: Final[int]
WANTS_MOMENT: Final[int]

# Aggregates
COUNT: Final[int]
SUM: Final[int]
LEAST: Final[int]
GREATEST: Final[int]
FIRST: Final[int]
LAST: Final[int]

# Proofs
PROVE: Final[int]
GUESS: Final[int]
TRUST: Final[int]

# How Parquet's values are converted
UNCONVERTED: Final[int]
RESIZED: Final[int]
FROM_BIG_ENDIAN: Final[int]
TO_MICROSECONDS: Final[int]
TO_NANOSECONDS: Final[int]
TO_HEAP: Final[int]
TO_CODES: Final[int]

# How binlog values are stored
AS_INTEGER: Final[int]
AS_FLOAT: Final[int]
AS_DECIMAL: Final[int]
AS_YEAR: Final[int]
AS_BITS: Final[int]
AS_ENUM: Final[int]
AS_SET: Final[int]
AS_DATE: Final[int]
AS_TIME: Final[int]
AS_DATETIME: Final[int]
AS_TIMESTAMP: Final[int]
AS_OLD_TIME: Final[int]
AS_OLD_DATETIME: Final[int]
AS_OLD_TIMESTAMP: Final[int]
AS_STRING: Final[int]
AS_PACKED_STRING: Final[int]
AS_JSON: Final[int]

# Traits of transactions
HAS_STATEMENT: Final[int]
HAS_DDL: Final[int]
ROLLED_BACK: Final[int]
PARTLY_ROLLED_BACK: Final[int]
XA_PREPARED: Final[int]
XA_DECIDED: Final[int]
IS_PACKED: Final[int]
HAS_ROWS: Final[int]
IS_VERIFIED: Final[int]
HAS_CHECKSUMS: Final[int]
LACKS_START: Final[int]

@final
class Mapping:
    descriptor: int
    path: bytes | None
    label: str
    identity: tuple[int, int, int, int, int]
    def __new__(cls, descriptor: int, path: bytes | None, label: str, /) -> Mapping: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def check(self) -> None: ...
    def watch_header(self, header: bytes, /) -> None: ...
    def close_descriptor(self) -> None: ...
    def expect_dense_use(self) -> None: ...
    def announce(self, start: int, size: int, /) -> None: ...

@final
class Column:
    def __new__(
        cls,
        layout: int,
        width: int,
        swap: bool,
        chunks: _Array,
        label: str,
        owner: object,
        dictionary: Column | None,
        shift: int,
        bits: int,
        /,
    ) -> Column: ...
    def gather(
        self, rows: _Array | None, as_texts: bool, threads: int, /
    ) -> tuple[tuple[_Array, Any], _Array]: ...
    def check(self) -> None: ...

type _Cache = dict[Any, Any]

@final
class Pages:
    def __new__(
        cls,
        bytes: _Array,
        origin: object,
        label: str,
        find_codec: Callable[[int], Callable[[Any, Any], int]],
        groups: _Array,
        metadata: _Array,
        places: _Array,
        type: tuple[int, int, int, int, int],
        /,
    ) -> Pages: ...
    def places(self, first: int = 0, stop: int = ..., /) -> tuple[bytes, bool]: ...
    def chunks(self) -> _Rows: ...
    def dictionary(self, group: int, /) -> tuple[bytes, bytes]: ...
    def read(
        self, runs: _Array, cache: _Cache, room: int, threads: int, /
    ) -> tuple[_Array, object, _Cache, int]: ...
    def take(
        self, rows: _Array, places: _Array, cache: _Cache, room: int, threads: int, /
    ) -> tuple[_Array, object, _Cache, int]: ...

@final
class Keys: ...

@final
class Index:
    first: int
    stop: int
    descending: int
    plan: bytes
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def answer(
        self, request: tuple[Any, ...], keys: Any, threads: int, subset: _Array = ..., /
    ) -> Any: ...
    def convert(self, keys: Any, /) -> Keys: ...
    def find_overlap(
        self, ends: _Target, starts: Any, may_touch: bool, threads: int, /
    ) -> int | None: ...

@final
class Origin:
    maker: Any
    def __new__(
        cls, positions: dict[str, int], files: tuple[Mapping, ...], maker: object, /
    ) -> Origin: ...

class TableBase:
    @property
    def _reader(self) -> Any: ...
    _index: Index | None
    _rows: tuple[Origin, list[Any], int, int] | None
    _threads: int
    _settled: bool
    @overload
    def searchsorted(self, k: _One, side: Literal["left", "right"] = "left") -> int: ...
    @overload
    def searchsorted(self, k: _Many, side: Literal["left", "right"] = "left") -> _Rows: ...
    @overload
    def searchsorted(self, k: object, side: Literal["left", "right"] = "left") -> Any: ...
    @overload
    def find(
        self, k: _One, keep: Literal["first", "last"] = "first", *, missing: int | None = None
    ) -> int | None: ...
    @overload
    def find(
        self, k: _Many, keep: Literal["first", "last"] = "first", *, missing: int | None = None
    ) -> _Rows: ...
    @overload
    def find(
        self, k: object, keep: Literal["first", "last"] = "first", *, missing: int | None = None
    ) -> Any: ...
    @overload
    def contains(self, k: _One) -> bool: ...
    @overload
    def contains(self, k: _Many) -> np.ndarray[Any, np.dtype[np.bool_]]: ...
    @overload
    def contains(self, k: object) -> Any: ...
    @overload
    def equal_range(self, k: _One) -> tuple[int, int]: ...
    @overload
    def equal_range(self, k: _Many) -> tuple[_Rows, _Rows]: ...
    @overload
    def equal_range(self, k: object) -> Any: ...
    @overload
    def count(self, k: _One) -> int: ...
    @overload
    def count(self, k: _Many) -> _Rows: ...
    @overload
    def count(self, k: object) -> Any: ...
    @overload
    def lookup(self, k: _Many, column: str | int, default: Any = ...) -> _Array: ...
    @overload
    def lookup(self, k: object, column: str | int, default: Any = ...) -> Any: ...
    @overload
    def asof(
        self,
        k: _One,
        direction: _Direction = "backward",
        tolerance: Any = None,
        allow_exact_matches: bool = True,
        *,
        missing: int | None = None,
    ) -> int | None: ...
    @overload
    def asof(
        self,
        k: _Many,
        direction: _Direction = "backward",
        tolerance: Any = None,
        allow_exact_matches: bool = True,
        *,
        missing: int | None = None,
    ) -> _Rows: ...
    @overload
    def asof(
        self,
        k: object,
        direction: _Direction = "backward",
        tolerance: Any = None,
        allow_exact_matches: bool = True,
        *,
        missing: int | None = None,
    ) -> Any: ...
    @overload
    def find_interval(
        self,
        k: _One,
        end: str | int,
        inclusive: _Inclusive = "both",
        *,
        keep: _Keep = None,
        missing: int | None = None,
    ) -> int | None: ...
    @overload
    def find_interval(
        self,
        k: _Many,
        end: str | int,
        inclusive: _Inclusive = "both",
        *,
        keep: _Keep = None,
        missing: int | None = None,
    ) -> _Rows: ...
    @overload
    def find_interval(
        self,
        k: object,
        end: str | int,
        inclusive: _Inclusive = "both",
        *,
        keep: _Keep = None,
        missing: int | None = None,
    ) -> Any: ...
    def between(self, lo: Any = None, hi: Any = None, inclusive: _Inclusive = "both") -> Self: ...
    def take(
        self, rows: Any, columns: Sequence[str | int] | str | None = None, fill_value: Any = ...
    ) -> Self: ...
    @overload
    def __getitem__(self, item: str, /) -> _Array: ...
    @overload
    def __getitem__(self, item: slice, /) -> Self: ...
    def __len__(self) -> int: ...
    def __contains__(self, k: object, /) -> bool: ...

@final
class Handle:
    def __new__(cls, mapping: Mapping, /) -> Handle: ...
    def close(self) -> bool: ...

@final
class Shape:
    def __new__(
        cls,
        name: str,
        quoted_name: str,
        conflict: str,
        names: tuple[str, ...],
        columns: tuple[Any, ...],
        label_count: int,
        operations: int,
        /,
    ) -> Shape: ...

@final
class Reader:
    position: int
    is_done: bool
    doubted: str | None
    def __new__(
        cls,
        contents: Buffer,
        host: object,
        items: bytes,
        skips: bytes,
        full_images: bool,
        part: Buffer = ...,
        position: int = ...,
        /,
    ) -> Reader: ...
    def scan(self, looks_inside: bool, /) -> tuple[_Array, _Array, int, int, int, int, int]: ...
    def headers(self) -> _Array: ...
    def look(self, size: int, /) -> list[tuple[Shape, int, int]]: ...
    def tally(self, wants_statements: bool, /) -> tuple[_Array, _Array, _Array]: ...
    def tables(
        self,
        size: int,
        sources: bytes,
        tables: tuple[tuple[tuple[str, int], ...], ...],
        routes: tuple[tuple[Shape, int], ...],
        /,
    ) -> list[list[tuple[_Array, _Array, _Array]] | None]: ...
    def changes_as_text(
        self, size: int, spell_edits: Any, files: tuple[str, ...], sources: bytes, as_lines: bool, /
    ) -> list[tuple[_Array, _Array]]: ...
    def events_as_text(
        self,
        size: int,
        spell_edits: Any,
        files: tuple[str | int, ...],
        types: tuple[str, ...],
        first: int,
        as_lines: bool,
        spell_short: Any,
        spell_long: Any,
        /,
    ) -> list[tuple[_Array, _Array]]: ...
    def sql(self, size: int, undo: bool, on_conflict: int, /) -> tuple[_Array, _Array]: ...
    def changes(self, makers: tuple[Any, ...], size: int, /) -> list[Any]: ...
    def event(self, makers: tuple[Any, ...], /) -> tuple[Any, ...] | None: ...

def spell_gtids(transactions: bytes, sources: bytes, /) -> tuple[_Array, _Array]: ...
def unframe(packets: Buffer, /) -> tuple[bytes, int, int, int]: ...
def searchsorted(
    a: Any,
    v: Any,
    side: Literal["left", "right"] = "left",
    sorter: Any = None,
    *,
    threads: int | None = None,
) -> Any: ...
def build_index(
    targets: tuple[_Target, ...],
    files: tuple[Mapping, ...],
    proof: int,
    descending: bool,
    most_fences: int,
    like_numpy: bool,
    threads: int,
    progress: Callable[[int, int], None] | None,
    nulls_last: bool | None = None,
    /,
) -> Index | int: ...
def load_index(
    targets: tuple[_Target, ...],
    files: tuple[Mapping, ...],
    plan: bytes,
    nodes: memoryview,
    copy: bool,
    /,
) -> Index | None: ...
def fences_worth_building(key_count: int, /) -> int: ...
def read(buffer: _Array, start: int, size: int, label: str, /) -> bytes: ...
def walk_arrow_file(source: object, label: str, descriptor: int = -1, /) -> tuple[_Array, ...]: ...
def walk_arrow_stream(
    source: object, label: str, descriptor: int = -1, /
) -> tuple[_Array, ...]: ...
def walk_feather(source: object, label: str, /) -> tuple[_Array, ...]: ...
def walk_parquet(
    buffer: _Array, label: str, descriptor: int = -1, stops: _Array = ..., /
) -> tuple[_Array, ...]: ...
def stamps(paths: bytes, /) -> _Rows: ...
def read_files(paths: bytes, room: _Array, /) -> _Rows: ...
def sift(values: Column, keys: Column, /) -> _Rows | None: ...
def reach_tree(ends: Column, holds_some: _Array, threads: int, /) -> _Rows | None: ...
def walk_overlaps(
    tree: _Rows,
    rows: int,
    firsts: _Rows,
    stops: _Rows,
    thresholds: _Rows,
    offsets: _Rows | None,
    widths: _Rows | None,
    budget: int,
    threads: int,
    label: str,
    /,
) -> Any: ...
def sum_up(
    column: Column, aggregate: int, skips_nan: bool, starts: _Rows, stops: _Rows, threads: int, /
) -> _Array: ...
def check_ranges(
    ends: _Target, lows: Any, highs: Any, may_tie: bool, may_touch: bool = ..., /
) -> tuple[_Array, Any]: ...
def records(type: type[Any], rows: Iterable[Any], /) -> list[Any]: ...
def json_rows(rows: tuple[Any, ...], template: tuple[bytes | int, ...], /) -> bytes: ...
def csv_lines(columns: tuple[Column, ...], escapes_formulas: bool, /) -> str: ...
def parse_addresses(texts: Column, /) -> tuple[bytes, int]: ...
def parse_networks(texts: Column, /) -> tuple[_Array, int]: ...
def place_rows(key: tuple[Column, ...], start: int, stop: int, rows: _Array, /) -> _Rows: ...
def distinct_runs(key: tuple[Column, ...], runs: _Array, keeps_last: bool, /) -> _Rows: ...
def copy_runs(column: Column, runs: _Array, /) -> tuple[_Array, _Array | None, _Array | None]: ...
def pack_strings(items: tuple[Any, ...], /) -> tuple[_Array, _Array, _Array, bool] | None: ...
def thread_count() -> int: ...
def limit_cores(cores: int, /) -> None: ...
def sort_order(columns: tuple[Column, ...], threads: int, /) -> _Rows: ...
def unpack_strings(offsets: _Array, heap: _Array, as_text: bool, /) -> _Array: ...
def import_schema(capsule: object, /) -> tuple[Any, ...]: ...
def import_array(capsule: object, /) -> tuple[Any, ...]: ...
def read_stream(capsule: object, schema: bool, /) -> object: ...
def export_schema(schema: tuple[Any, ...], /) -> object: ...
def export_stream(schema: tuple[Any, ...], batches: Iterator[Any], /) -> object: ...
def classic_function(
    name: str,
    doc: str,
    parameters: Sequence[str],
    operation: int,
    width: int,
    big_endian: bool,
    in_records: bool,
    has_bits: bool,
    /,
) -> Callable[..., tuple[int, ...]]: ...
