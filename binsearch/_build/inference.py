"""Chooses the reading of each column of text, or says why it cannot."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import ArgumentError, ColumnError, FormatError
from . import values
from .options import TextOptions
from .values import DAY_FIRST, MONTH_FIRST, NOTHING, SHORT_YEAR, TEXT, Reading

GROUPED = {
    ".": r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?",
    ",": r"-?[1-9]\d{0,2}(\.\d{3})+(,\d*)?",
}
HINTS = dict.fromkeys(["date", "timestamp"], "pass date_format= for a form other than ISO")
HINTS["hex"] = "digests must all have the same, even length"


class InDoubt(FormatError):
    """The values that were looked at can be read in two ways."""


def _name_of(type: Any) -> str:
    return str(getattr(type, "__name__", type))


def _number_text(text: str, decimal: str | None) -> str:
    """SQL for the number as DuckDB spells it: a point, and no marks between thousands."""
    if decimal is None:
        return text
    other = "," if decimal == "." else "."
    ungrouped = f"replace({text}, '{other}', '')"
    return (
        f"replace(CASE WHEN regexp_full_match({text}, '{GROUPED[decimal]}') THEN {ungrouped} "
        f"WHEN NOT contains({text}, '{other}') THEN {text} END, '{decimal}', '.')"
    )


class Columns:
    """The columns c0, c1, ... of some SQL, which hold text or else JSON."""

    def __init__(
        self,
        connection: Any,
        label: str,
        names: Sequence[str],
        types: Mapping[str, str],
        options: TextOptions,
        *,
        is_json: bool = False,
        unsigned: bool = False,
    ) -> None:
        for name in types:
            if name not in names:
                raise ColumnError(f"{label} has no column {name!r}; its columns are {list(names)}")
        if options.decimal not in (None, ".", ","):
            raise ArgumentError(f"decimal must be '.' or ',', not {options.decimal!r}")
        self.connection, self.label, self.names, self.types = connection, label, names, types
        self.options, self.is_json, self.unsigned = options, is_json, unsigned
        self.decimal = options.decimal
        self.readings: list[Reading] = []

    def _raw(self, at: int) -> str:
        return f"(c{at} ->> '$')" if self.is_json else f"c{at}"

    def _cleaned(self, at: int, reading: Reading, decimal: str | None) -> str:
        if reading is TEXT:
            return self._raw(at)
        is_literal = reading.is_number or reading is values.BOOLEAN
        if self.is_json and is_literal and self.names[at] not in self.types:
            return f"c{at}::VARCHAR"  # its quotes keep a string from passing as a number
        return _number_text(f"trim({self._raw(at)})", decimal if reading.is_number else None)

    def _misfits(self, rows: str, trials: Sequence[tuple[int, Reading, str | None]]) -> list[Any]:
        """For each trial of a column, a reading and a decimal mark: a value that fails it."""
        found = [
            f"first({self._raw(at)}) FILTER (NOT {values.is_blank(self._raw(at))} AND "
            f"NOT {reading.fits(self._cleaned(at, reading, decimal))})"
            for at, reading, decimal in trials
        ]
        return list(self.connection.sql(f"SELECT {', '.join(found)} FROM {rows}").fetchall()[0])

    def _candidates(self, at: int, example: str | None) -> list[Reading]:
        date_format = self.options.date_format
        if self.names[at] in self.types:
            return values.named(_name_of(self.types[self.names[at]]), example or "", date_format)
        if example is None:
            return []
        if not any(map(str.isdigit, example)):
            return [values.BOOLEAN, *values.numbers(self.unsigned)[2:3]]
        doubtful = [] if date_format else [*DAY_FIRST, *MONTH_FIRST, SHORT_YEAR]
        times = values.times(date_format)
        if date_format:  # such as %Y%m%d, which a number would fit too
            return [times[0], *values.numbers(self.unsigned), *times[1:]]
        return [*values.numbers(self.unsigned), *times, *doubtful]

    def _survivors(
        self, rows: str, trials: list[tuple[int, Reading, str | None]], refuted: dict[int, str]
    ) -> list[tuple[int, Reading, str | None]]:
        misfits = self._misfits(rows, trials) if trials else []
        for (at, _, _), misfit in zip(trials, misfits):
            if misfit is not None:
                refuted.setdefault(at, misfit)
        return [trial for trial, misfit in zip(trials, misfits) if misfit is None]

    def infer(self, stages: Sequence[str], decimal_comma_is_usual: bool = False) -> None:
        """Each stage is SQL for more rows than the last, and tries only what has fitted so far."""
        count = len(self.names)
        examples = self._misfits(stages[-1], [(at, NOTHING, None) for at in range(count)])
        marks = [self.options.decimal] if self.options.decimal or self.is_json else [None, ",", "."]
        trials = [
            (at, reading, mark)
            for at in range(count)
            for reading in self._candidates(at, examples[at])
            for mark in (marks if reading.is_number else [None])
        ]
        refuted: dict[int, str] = {}
        for rows in stages:
            trials = self._survivors(rows, trials, refuted)
        fitting = [[trial[1:] for trial in trials if trial[0] == at] for at in range(count)]
        self.decimal = self.options.decimal or self._decimal_mark(
            fitting, examples, decimal_comma_is_usual
        )
        self.readings = []
        for at, pairs in enumerate(fitting):
            fits = [
                reading for reading, mark in pairs if not reading.is_number or mark == self.decimal
            ]
            if self.options.date_format and not fits:
                self._check_dates(at, stages[-1], examples[at])
            self.readings.append(self._choose(at, fits, examples[at], refuted.get(at)))

    def _decimal_mark(
        self, fitting: Sequence[Sequence[Any]], examples: Sequence[Any], comma_is_usual: bool
    ) -> str | None:
        """None unless some column has numbers only if its commas mean something."""
        marks = [{mark for reading, mark in pairs if reading.is_number} for pairs in fitting]
        telling = [at for at, own in enumerate(marks) if own and None not in own]
        for at, pairs in enumerate(fitting if comma_is_usual and not telling else ()):
            names = [
                {reading.name for reading, own in pairs if own == mark} for mark in (None, ",")
            ]
            if "int64" in names[1] - names[0] and all("," in own for own in marks if own):
                telling.append(at)  # such as 1.000
        if not telling:
            return None
        agreed = set.intersection(*(own - {None} for own in marks if own))
        if agreed == {"."} or (agreed == {","} and comma_is_usual):
            return str(agreed.pop())
        raise InDoubt(
            f"{self.label}: in column {self.names[telling[0]]!r}, which begins with "
            f"{examples[telling[0]]!r}, a mark may be decimal, part thousands or be text; "
            "pass decimal=',' or decimal='.', or make the column text with types="
        )

    def _choose(
        self, at: int, fits: Sequence[Reading], example: str | None, misfit: str | None
    ) -> Reading:
        where = f"{self.label}: column {self.names[at]!r}"
        if self.names[at] in self.types and not fits:
            raise self._not_as_named(at, misfit)
        if not fits:
            return NOTHING if example is None else TEXT
        names = {reading.name for reading in fits}
        if fits[0] is SHORT_YEAR or {"day first", "month first"} <= names:
            raise InDoubt(
                f"{where} holds dates such as {example!r}, where day and month cannot be told "
                "apart; pass date_format=, such as '%d/%m/%Y', or make it text with types="
            )
        return fits[0]

    def _check_dates(self, at: int, rows: str, example: str | None) -> None:
        """A column that begins with a date is not left as text for one that is wrong."""
        given = values.times(self.options.date_format)[0]
        if example and self.names[at] not in self.types:
            misfit = self._misfits(rows, [(at, given, None)])[0]
            if misfit != example or re.fullmatch(r"\d+([-/.])\d+\1\d+", example):
                raise FormatError(
                    f"{self.label}: column {self.names[at]!r} holds {misfit!r}, which does not fit "
                    "date_format; correct it, or make the column text with types="
                )

    def _not_as_named(self, at: int, misfit: str | None) -> FormatError:
        name = self.names[at]
        hint = HINTS.get(self.types[name], "correct it, or choose another type")
        return FormatError(
            f"{self.label}: column {name!r} holds {misfit!r}, "
            f"which is not {self.types[name]}; {hint}"
        )

    def check(self, rows: str) -> None:
        """Raises unless more rows fit the types that the caller named."""
        trials = [(at, reading, self.decimal) for at, reading in enumerate(self.readings)]
        for at, misfit in enumerate(self._misfits(rows, trials)):
            if misfit is not None:
                raise self._not_as_named(at, misfit)

    def converted(self, rows: str) -> str:
        """SQL for the rows with every column converted."""
        attempts = [
            f"{reading.attempt.replace('@', self._raw(at))} AS tried_c{at}"
            for at, reading in enumerate(self.readings)
            if reading.attempt
        ]
        columns = ", ".join(f"{self._conversion(at)} AS v{at}" for at in range(len(self.names)))
        return f"SELECT {columns} FROM (SELECT {', '.join(['*', *attempts])} FROM {rows})"

    def _conversion(self, at: int) -> str:
        reading = self.readings[at]
        cleaned = self._cleaned(at, reading, self.decimal)
        if reading is NOTHING:  # blank so far, and text such as NA stays as it is
            raw = self._raw(at)
            return f"CASE WHEN {values.is_blank(raw)} THEN {raw} ELSE error('{values.MISFIT}') END"
        return values.checked(reading, self._raw(at), cleaned, cleaned == f"trim(c{at})")
