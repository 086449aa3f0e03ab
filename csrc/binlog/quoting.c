#include "binlog/quoting.h"

bool bl_is_utf8(bs_text text) {
    static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    for (int64_t at = 0; at < text.size;) {
        if (text.size - at >= 8 &&
            !(bs_load(text.bytes + at, 8, false) & UINT64_C(0x8080808080808080))) {
            at += 8;
            continue;
        }
        uint32_t point = text.bytes[at++];
        if (point < 0x80) {
            continue;
        }
        int more = (point >= 0xC0) + (point >= 0xE0) + (point >= 0xF0);
        if (!more || point >= 0xF8 || more > text.size - at) {
            return false;
        }
        point &= 0x3FU >> more;
        for (int i = 0; i < more; i++, at++) {
            if (text.bytes[at] >> 6 != 2) {
                return false;
            }
            point = point << 6 | (text.bytes[at] & 0x3F);
        }
        if (point < lowest[more] || point > 0x10FFFF || point >> 11 == 0x1B) {
            return false;
        }
    }
    return true;
}

void bl_put_sql_double(bs_buffer *out, double number) {
    int64_t start = out->size;
    bs_put_double(out, number);
    bs_put(out, "e0", memchr(out->bytes + start, 'e', (size_t)(out->size - start)) ? 0 : 2);
}

void bl_put_sql_bytes(bs_buffer *out, bs_text bytes) {
    bs_put_words(out, "X'");
    bs_put_hex(out, bytes.bytes, bytes.size);
    bs_put_char(out, '\'');
}

void bl_put_sql_text(bs_buffer *out, bs_text text) {
    uint8_t awkward = 0;
    uint8_t quotes = 0;
    for (int64_t i = 0; i < text.size; i++) {
        uint8_t letter = text.bytes[i];
        awkward |= (letter < ' ') | (letter == '\\') | (letter == 0x7F);
        quotes |= letter == '\'';
    }
    for (int64_t i = 1; i < text.size; i++) { /* the controls from U+0080 to U+009F */
        awkward |= (text.bytes[i - 1] == 0xC2) & (text.bytes[i] < 0xA0);
    }
    if (awkward || !bl_is_utf8(text)) {
        bs_put_words(out, "_utf8mb4 ");
        bl_put_sql_bytes(out, text);
        return;
    }
    bs_put_char(out, '\'');
    bs_put(out, text.bytes, quotes ? 0 : text.size);
    for (int64_t i = 0; quotes && i < text.size; i++) {
        bs_put(out, "'", text.bytes[i] == '\'');
        bs_put_char(out, text.bytes[i]);
    }
    bs_put_char(out, '\'');
}
