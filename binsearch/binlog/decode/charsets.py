"""MySQL's character sets: the ids of their collations, and how to decode each."""

import codecs
import re
from collections.abc import Callable
from functools import cache

BINARY = "binary"
UTF8 = ("utf8", "utf8mb3", "utf8mb4")
BEYOND_UTF8MB3 = ("gb18030", "utf16", "utf16le", "utf32", "utf8mb4")
UNLIKE_ASCII = ("swe7", "ucs2", "utf16", "utf16le", "utf32")  # in their bytes below 128
UNDEFINED = "\ufffe"  # as codecs.charmap_decode marks a code with no character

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


def _user_defined() -> dict[int, str]:
    """The last ten rows of each plane of EUC-JP stand for Unicode's private use area."""
    rows = [plane | row << 8 | 0xA1 for plane in (0, 0x8F0000) for row in range(0xF5, 0xFF)]
    return {
        first: "".join(chr(0xE000 + 94 * row + cell) for cell in range(94))
        for row, first in enumerate(rows)
    }


# Where the servers' sets differ from the nearest codec: the characters of consecutive codes.
DIFFERENCES: dict[str, dict[int, str]] = {
    "armscii8": {
        0xA1: "❁§։)(»«—.՝,-՟…՜՛՞ԱաԲբԳգԴդԵեԶզԷէԸըԹթԺժԻիԼլԽխԾծԿկՀհՁձՂղՃճՄմՅյՆնՇշՈ",
        0xE1: "ոՉչՊպՋջՌռՍսՎվՏտՐրՑցՒւՓփՔքՕօՖֆ’'",
    },
    "big5": {
        0xA145: "•",
        0xA14E: "､",
        0xA15A: "\ufffd",
        0xA1C2: "‾\ufffd",
        0xA1C5: "\ufffd",
        0xA1E3: "∼",
        0xA1F2: "♁☉",
        0xA1FE: "\ufffd",
        0xA240: "\ufffd／＼",
        0xA244: "¥",
        0xA246: "¢£",
        0xA2CC: "\ufffd",
        0xA2CE: "\ufffd",
    },
    "cp866": {0xFC: "ⁿ²"},
    "dec8": {
        0xA4: UNDEFINED,
        0xA6: UNDEFINED,
        0xA8: "¤",
        0xAC: UNDEFINED * 4,
        0xB4: UNDEFINED,
        0xB8: UNDEFINED,
        0xBE: UNDEFINED,
        0xD0: UNDEFINED,
        0xD7: "Œ",
        0xDD: "Ÿ\ufffe",
        0xF0: UNDEFINED,
        0xF7: "œ",
        0xFD: "ÿ\ufffe\ufffe",
    },
    "eucjpms": {
        **_user_defined(),
        0xA1C1: "～∥",
        0xA1DD: "－",
        0xA1F1: "￠￡",
        0xA2CC: "￢",
        0xADA1: "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳ⅠⅡⅢⅣⅤⅥⅦⅧⅨⅩ",
        0xADC0: "㍉㌔㌢㍍㌘㌧㌃㌶㍑㍗㌍㌦㌣㌫㍊㌻㎜㎝㎞㎎㎏㏄㎡",
        0xADDF: "㍻〝〟№㏍℡㊤㊥㊦㊧㊨㈱㈲㈹㍾㍽㍼≒≡∫∮∑√⊥∠∟⊿∵∩∪",
        0x8FA2B7: "～",
        0x8FA2C3: "￤",
        0x8FF3F3: "ⅰⅱⅲⅳⅴⅵⅶⅷⅸⅹⅠⅡ",
        0x8FF4A1: "ⅢⅣⅤⅥⅦⅧⅨⅩ＇＂㈱№℡炻仼僴凬匇匤﨎咊坙﨏塚增寬峵嵓﨑德悅愠敎昻晥晴朗",
        0x8FF4C6: "栁﨓﨔橫櫢淸淲瀨凞猪甁皂皞益礰礼神祥福竧靖精綠緖羽荢﨟薰蘒﨡蠇諸",
        0x8FF4E6: "譿賴赶﨣﨤逸郞都鄕﨧﨨閒隆﨩霻靍靑飯飼館馞髙魲鶴黑",
    },
    "gb18030": {0xA8BC: "ḿ", 0x8135F437: "\ue7c7"},
    "geostd8": {
        0x83: UNDEFINED,
        0x88: UNDEFINED,
        0x8A: UNDEFINED,
        0x8C: UNDEFINED,
        0x8E: UNDEFINED,
        0x98: UNDEFINED * 3,
        0x9C: UNDEFINED,
        0x9E: UNDEFINED * 2,
        0xC0: "აბგდევზჱთიკლმნჲოპჟრსტჳუფქღყშჩცძწჭხჴჯჰჵ\ufffe\ufffe\ufffe\ufffe\ufffe",
        0xEB: UNDEFINED * 11,
        0xF6: "\ufffe\ufffe\ufffe\ufffe\ufffe\ufffe\ufffe№\ufffe\ufffe",
    },
    "greek": {0xA1: "ʽʼ"},
    "hebrew": {0xAF: "‾"},
    "keybcs2": {
        0x80: "Č",
        0x83: "ď",
        0x85: "ĎŤčěĚĹÍľĺ",
        0x8F: "Á",
        0x91: "žŽ",
        0x95: "ÓůÚý",
        0x9B: "ŠĽÝŘť",
        0xA4: "ňŇŮÔšřŕŔ",
    },
    "koi8u": {0x95: "•"},
    "latin1": {0x81: "\x81", 0x8D: "\x8d", 0x8F: "\x8f\x90", 0x9D: "\x9d"},
    "sjis": {0x815F: "\\"},
    "swe7": {0x40: "É", 0x5B: "ÄÖÅÜ", 0x60: "é", 0x7B: "äöåü"},
    "tis620": {0xA0: "\ufffd", 0xDB: "\ufffd\ufffd\ufffd\ufffd", 0xFC: "\ufffd\ufffd\ufffd\ufffd"},
    "ujis": {**_user_defined(), 0xA1C0: "\\"},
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
