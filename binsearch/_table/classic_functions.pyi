"""The types of the functions that classic.py makes when binsearch is imported."""

from typing import Protocol

from .._core import Handle
from .classic import get_address as get_address
from .classic import mmap_binfile as mmap_binfile
from .classic import munmap_binfile as munmap_binfile

# fmt: off
class _FindInRecords(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, blklen: int, blkpos: int, first: int, last: int,
        search: int
    ) -> tuple[int, int, int]: ...

find_first_be_uint8: _FindInRecords
find_first_be_uint16: _FindInRecords
find_first_be_uint32: _FindInRecords
find_first_be_uint64: _FindInRecords
find_first_le_uint8: _FindInRecords
find_first_le_uint16: _FindInRecords
find_first_le_uint32: _FindInRecords
find_first_le_uint64: _FindInRecords
find_last_be_uint8: _FindInRecords
find_last_be_uint16: _FindInRecords
find_last_be_uint32: _FindInRecords
find_last_be_uint64: _FindInRecords
find_last_le_uint8: _FindInRecords
find_last_le_uint16: _FindInRecords
find_last_le_uint32: _FindInRecords
find_last_le_uint64: _FindInRecords

class _FindInRecordsBits(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, blklen: int, blkpos: int, bitstart: int, bitend: int,
        first: int, last: int, search: int
    ) -> tuple[int, int, int]: ...

find_first_sub_be_uint8: _FindInRecordsBits
find_first_sub_be_uint16: _FindInRecordsBits
find_first_sub_be_uint32: _FindInRecordsBits
find_first_sub_be_uint64: _FindInRecordsBits
find_first_sub_le_uint8: _FindInRecordsBits
find_first_sub_le_uint16: _FindInRecordsBits
find_first_sub_le_uint32: _FindInRecordsBits
find_first_sub_le_uint64: _FindInRecordsBits
find_last_sub_be_uint8: _FindInRecordsBits
find_last_sub_be_uint16: _FindInRecordsBits
find_last_sub_be_uint32: _FindInRecordsBits
find_last_sub_be_uint64: _FindInRecordsBits
find_last_sub_le_uint8: _FindInRecordsBits
find_last_sub_le_uint16: _FindInRecordsBits
find_last_sub_le_uint32: _FindInRecordsBits
find_last_sub_le_uint64: _FindInRecordsBits

class _FindInColumn(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, first: int, last: int, search: int
    ) -> tuple[int, int, int]: ...

col_find_first_uint8: _FindInColumn
col_find_first_uint16: _FindInColumn
col_find_first_uint32: _FindInColumn
col_find_first_uint64: _FindInColumn
col_find_last_uint8: _FindInColumn
col_find_last_uint16: _FindInColumn
col_find_last_uint32: _FindInColumn
col_find_last_uint64: _FindInColumn

class _FindInColumnBits(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, bitstart: int, bitend: int, first: int, last: int,
        search: int
    ) -> tuple[int, int, int]: ...

col_find_first_sub_uint8: _FindInColumnBits
col_find_first_sub_uint16: _FindInColumnBits
col_find_first_sub_uint32: _FindInColumnBits
col_find_first_sub_uint64: _FindInColumnBits
col_find_last_sub_uint8: _FindInColumnBits
col_find_last_sub_uint16: _FindInColumnBits
col_find_last_sub_uint32: _FindInColumnBits
col_find_last_sub_uint64: _FindInColumnBits

class _NextInRecords(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, blklen: int, blkpos: int, pos: int, last: int,
        search: int
    ) -> tuple[bool, int]: ...

has_next_be_uint8: _NextInRecords
has_next_be_uint16: _NextInRecords
has_next_be_uint32: _NextInRecords
has_next_be_uint64: _NextInRecords
has_next_le_uint8: _NextInRecords
has_next_le_uint16: _NextInRecords
has_next_le_uint32: _NextInRecords
has_next_le_uint64: _NextInRecords

class _NextInRecordsBits(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, blklen: int, blkpos: int, bitstart: int, bitend: int,
        pos: int, last: int, search: int
    ) -> tuple[bool, int]: ...

has_next_sub_be_uint8: _NextInRecordsBits
has_next_sub_be_uint16: _NextInRecordsBits
has_next_sub_be_uint32: _NextInRecordsBits
has_next_sub_be_uint64: _NextInRecordsBits
has_next_sub_le_uint8: _NextInRecordsBits
has_next_sub_le_uint16: _NextInRecordsBits
has_next_sub_le_uint32: _NextInRecordsBits
has_next_sub_le_uint64: _NextInRecordsBits

class _NextInColumn(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, pos: int, last: int, search: int
    ) -> tuple[bool, int]: ...

col_has_next_uint8: _NextInColumn
col_has_next_uint16: _NextInColumn
col_has_next_uint32: _NextInColumn
col_has_next_uint64: _NextInColumn

class _NextInColumnBits(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, bitstart: int, bitend: int, pos: int, last: int,
        search: int
    ) -> tuple[bool, int]: ...

col_has_next_sub_uint8: _NextInColumnBits
col_has_next_sub_uint16: _NextInColumnBits
col_has_next_sub_uint32: _NextInColumnBits
col_has_next_sub_uint64: _NextInColumnBits

class _PreviousInRecords(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, blklen: int, blkpos: int, first: int, pos: int,
        search: int
    ) -> tuple[bool, int]: ...

has_prev_be_uint8: _PreviousInRecords
has_prev_be_uint16: _PreviousInRecords
has_prev_be_uint32: _PreviousInRecords
has_prev_be_uint64: _PreviousInRecords
has_prev_le_uint8: _PreviousInRecords
has_prev_le_uint16: _PreviousInRecords
has_prev_le_uint32: _PreviousInRecords
has_prev_le_uint64: _PreviousInRecords

class _PreviousInRecordsBits(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, blklen: int, blkpos: int, bitstart: int, bitend: int,
        first: int, pos: int, search: int
    ) -> tuple[bool, int]: ...

has_prev_sub_be_uint8: _PreviousInRecordsBits
has_prev_sub_be_uint16: _PreviousInRecordsBits
has_prev_sub_be_uint32: _PreviousInRecordsBits
has_prev_sub_be_uint64: _PreviousInRecordsBits
has_prev_sub_le_uint8: _PreviousInRecordsBits
has_prev_sub_le_uint16: _PreviousInRecordsBits
has_prev_sub_le_uint32: _PreviousInRecordsBits
has_prev_sub_le_uint64: _PreviousInRecordsBits

class _PreviousInColumn(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, first: int, pos: int, search: int
    ) -> tuple[bool, int]: ...

col_has_prev_uint8: _PreviousInColumn
col_has_prev_uint16: _PreviousInColumn
col_has_prev_uint32: _PreviousInColumn
col_has_prev_uint64: _PreviousInColumn

class _PreviousInColumnBits(Protocol):
    def __call__(
        self, mfsrc: Handle, offset: int, bitstart: int, bitend: int, first: int, pos: int,
        search: int
    ) -> tuple[bool, int]: ...

col_has_prev_sub_uint8: _PreviousInColumnBits
col_has_prev_sub_uint16: _PreviousInColumnBits
col_has_prev_sub_uint32: _PreviousInColumnBits
col_has_prev_sub_uint64: _PreviousInColumnBits
