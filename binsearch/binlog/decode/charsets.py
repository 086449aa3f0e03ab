"""MySQL's character sets: the ids of their collations, and how to decode each."""

import codecs
import re
from collections.abc import Callable
from functools import cache

from .charset_tables import DIFFERENCES, UNDEFINED

BINARY = "binary"
UTF8 = ("utf8", "utf8mb3", "utf8mb4")
BEYOND_UTF8MB3 = ("gb18030", "utf16", "utf16le", "utf32", "utf8mb4")
UNLIKE_ASCII = ("swe7", "ucs2", "utf16", "utf16le", "utf32")  # in their bytes below 128

# The nearest codec, and the ids of the collations.
_CHARSETS: dict[str, tuple[str, list[int]]] = {
    "armscii8": ("latin_1", [32, 64]),
    "ascii": ("ascii", [11, 65]),
    "big5": ("cp950", [1, 84]),
    "cp1250": ("cp1250", [26, 34, 44, 66, 99]),
    "cp1251": ("cp1251", [14, 23, 50, 51, 52]),
    "cp1256": ("cp1256", [57, 67]),
    "cp1257": ("cp1257", [29, 58, 59]),
    "cp850": ("cp850", [4, 80]),
    "cp852": ("cp852", [40, 81]),
    "cp866": ("cp866", [36, 68]),
    "cp932": ("cp932", [95, 96]),
    "dec8": ("latin_1", [3, 69]),
    "eucjpms": ("euc_jp", [97, 98]),
    "euckr": ("cp949", [19, 85]),
    "gb18030": ("gb18030", [248, 249, 250]),
    "gb2312": ("gb2312", [24, 86]),
    "gbk": ("gbk", [28, 87]),
    "geostd8": ("cp1252", [92, 93]),
    "greek": ("iso8859_7", [25, 70]),
    "hebrew": ("iso8859_8", [16, 71]),
    "hp8": ("hp_roman8", [6, 72]),
    "keybcs2": ("cp437", [37, 73]),
    "koi8r": ("koi8_r", [7, 74]),
    "koi8u": ("koi8_u", [22, 75]),
    "latin1": ("cp1252", [5, 8, 15, 31, 47, 48, 49, 94]),
    "latin2": ("iso8859_2", [2, 9, 21, 27, 77]),
    "latin5": ("iso8859_9", [30, 78]),
    "latin7": ("iso8859_13", [20, 41, 42, 79]),
    "macce": ("mac_latin2", [38, 43]),
    "macroman": ("mac_roman", [39, 53]),
    "sjis": ("shift_jis", [13, 88]),
    "swe7": ("ascii", [10, 82]),
    "tis620": ("tis_620", [18, 89]),
    "ucs2": ("utf_16_be", [35, 90, *range(128, 160), *range(640, 643), *range(2560, 2816)]),
    "ujis": ("euc_jp", [12, 91]),
    "utf16": ("utf_16_be", [54, 55, *range(101, 125), *range(672, 675), *range(2816, 3072)]),
    "utf16le": ("utf_16_le", [56, 62]),
    "utf32": ("utf_32_be", [60, 61, *range(160, 184), *range(736, 739), *range(3072, 3328)]),
    "utf8mb3": ("utf_8", [33, 76, 83, *range(192, 224), *range(576, 579), *range(2048, 2304)]),
    "utf8mb4": (
        "utf_8",
        [45, 46, *range(224, 248), *range(255, 324), *range(608, 611), *range(2304, 2560)],
    ),
}
NAMES = list(_CHARSETS)
_BY_ID = {number: name for name, (_, numbers) in _CHARSETS.items() for number in numbers}
_BY_ID[63] = BINARY
_NO_PAD = 1024  # MariaDB adds this to the id of a collation's padded form
# The bytes of one character, for the sets that have differences and characters of several bytes.
_CHARACTERS = {
    "big5": rb"[\x81-\xfe].|.",
    "eucjpms": rb"\x8f..|[\x80-\xfe].|.",
    "gb18030": rb"[\x81-\xfe][0-9]..|[\x81-\xfe].|.",
    "sjis": rb"[\x81-\x9f\xe0-\xfc].|.",
    "ujis": rb"\x8f..|[\x80-\xfe].|.",
}


def of_collation(number: int) -> str | None:
    return _BY_ID.get(number - _NO_PAD if _NO_PAD <= number < 2 * _NO_PAD else number)


def of_name(name: str) -> str | None:
    """From the name of a character set or of one of its collations."""
    own = name.lower().partition("_")[0]
    own = "utf8mb3" if own == "utf8" else own
    return own if own in _CHARSETS or own == BINARY else None


@cache
def _corrected_decoder(charset: str) -> Callable[[bytes, str], str]:
    codec = _CHARSETS[charset][0]
    corrections = {
        code.to_bytes((code.bit_length() + 7) // 8): character
        for first, characters in DIFFERENCES[charset].items()
        for code, character in enumerate(characters, first)
    }
    if charset not in _CHARACTERS:
        codes = [bytes([byte]) for byte in range(256)]
        table = "".join(
            corrections.get(code) or code.decode(codec, "ignore") or UNDEFINED for code in codes
        )
        return lambda data, errors: codecs.charmap_decode(data, errors, table)[0]

    split = re.compile(_CHARACTERS[charset], re.DOTALL).findall
    # What the codec makes of the codes that it gets wrong. Most text has none of these.
    suspects = {"\ufffd", *(code.decode(codec, "replace")[0] for code in corrections)}

    def decode_multibyte(data: bytes, errors: str) -> str:
        text = data.decode(codec, "replace")
        if suspects.isdisjoint(text):
            return text
        return "".join(corrections.get(code) or code.decode(codec, errors) for code in split(data))

    return decode_multibyte


def decode(data: bytes, charset: str | None, errors: str = "strict") -> str:
    """The text that the server's CONVERT gives. Binary and unknown sets are read as UTF-8."""
    if charset in DIFFERENCES:
        return _corrected_decoder(charset)(data, errors)
    return data.decode(_CHARSETS.get(charset or "", ("utf_8",))[0], errors)
