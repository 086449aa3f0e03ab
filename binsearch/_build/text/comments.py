"""Finds the lines of a text that are comments. A line within a quoted field is none."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from mmap import mmap

BOM = b"\xef\xbb\xbf"
JSON_START = re.compile(rb'(?:%b)?\s*\{\s*"' % BOM)  # whose strings never span lines


def _at_start(word: str, *after: bytes) -> bytes:
    """A pattern for the word at the start of a line, or after others.

    It looks behind only once it has the word, since a search for a literal is quick.
    """
    own = re.escape(word.encode())
    places = [rb"\A", rb"\A" + BOM, rb"[\r\n]", *map(re.escape, after)]
    return own + b"(?:" + b"|".join(b"(?<=" + place + own + b")" for place in places) + b")"


def comment_spans(
    text: mmap, comments: Sequence[str], quote: str, delimiters: str
) -> Iterator[tuple[int, int]]:
    """Where each comment starts and stops, without its line end."""
    comment = re.compile(b"|".join(_at_start(own) + rb"[^\r\n]*" for own in comments))
    mark = re.escape(quote.encode())
    gaps = [(own + pad).encode() for own in delimiters for pad in ("", " ")]
    field = re.compile(_at_start(quote, *gaps) + b"(?:[^%b]++|%b%b)*+(%b)?" % ((mark,) * 4))
    done = 0
    while found := comment.search(text, done):
        has_fields = quote and not JSON_START.match(text, done)
        fields = deque(field.finditer(text, done, found.start()) if has_fields else (), 1)
        if fields and fields[0][1] is None and (whole := field.match(text, fields[0].start())):
            done = whole.end()
        else:
            done = found.end()
            yield found.span()
