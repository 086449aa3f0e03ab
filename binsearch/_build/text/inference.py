"""Chooses the reading of each column of text, or says why it cannot."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..._runtime.messages import option
from ...errors import ArgumentError, FormatError
from ..options import TextOptions
from . import values
from .database import literal
from .values import CODE, DAY_FIRST, MONTH_FIRST, NOTHING, SHORT_YEAR, TEXT, Reading

THOUSANDS = {".": ", \u00a0\u202f'", ",": ". \u00a0\u202f'"}  # the marks, by the decimal mark
GROUPED = {
    decimal: rf"-?[1-9]\d{{0,2}}([{marks}]\d{{3}})+(\{decimal}\d*)?"
    for decimal, marks in THOUSANDS.items()
}
FRACTION = r"-?\d*\.\d+"

Trial = tuple[int, Reading, str | None]  # a column, a reading and a decimal mark


class InDoubt(FormatError):
    """The values that were looked at can be read in two ways."""


def _number_text(text: str, decimal: str | None) -> str:
    """SQL for the number as DuckDB spells it: a point, and no marks between thousands."""
    if decimal is None:
        return text
    other = "," if decimal == "." else "."
    ungrouped = f"translate({text}, {literal(THOUSANDS[decimal])}, '')"
    is_grouped = f"regexp_full_match({text}, {literal(GROUPED[decimal])})"
    return (
        f"replace(CASE WHEN {is_grouped} THEN {ungrouped} "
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
        locate: Callable[[int, str], str] | None = None,
    ) -> None:
        if options.decimal not in (None, ".", ","):
            raise ArgumentError(f"decimal must be '.' or ',', not {options.decimal!r}")
        self.connection, self.label, self.names, self.types = connection, label, names, types
        self.options, self.is_json, self.unsigned = options, is_json, unsigned
        self.locate = locate

    def _raw(self, cell: str) -> str:
        return f"({cell} ->> '$')" if self.is_json else cell

    def _cleaned(self, cell: str, at: int, reading: Reading, decimal: str | None) -> str:
        if reading is TEXT:
            return self._raw(cell)
        is_literal = reading.is_number or reading is values.BOOLEAN
        if self.is_json and is_literal and self.names[at] not in self.types:
            return f"{cell}::VARCHAR"  # its quotes keep a string from passing as a number
        return _number_text(f"trim({self._raw(cell)})", decimal if reading.is_number else None)

    def _by_column(
        self, rows: str, columns: Iterable[int], aggregates: Iterable[str], more: Iterable[str] = ()
    ) -> dict[int, Sequence[Any]]:
        """Aggregates over each column's values, which are named raw. Blank columns are left out.

        The columns are stacked into one, so that the query does not grow with their number.
        """
        if not (chosen := sorted(set(columns))):
            return {}
        found = self.connection.sql(f"""
            SELECT place, {", ".join(aggregates)} FROM (
                SELECT {", ".join(["*", f"{self._raw('cell')} AS raw", *more])} FROM (
                    SELECT unnest({chosen}) AS place,
                        unnest([{", ".join(f"c{at}" for at in chosen)}]) AS cell FROM {rows})
                WHERE NOT {values.is_blank(self._raw("cell"))})
            GROUP BY place""")
        return {at: results for at, *results in found.fetchall()}

    def _misfits(self, rows: str, trials: Sequence[Trial]) -> dict[Trial, str]:
        """The trials that fail, each with a value that fails it."""
        texts: dict[str, str] = {}
        tried: dict[tuple[Reading, str], list[int]] = {}
        tests = []
        for at, reading, decimal in trials:
            text = texts.setdefault(self._cleaned("cell", at, reading, decimal), f"t{len(texts)}")
            tests.append((reading, text))
            tried.setdefault((reading, text), []).append(at)
        aggregates = [
            f"any_value(if(list_contains({columns}, place), "
            f"if({reading.fits(text)}, NULL, raw), NULL))"
            for (reading, text), columns in tried.items()
        ]
        named = [f"{sql} AS {name}" for sql, name in texts.items()]
        found = self._by_column(rows, (at for at, _, _ in trials), aggregates, named)
        by_test = {at: dict(zip(tried, results)) for at, results in found.items()}
        misfits = (by_test.get(trial[0], {}).get(test) for trial, test in zip(trials, tests))
        return {trial: misfit for trial, misfit in zip(trials, misfits) if misfit is not None}

    def _candidates(self, at: int, example: str | None) -> list[Reading]:
        date_format = self.options.date_format
        if self.names[at] in self.types:
            return values.named(self.types[self.names[at]], example or "", date_format)
        if example is None:
            return []
        if not any(map(str.isdigit, example)):
            return [values.BOOLEAN, *values.numbers(self.unsigned)[2:3]]
        doubtful = [] if date_format else [*DAY_FIRST, *MONTH_FIRST, SHORT_YEAR]
        doubtful += [] if self.is_json else [CODE]
        times = values.times(date_format)
        if date_format:  # such as %Y%m%d, which a number would fit too
            return [times[0], *values.numbers(self.unsigned), *times[1:], *doubtful]
        return [*values.numbers(self.unsigned), *times, *doubtful]

    def _failures(self, rows: str, trials: Sequence[Trial]) -> dict[Trial, str]:
        """A wider kind of number is tried only where the narrowest fails."""
        narrowest = {(trial[0], trial[2]): trial for trial in trials[::-1] if trial[1].is_number}
        first = [t for t in trials if not t[1].is_number or narrowest[t[0], t[2]] is t]
        failures = self._misfits(rows, first)
        wider = [t for t in trials if t[1].is_number and narrowest[t[0], t[2]] in failures]
        return failures | self._misfits(rows, [t for t in wider if t not in failures])

    def infer(self, stages: Sequence[str], decimal_comma_is_usual: bool = False) -> None:
        """Each stage is SQL for more rows than the last, and tries only what has fitted so far."""
        columns = range(len(self.names))
        found = self._by_column(stages[-1], columns, ["any_value(raw)"])
        examples = [found[at][0] if at in found else None for at in columns]
        marks = [self.options.decimal] if self.options.decimal or self.is_json else [None, ",", "."]
        trials = [
            (at, reading, mark)
            for at in columns
            for reading in self._candidates(at, examples[at])
            for mark in (marks if reading.is_number else [None])
        ]
        refuted: dict[int, str] = {}
        for rows in stages:
            failures = self._failures(rows, trials)
            trials = [trial for trial in trials if trial not in failures]
            for (at, _, _), misfit in failures.items():
                refuted.setdefault(at, misfit)
        fitting: list[list[tuple[Reading, str | None]]] = [[] for _ in columns]
        for at, reading, mark in trials:
            fitting[at].append((reading, mark))
        self.decimal = self.options.decimal or self._decimal_mark(
            fitting, examples, decimal_comma_is_usual
        )
        self.readings: list[Reading] = []
        for at, pairs in enumerate(fitting):
            fits = [each for each, mark in pairs if not each.is_number or mark == self.decimal]
            self.readings.append(self._choose(at, fits, examples[at], refuted.get(at, "")))
        inferred = [at for at in columns if self.names[at] not in self.types]
        self._check_thousands(stages[-1], [at for at in inferred if self.readings[at].is_number])
        self._check_text(stages[1:], [at for at in inferred if self.readings[at] is TEXT])

    def _check_thousands(self, rows: str, columns: Sequence[int]) -> None:
        """Lists and addresses look grouped too, but have no fraction and no group such as 050."""
        self._unmarked: set[int] = set()  # columns where a later mark must be looked at anew
        if not (mark := self.decimal):
            return
        shown = literal(rf"\{mark}|[{THOUSANDS[mark]}]0")
        aggregates = [
            f"any_value(raw) FILTER (regexp_full_match(trim(raw), {literal(GROUPED[mark])}))",
            f"bool_or(regexp_matches(trim(raw), {shown}))",
            r"bool_and(regexp_full_match(trim(raw), '\d+(\.[12]\d\d){3}'))",
        ]
        found = self._by_column(rows, columns, aggregates)
        for at, (grouped, is_shown, are_addresses) in sorted(found.items()):
            if are_addresses or not (is_shown or self.options.decimal):
                if grouped:
                    hint = (
                        "" if are_addresses else f"pass {option('decimal', mark)} if they do, or "
                    )
                    raise InDoubt(
                        f"{self._holds(at, grouped)}, whose marks may not part thousands; {hint}"
                        f"name its type, such as text or int64, with {option('types')}"
                    )
                self._unmarked.add(at)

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
            f"{examples[telling[0]]!r}, a mark may be decimal, part thousands or be text; pass "
            f"{option('decimal', ',')} or {option('decimal', '.')}, or make the column text with "
            f"{option('types')}"
        )

    def _choose(
        self, at: int, fits: Sequence[Reading], example: str | None, misfit: str
    ) -> Reading:
        if self.names[at] in self.types and not fits:
            raise self._not_as_named(at, misfit)
        if example is None and not fits:
            return NOTHING
        where = f"{self.label}: column {self.names[at]!r}"
        chosen = next((reading for reading in fits if reading is not CODE), TEXT)
        if chosen.name == "float64" and CODE in fits:
            raise InDoubt(
                f"{where} holds values of the form 12E3, which may be numbers or codes; make it "
                f"float64 or text with {option('types')}"
            )
        if chosen is SHORT_YEAR or {"day first", "month first"} <= {each.name for each in fits}:
            raise InDoubt(
                f"{where} holds dates such as {example!r}, where day and month cannot be told "
                f"apart; pass {option('date_format')}, such as '%d/%m/%Y', or make it text with "
                f"{option('types')}"
            )
        is_date = re.fullmatch(r"\d+([-/.])\d+\1\d+( \d\d?:\d\d.*)?", example or "")
        if is_date and self.options.date_format and chosen is TEXT:
            raise FormatError(
                f"{self._holds(at, misfit)}, which does not fit {option('date_format')}; correct "
                f"it, or make the column text with {option('types')}"
            )
        return chosen

    def _check_text(self, stages: Sequence[str], columns: Sequence[int]) -> None:
        """Raises if a column is text only for a few values among its numbers or dates."""
        number = values.matches("|".join([values.NUMBER, *GROUPED.values()]))
        number += " AND NOT " + values.matches(r"\d+(\.\d+){3}")  # an address
        code = values.matches(values.NUMBER_AS_TEXT)
        # Neither a placeholder, such as a dash, nor a spreadsheet's error speaks for text.
        word = r"regexp_matches(text, '^[^#]*[\pL\pN]')"
        if self.is_json:  # where 1 and "1" would become the same
            number, code, word = "regexp_matches(cell, '^-?[0-9]')", "is_number", "false"
        tests = [
            "trim(raw) AS text",
            f"{number.replace('@', 'text')} AS is_number",
            f"{values.is_date(self.options.date_format).replace('@', 'text')} AS is_date",
        ]
        odd = f"NOT {code.replace('@', 'text')}"
        aggregates = [
            f"count_if(is_number) > count_if(NOT is_number AND {word})",
            f"coalesce(any_value(if({odd} AND NOT is_number, cell::VARCHAR, NULL)), "
            f"any_value(if({odd}, cell::VARCHAR, NULL)))",
            "2 * count_if(is_date) > count(*)",
            "any_value(if(is_date, NULL, raw))",
        ]
        found: dict[int, Sequence[Any]] = {}
        for rows in stages:
            found = self._by_column(rows, columns, aggregates, tests)
            columns = [at for at in columns if at not in found or found[at][0] or found[at][2]]
        for at, (has_numbers, no_number, has_dates, no_date) in sorted(found.items()):
            if stray := (has_numbers and no_number) or (has_dates and no_date):
                raise InDoubt(
                    f"{self._holds(at, stray)} among {'numbers' if has_numbers else 'dates'}; "
                    f"correct or remove it, pass {option('null')} if it stands for a null, pass "
                    f"{option('skip')} and {option('names')} if it is above the values, or make "
                    f"the column text with {option('types')}"
                )

    def check_distinct(self, rows: str, at: int) -> None:
        """Versions and codes such as 1.1 and 1.10 would become one key."""
        reading = self.readings[at]
        has_fractions = reading.is_number and not reading.attempt
        if self.is_json or self.names[at] in self.types or not has_fractions:
            return
        number = self._cleaned(f"c{at}", at, reading, self.decimal)
        texts = f"(SELECT {number} AS text FROM {rows} WHERE regexp_full_match(text, '{FRACTION}'))"
        digits = "strlen(split_part(text, '.', 2))"
        is_padded_unevenly = f"""SELECT bool_or(suffix(text, '0') AND {digits} > 1)
            AND min({digits}) < max({digits}) FROM {texts}"""
        twins = f"""SELECT min(text), max(text) FROM {texts}
            GROUP BY rtrim(text, '0') HAVING min(text) < max(text) LIMIT 1"""
        if self.connection.sql(is_padded_unevenly).fetchall()[0][0]:  # which is quicker to rule out
            for short, long in self.connection.sql(twins).fetchall():
                raise FormatError(
                    f"{self._holds(at, long)} and also {short!r}, which as numbers are one key; "
                    f"make it text or float64 with {option('types')}"
                )

    def _holds(self, at: int, value: str) -> str:
        where = self.locate(at, value) if self.locate else self.label
        return f"{where}: column {self.names[at]!r} holds {value!r}"

    def _not_as_named(self, at: int, misfit: str) -> FormatError:
        type = self.types[self.names[at]]
        for_times = f"pass {option('date_format')} for a form other than ISO"
        if re.fullmatch(r"-?\d{9,}(\.\d*)?", misfit.strip()):
            for_times = f"read a time since 1970 as a number, or {for_times}"
        for_digests = "digests must all have the same, even length"
        hints = {"date": for_times, "timestamp": for_times, "hex": for_digests}
        hint = hints.get(type, "correct it, or choose another type")
        return FormatError(f"{self._holds(at, misfit)}, which is not {type}; {hint}")

    def check(self, rows: str) -> None:
        """Raises unless more rows fit the types that the caller named."""
        trials = [(at, reading, self.decimal) for at, reading in enumerate(self.readings)]
        for (at, _, _), misfit in self._misfits(rows, trials).items():
            raise self._not_as_named(at, misfit)

    def converted(self, rows: str) -> str:
        """SQL for the rows with every column converted."""
        attempts = [
            f"{reading.attempt.replace('@', self._raw(f'c{at}'))} AS tried_c{at}"
            for at, reading in enumerate(self.readings)
            if reading.attempt
        ]
        columns = ", ".join(f"{self._conversion(at)} AS v{at}" for at in range(len(self.names)))
        return f"SELECT {columns} FROM (SELECT {', '.join(['*', *attempts])} FROM {rows})"

    def _conversion(self, at: int) -> str:
        """SQL that converts a column, and fails on the first value that does not fit."""
        reading, raw = self.readings[at], self._raw(f"c{at}")
        blank, otherwise = f"WHEN {values.is_blank(raw)}", f"ELSE error('{values.MISFIT}') END"
        if reading is TEXT:
            return raw
        if reading is NOTHING:  # blank so far, and text such as NA stays as it is
            return f"CASE {blank} THEN {raw} {otherwise}"
        decimal = None if at in self._unmarked else self.decimal
        cleaned, quick = self._cleaned(f"c{at}", at, reading, decimal), ""
        if cleaned == f"trim(c{at})":  # most values need no trimming either
            if reading.attempt:
                quick = f"WHEN tried_{raw}::VARCHAR = {raw} THEN tried_{raw}"
            else:
                quick = f"WHEN {reading.quick_test or reading.test} THEN {reading.convert}"
        exact = f"WHEN {reading.fits(cleaned)} THEN {reading.convert.replace('@', cleaned)}"
        return f"CASE {quick.replace('@', raw)} {blank} THEN NULL {exact} {otherwise}"
