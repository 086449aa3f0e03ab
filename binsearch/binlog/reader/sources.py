"""Which files a path, a folder, a pattern or an index file stands for."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..._runtime.messages import is_url, option, printable, redacted
from ..._storage.blob import Path
from ...errors import ArgumentError, FormatError, NoFilesError
from .files import COMPRESSIONS, ENCRYPTED_MAGIC, MAGIC, NUMBERED, LogFile

ARIA_LOG = "aria_log"  # of a storage engine, numbered as binlogs are


def _in_order(paths: Sequence[str]) -> list[str]:
    """By number where all have one, which a plain sort gets wrong after 999999."""
    found: list[Any] = [NUMBERED.fullmatch(os.path.basename(path)) for path in paths]
    if not all(found) or len({each[1] for each in found}) > 1:
        return list(paths)
    return [path for _, path in sorted(zip((int(each[2]) for each in found), paths))]


def _begins_as_log(path: str) -> bool:
    with suppress(PermissionError), open(path, "rb") as file:  # a data folder has private keys
        return file.read(len(MAGIC)) in (MAGIC, ENCRYPTED_MAGIC)
    return False


def _check_no_log_is_left(folder: str, others: Sequence[str], stem: str, numbers: set[int]) -> None:
    """Refuses a file that is a log by its contents, or that has a number which the log lacks."""
    for name in others:
        path, numbered = os.path.join(folder, name), re.match(rf"{stem}\.(\d{{6,}})", name)
        is_lacking = numbered and int(numbered[1]) not in numbers and not name.endswith(".idx")
        if os.path.isfile(path) and (is_lacking or _begins_as_log(path)):
            raise FormatError(
                f"{printable(path)} may be part of the log, but is not named like binlog.000001, "
                f"alone or with one of {', '.join(COMPRESSIONS)}; unpack, rename or move it, "
                "or pass a list of files"
            )


def _in_folder(folder: str) -> list[str]:
    names = sorted(os.listdir(folder))
    numbered = [found for name in names if (found := NUMBERED.fullmatch(name))]
    stems = {found[1] for found in numbered} - {ARIA_LOG}
    own = {stem for stem in stems if "relay" not in stem} or stems
    if len(own) > 1:
        raise ArgumentError(
            f"{printable(folder)} holds several logs, {sorted(own)}; "
            "pass one's index file or a pattern"
        )
    chosen = [found for found in numbered if found[1] in own]
    others = [name for name in names if not NUMBERED.fullmatch(name)]
    stem = re.escape(chosen[0][1]) if chosen else ".*"
    _check_no_log_is_left(folder, others, stem, {int(found[2]) for found in chosen})
    return [os.path.join(folder, found[0]) for found in chosen]


def _in_index(path: str) -> list[str]:
    """Logs are often copied, so the files are looked for beside their index first."""
    folder, paths = os.path.dirname(path), []
    with open(path, "rb") as index:
        lines = index.read().removeprefix(b"\xef\xbb\xbf").splitlines()
    for line in filter(None, (os.fsdecode(each).strip() for each in lines)):
        beside = os.path.join(folder, re.split(r"[/\\]", line)[-1])
        places = [beside, *(beside + suffix for suffix in COMPRESSIONS), os.path.join(folder, line)]
        found = list(filter(os.path.exists, places))
        if not found:
            raise FormatError(f"{printable(path)} lists {printable(line)}, which is missing")
        paths.append(found[0])
    return paths


def _is_address(path: str) -> bool:
    return (is_url(path) or redacted(path) != path) and not os.path.lexists(path)


def _refuse_address(path: str, advice: str) -> None:
    """The error for a missing file would show a password."""
    if _is_address(path):
        raise ArgumentError(f"{redacted(path)!r} is no file; {advice}")


def list_paths(source: Any) -> list[str]:
    if not isinstance(source, (str, bytes, os.PathLike)):
        paths = list(map(os.fsdecode, source))
    elif os.path.isdir(path := os.fsdecode(source)):
        paths = _in_folder(path)
    elif path.endswith(".index"):
        paths = _in_index(path)
    elif _is_address(path) or os.path.lexists(path) or not re.search(r"[*?\[]", path):
        paths = [path]
    else:
        paths = sorted(glob.glob(path))
    if len(paths) > 1:  # as a pattern such as binlog.* also matches
        paths = [each for each in paths if not each.endswith((".index", ".idx", ".state"))]
    if not paths:
        raise NoFilesError(f"{source!r} holds no binlogs, which have names such as binlog.000001")
    for path in paths:
        _refuse_address(path, "a server is named alone, as mysql://user@host:3306")
    return _in_order(paths)


def open_files(paths: Sequence[str]) -> list[LogFile]:
    files = list(map(LogFile.open, paths))
    by_name: dict[str, LogFile] = {}
    for file in files:
        if (first := by_name.setdefault(file.name, file)) is not file:
            raise ArgumentError(
                f"{first.label} and {file.label} have the same name, "
                "so positions would be ambiguous"
            )
    return files


def dump_text(schema: str | Path | None) -> str:
    """schema= is either SQL or the path of a file of it."""
    is_sql = isinstance(schema, str) and not os.path.exists(schema) and "(" in schema
    if schema is None or is_sql:
        return str(schema or "")
    _refuse_address(os.fsdecode(schema), f"{option('schema')} takes a dump")
    with open(schema, encoding="utf-8-sig", errors="backslashreplace") as file:
        return file.read()
