"""Sizes and durations as people type them. Callers word the error where a text is neither."""

import re

SIZE = r"(\d+(?:\.\d+)?) ?([KMGT]?)(I?)B?"
TERM = r"(\d+)(?:\.(\d+))? ?([mun]s|min|[wWdDhms])"
SECOND = 10**9
NANOSECONDS = {"D": 86400 * SECOND, "h": 3600 * SECOND, "m": 60 * SECOND, "s": SECOND}
NANOSECONDS |= {"ms": 10**6, "us": 10**3, "ns": 1}
UNITS = NANOSECONDS | {"d": NANOSECONDS["D"], "min": 60 * SECOND}
UNITS |= dict.fromkeys("wW", 7 * NANOSECONDS["D"])


def parse_size(text: str) -> int | None:
    """The bytes in a size such as 4096, 1.5GB or 100MiB."""
    if not (size := re.fullmatch(SIZE, text.upper())):
        return None
    return int(float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " "))


def size_text(size: int) -> str:
    return f"{size}" if size % (1 << 20) else f"{size >> 20}MiB"


def parse_duration(text: str) -> int | None:
    """The nanoseconds in a duration such as 2h, -1.5s, 5min or 1h30m."""
    if len(text) > 100 or not re.fullmatch(f"-?(?:{TERM} ?)+", text):
        return None
    terms = re.findall(TERM, text)
    size = sum(int(whole + part) * UNITS[unit] // 10 ** len(part) for whole, part, unit in terms)
    return -size if text[0] == "-" else size


def duration_text(nanoseconds: int) -> str:
    for unit in "Dhm":
        if nanoseconds and not nanoseconds % NANOSECONDS[unit]:
            return f"{nanoseconds // NANOSECONDS[unit]}{unit.lower()}"
    return f"{nanoseconds // SECOND}.{nanoseconds % SECOND:09}".rstrip("0").rstrip(".") + "s"
