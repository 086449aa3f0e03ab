"""Where the servers' character sets differ from the nearest of Python's codecs.

Each text gives the characters of consecutive codes, as the servers' CONVERT does.
"""

UNDEFINED = "\ufffe"  # as codecs.charmap_decode marks a code with no character


def _user_defined() -> dict[int, str]:
    """The last ten rows of each plane of EUC-JP stand for Unicode's private use area."""
    rows = [plane | row << 8 | 0xA1 for plane in (0, 0x8F0000) for row in range(0xF5, 0xFF)]
    return {
        first: "".join(chr(0xE000 + 94 * row + cell) for cell in range(94))
        for row, first in enumerate(rows)
    }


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
