"""Names of databases, tables, hour folders and files. None of them can leave its folder."""

__lazy_modules__ = ["uuid"]

import datetime
import os
import re
import uuid
from collections import Counter
from functools import lru_cache
from operator import itemgetter
from typing import Any

from ...errors import ArgumentError
from .times import EPOCH, HOUR

FOLDER_LENGTH = len("date=2025-04-10/hour=14")
hour_folder = itemgetter(slice(FOLDER_LENGTH))  # of a path, unchecked
FOLDER = re.compile(r"date=(\d{4}-\d\d-\d\d)/hour=([01]\d|2[0-3])", re.ASCII)
DOCUMENT = "metadata.json"
JOURNAL_PREFIX = ".appending-"
_FORBIDDEN = r"/\\\0\ud800-\udfff" + ":" * (os.name == "nt")
_NAME = rf"(?!\.\.?\Z)[^{_FORBIDDEN}]{{1,255}}"
NAME = re.compile(_NAME)
PATH = re.compile(rf".{{{FOLDER_LENGTH}}}/(?!(?i:metadata\.json)){_NAME}")
LEVELLED = re.compile(r"\.([0-9]{1,9})\.(parquet|arrow)\Z")


def check_name(name: Any, what: str) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name) or len(name.encode()) > 255:
        raise ArgumentError(
            f"{name!r:.80} cannot name a {what}: it must be 1 to 255 bytes that could name "
            "one folder, with no slash or backslash"
        )
    return name


def full_name(names: tuple[str, str]) -> str:
    return ("/" if "." in names[0] else ".").join(names)


def is_slip_for(typed: str, name: str) -> bool:
    """The same letters in any case and order, or in a longer name with one more or fewer."""
    letters = Counter(typed.casefold())
    letters.subtract(name.casefold())
    is_numbered_alike = re.findall(r"\d", typed) == re.findall(r"\d", name)
    return is_numbered_alike and sum(map(abs, letters.values())) <= (len(name) > 3)


@lru_cache(1 << 13)
def is_folder(folder: str) -> bool:
    parts = FOLDER.fullmatch(folder)
    try:
        return bool(parts and datetime.date.fromisoformat(parts[1]))
    except ValueError:
        return False


def folder_of(path: Any) -> str:
    if not (isinstance(path, str) and PATH.fullmatch(path) and is_folder(path[:FOLDER_LENGTH])):
        raise ArgumentError(
            f"the path {path!r:.200} is not date=YYYY-MM-DD/hour=HH/NAME, with a NAME that is "
            f"one file's and is not {DOCUMENT}"
        )
    return path[:FOLDER_LENGTH]


def folder_at(nanoseconds: int) -> str:
    hour = EPOCH + datetime.timedelta(hours=nanoseconds // HOUR)
    return f"date={hour.date()}/hour={hour.hour:02}"


def level_of(path: str) -> int:
    """How often a file's rows have been written. 0 where its name does not say."""
    found = LEVELLED.search(path)
    return int(found[1]) if found else 0


def new_path(folder: str, ending: str) -> str:
    return f"{folder}/{uuid.uuid4()}.{ending}"
