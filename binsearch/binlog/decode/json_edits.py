"""Applies the edits of a partial JSON update, on text, with every number kept as it is spelled."""

import json
import re
from typing import Any

from ...errors import FormatError
from .records import JsonEdits

LEG = re.compile(r'\.("(?:[^"\\]|\\.)*")|\.([^.\[]+)|\[(last)?\s*(-?\s*\d+)?\]')


class _Number(str):
    pass


def _load(text: bytes | str) -> Any:
    return json.loads(text, parse_int=_Number, parse_float=_Number)


def _dump(value: Any) -> str:
    if isinstance(value, dict):  # the server puts shorter names first
        names = sorted(value, key=lambda name: (len(name.encode()), name.encode()))
        return "{" + ", ".join(f"{_dump(name)}: {_dump(value[name])}" for name in names) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dump, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def _step(container: Any, leg: re.Match[str]) -> str | int:
    if leg[1] or leg[2]:
        return str(json.loads(leg[1])) if leg[1] else leg[2]
    return int((leg[4] or "0").replace(" ", "")) + (len(container) - 1 if leg[3] else 0)


def apply_edits(document: bytes, edits: bytes) -> bytes:
    try:
        root = [_load(document)]
        for edit in _load(edits):
            container: Any = root
            place: str | int = 0
            for leg in LEG.finditer(edit["path"]):
                if leg[1] or leg[2] or isinstance(container[place], list):  # else [0] is itself
                    container = container[place]
                    place = _step(container, leg)
            if edit["op"] == "remove":
                del container[place]
            elif edit["op"] == "insert" and isinstance(container, list):
                container.insert(max(int(place), 0), edit["value"])
            else:
                container[place] = edit["value"]
        return _dump(root[0]).encode()
    except ValueError, LookupError, TypeError, RecursionError:
        raise FormatError("a JSON edit does not fit the value before it") from None


def list_edits(text: str) -> JsonEdits:
    edits = _load(text)
    return JsonEdits(
        tuple(
            (each["op"], each["path"], _dump(each["value"]) if "value" in each else None)
            for each in edits
        )
    )
