"""MySQL's character sets: the ids of their collations, and Python's codec for each."""

import codecs

BINARY = "binary"
UTF8 = ("utf8", "utf8mb3", "utf8mb4")
WIDE = ("ucs2", "utf16", "utf16le", "utf32")

# Those with no exact codec are left out, so their text stays bytes.
_CHARSETS: dict[str, tuple[str, list[int]]] = {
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
    "euckr": ("cp949", [19, 85]),
    "gb18030": ("gb18030", [248, 249, 250]),
    "gb2312": ("gb2312", [24, 86]),
    "gbk": ("gbk", [28, 87]),
    "greek": ("iso8859_7", [25, 70]),
    "hebrew": ("iso8859_8", [16, 71]),
    "koi8r": ("koi8_r", [7, 74]),
    "koi8u": ("koi8_u", [22, 75]),
    "latin1": ("cp1252", [5, 8, 15, 31, 47, 48, 49, 94]),
    "latin2": ("iso8859_2", [2, 9, 21, 27, 77]),
    "latin5": ("iso8859_9", [30, 78]),
    "latin7": ("iso8859_13", [20, 41, 42, 79]),
    "macce": ("mac_latin2", [38, 43]),
    "macroman": ("mac_roman", [39, 53]),
    "sjis": ("shift_jis", [13, 88]),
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
# latin1 is cp1252, with its five gaps standing for the control characters of the same number.
_LATIN1 = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256))


def of_collation(number: int) -> str | None:
    return _BY_ID.get(number - _NO_PAD if _NO_PAD <= number < 2 * _NO_PAD else number)


def of_name(name: str) -> str | None:
    """From the name of a character set or of one of its collations."""
    own = name.lower().partition("_")[0]
    own = "utf8mb3" if own == "utf8" else own
    return own if own in _CHARSETS or own == BINARY else None


def decode(data: bytes, charset: str | None, errors: str = "strict") -> str:
    if charset == "latin1":
        return codecs.charmap_decode(data, errors, _LATIN1)[0]
    return data.decode(_CHARSETS.get(charset or "", ("utf_8",))[0], errors)
