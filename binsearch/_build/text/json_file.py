"""A JSON Lines file as SQL for DuckDB, with every value as JSON."""

import json
import re
from collections.abc import Sequence
from typing import Any

from ..._runtime.messages import option
from ...errors import FormatError
from ..options import TextOptions
from .database import file_literal, literal
from .text_file import TextFile
from .values import EXACT_FLOAT


class JsonFile:
    skip = 0  # rows above the values

    def __init__(self, connection: Any, file: TextFile, options: TextOptions) -> None:
        self.file, self.path, self._nulls = file, file.path, options.null_texts
        self._objects = f"""read_json_objects({file_literal(file.path)}, format = 'auto',
            compression = 'uncompressed', hive_partitioning = false)"""
        shapes = connection.sql(f"""
            SELECT json_keys(json) AS names, json_type(json), min(line) AS first
            FROM (SELECT json, row_number() OVER () AS line FROM {self._objects})
            GROUP BY ALL ORDER BY first""").fetchall()
        for keys, kind, row in shapes:
            if kind != "OBJECT" or len(set(keys)) < len(keys):
                raise FormatError(f"{file.label}: row {row} is no object with distinct names")
        self.names = list(dict.fromkeys(name for keys, _, _ in shapes for name in keys))
        self._check_numbers(connection)

    def _check_numbers(self, connection: Any) -> None:
        """DuckDB reads a JSON fraction as a float."""
        rounded = connection.sql(rf"""
            FROM (SELECT unnest(regexp_extract_all(regexp_replace(json, '"([^"\\]|\\.)*"', '', 'g'),
                    '\d+[.eE][-+\deE]+')) AS number
                FROM {self._objects} WHERE regexp_matches(json, '[\d.]{{16}}|\d[eE][-+]?\d{{3}}'))
            WHERE NOT ({EXACT_FLOAT.replace("@", "number")}) LIMIT 1""").fetchall()
        if rounded:
            raise FormatError(
                f"{self.file.label} holds {rounded[0][0]}, which a float cannot hold exactly; put "
                f"such numbers in quotes, and name a decimal with {option('types')}"
            )

    def sql(self, all_names: Sequence[str], chosen: Sequence[int]) -> str:
        """The chosen ones of the named columns as c0, c1, ..."""
        names = [all_names[at] for at in chosen]
        pointers = [literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names]
        cells = [f"cells[{at + 1}]" for at in range(len(names))]
        if nulls := ", ".join(map(literal, self._nulls)):
            cells = [f"if(({cell} ->> '$') IN ({nulls}), NULL, {cell})" for cell in cells]
        columns = ", ".join(f"{cell} AS c{at}" for at, cell in enumerate(cells))
        extracted = f"json_extract(json, [{', '.join(pointers)}]) AS cells"
        return f"SELECT {columns} FROM (SELECT {extracted} FROM {self._objects})"

    def holds(self, line: str, names: Sequence[str], at: int, value: str) -> bool:
        """Whether the line has this value in the column names[at]."""
        name = re.escape(json.dumps(names[at], ensure_ascii=False))
        return bool(re.search(rf'{name}\s*:\s*"?\s*{re.escape(value)}\s*[",}}]', line))
