"""Sizes and durations as people type them. Callers word the error where a text is neither."""

import re

SIZE = r"(\d+(?:\.\d+)?) ?([KMGT]?)(I?)B?"
DURATION = r"(-?\d+(?:\.\d+)?)(?: ?([dDhms]|[mun]s))?"
SECOND = 10**9
NANOSECONDS = {"D": 86400 * SECOND, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND}
NANOSECONDS |= {"ms": 10**6, "us": 10**3, "ns": 1}


def parse_size(text: str) -> int | None:
    """The bytes in a size such as 4096, 1.5GB or 100MiB."""
    if not (size := re.fullmatch(SIZE, text.upper())):
        return None
    return int(float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " "))


def size_text(size: int) -> str:
    return f"{size}" if size % (1 << 20) else f"{size >> 20}MiB"


def parse_duration(text: str, default_unit: str = "") -> tuple[float, str] | None:
    """The count and NumPy's unit in a duration such as 90s or 7d. A whole count stays exact."""
    parts = re.fullmatch(DURATION, text)
    if not parts or not (unit := parts[2] or default_unit):
        return None
    return float(parts[1]) if "." in parts[1] else int(parts[1]), unit.replace("d", "D")


def duration_text(nanoseconds: int) -> str:
    for unit in "Dhm":
        if nanoseconds and not nanoseconds % NANOSECONDS[unit]:
            return f"{nanoseconds // NANOSECONDS[unit]}{unit.lower()}"
    return f"{nanoseconds // SECOND}.{nanoseconds % SECOND:09}".rstrip("0").rstrip(".") + "s"
