"""A CSV or TSV file as SQL for DuckDB, with every value as text."""

import csv
import re
from collections.abc import Collection, Sequence
from typing import Any

from ..._runtime.messages import option
from ...errors import FormatError
from ..options import TextOptions
from .database import file_literal, literal
from .layout import find_layout, split_rows
from .text_file import TextFile

SWALLOWED = "binsearch swallowed rows"
MOST_LINE_BYTES = 2 << 20


class CsvFile:
    def __init__(
        self, connection: Any, file: TextFile, options: TextOptions, wanted: Collection[str]
    ) -> None:
        self.file, self._connection, self._options = file, connection, options
        self.layout = find_layout(file.head, file.label, options, wanted)
        self.names, self.skip = self.layout.names, self.layout.skip
        line_ends = set(re.findall("\r\n?|\n", file.head.rstrip("\r")))
        self._line_end = literal("\r" if line_ends == {"\r"} else "\n")
        is_untidy = len(line_ends) > 1 or re.search(r"(?m)^[ \t]* \r?$", file.head)
        self.path = self._tidied() if is_untidy or self.layout.is_padded else file.path

    def _tidied(self) -> str:
        """A copy with one kind of line end and no padding, as DuckDB needs."""
        copy, quote, delimiter = self.file.new_path(), self._options.quote, self.layout.delimiter
        quoting: Any = csv.QUOTE_NONE if quote == "" else csv.QUOTE_NOTNULL
        form: Any = {"delimiter": delimiter, "quotechar": '"' if quote is None else quote or None}
        with self.file.open() as text, open(copy, "w", -1, "utf-8", newline="") as tidy:
            padded = self.layout.is_padded
            rows = csv.reader(text, quoting=quoting, skipinitialspace=padded, strict=True, **form)
            writer, line = csv.writer(tidy, quoting=quoting, **form), 1
            try:
                for row in rows:
                    is_blank = len(row) == 1 and (row[0] is None or row[0].isspace())
                    writer.writerow([] if is_blank else row)
                    line = rows.line_num + 1
            except csv.Error as error:
                raise FormatError(
                    f"{self.file.label} cannot be read at line {line}: {error}; look for a stray "
                    f"quote, or pass {option('quote', '')} if quotes are part of the values"
                ) from None
        return copy

    def sql(self, names: Sequence[str]) -> str:
        """The named columns as c0, c1, ..."""
        columns = [f"field{at}" for at in range(len(self.names))]
        quote = literal('"' if self._options.quote is None else self._options.quote)
        rows = f"""
            FROM read_csv({file_literal(self.path)}, auto_detect = false, header = false,
                delim = {literal(self.layout.delimiter)}, quote = {quote}, escape = {quote},
                skip = {int(self.skip)}, allow_quoted_nulls = false, compression = 'none',
                columns = {{{", ".join(f"{column}: 'VARCHAR'" for column in columns)}}},
                max_line_size = {MOST_LINE_BYTES}, buffer_size = {4 * MOST_LINE_BYTES},
                hive_partitioning = false)
            WHERE coalesce({", ".join(columns)}) IS NOT NULL"""
        self._check_start(rows)
        cells = (f"{self._cell(at)} AS c{to}" for to, at in enumerate(self._order(names)))
        return f"SELECT {', '.join(cells)} {rows}"

    def _order(self, names: Sequence[str]) -> Sequence[int]:
        is_shuffled = len(set(names)) == len(names) and set(names) == set(self.names)
        return list(map(self.names.index, names)) if is_shuffled else range(len(names))

    def _cell(self, at: int) -> str:
        field, nulls = f"field{at}", ", ".join(map(literal, ["", *self._options.null_texts]))
        guard = ""
        if self._options.quote is None:
            guard = f"""WHEN if(contains({field}, {self._line_end}), {self._holds_rows(at)}, false)
                THEN error('{SWALLOWED} {at} ' || {field})"""
        return f"CASE WHEN {field} IN ({nulls}) THEN NULL {guard} ELSE {field} END"

    def _holds_rows(self, at: int) -> str:
        """SQL for whether a value of several lines is really the rows between two stray quotes."""
        field, gaps, delimiter = f"field{at}", len(self.names) - 1, self.layout.delimiter
        if not gaps:
            return "true"

        def count(text: str, mark: str = delimiter) -> str:
            return f"(len(string_split({text}, {literal(mark)})) - 1)"

        is_prose = "0" if self.layout.is_padded else f"2 * {count(field, delimiter + ' ')}"
        return (
            f"{count(field)} > {is_prose} AND {count(field)} % {gaps} = 0 "
            f"AND {count(f'split_part({field}, {self._line_end}, 1)')} = {gaps - at}"
        )

    def _check_start(self, sql: str) -> None:
        """A stray quote in a title could make DuckDB skip rows that hold values."""

        def words(rows: Sequence[Sequence[str | None]]) -> list[str]:
            return re.findall(r"\w+", " ".join(cell for row in rows for cell in row if cell))

        expected = self.layout.first_rows
        found = words(self._connection.sql(f"{sql} LIMIT {len(expected) + 1}").fetchall())
        if found[: len(words(expected))] != words(expected)[: len(found) or None]:
            raise FormatError(f"{self.file.label} has a stray quote in its first rows; correct it")

    def holds(self, line: str, names: Sequence[str], at: int, value: str) -> bool:
        """Whether the line has this value in the column names[at]."""
        cells = next(split_rows([line], self.layout.delimiter, self._options.quote))
        own = self._order(names)[at]
        return own < len(cells) and cells[own].strip() == value
