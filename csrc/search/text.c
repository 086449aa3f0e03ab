#include "search/text.h"

static bool is_ucs4(bs_encoding encoding) {
    return encoding == BS_AS_UCS4 || encoding == BS_AS_UCS4_SWAPPED;
}

BS_INLINE uint64_t point_at(bs_text text, bs_encoding encoding, int64_t at) {
    return bs_load(text.bytes + at, 4, encoding == BS_AS_UCS4_SWAPPED);
}

BS_INLINE int encode_utf8(uint64_t point, uint8_t out[4]) {
    if (point < 0x80) {
        out[0] = (uint8_t)point;
        return 1;
    }
    int size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (int i = size - 1; i > 0; i--, point >>= 6) {
        out[i] = (uint8_t)(0x80 | (point & 0x3F));
    }
    out[0] = (uint8_t)((0xF00U >> size) | point);
    return size;
}

static int64_t read_ucs4(bs_text text, bs_encoding encoding, int64_t skip, uint8_t *out,
                         int64_t capacity) {
    int64_t length = -skip;
    for (int64_t at = 0; at < text.size && length <= capacity; at += 4) {
        uint64_t point = point_at(text, encoding, at);
        if (point < 0x80 && out && (uint64_t)length < (uint64_t)capacity) {
            out[length++] = (uint8_t)point;
            continue;
        }
        uint8_t utf8[4];
        int size = encode_utf8(point, utf8);
        for (int i = 0; i < size; i++, length++) {
            if (out && length >= 0 && length < capacity) {
                out[length] = utf8[i];
            }
        }
    }
    return bs_max(length, 0);
}

int64_t bs_text_read(bs_text text, bs_encoding encoding, int64_t skip, uint8_t *out,
                     int64_t capacity) {
    if (is_ucs4(encoding)) {
        return read_ucs4(text, encoding, skip, out, capacity);
    }
    int64_t length = bs_max(text.size - skip, 0);
    int64_t copied = bs_min(length, capacity);
    if (encoding == BS_AS_SIGNED_LITTLE) {
        for (int64_t i = 0; i < copied; i++) {
            out[i] = text.bytes[text.size - 1 - skip - i];
        }
    } else if (copied) {
        memcpy(out, text.bytes + skip, (size_t)copied);
    }
    if (encoding != BS_AS_BYTES && copied > 0 && skip == 0) {
        out[0] ^= 0x80;
    }
    return length;
}

int64_t bs_text_length(bs_text text, bs_encoding encoding) {
    return is_ucs4(encoding) ? read_ucs4(text, encoding, 0, NULL, INT64_MAX) : text.size;
}

int64_t bs_text_shared(bs_text a, bs_text b, bs_encoding encoding, int64_t limit) {
    enum { STEP = 64 };
    for (int64_t done = 0; done < limit; done += STEP) {
        uint8_t left[STEP] = {0};
        uint8_t right[STEP] = {0};
        int64_t size = bs_min(bs_text_read(a, encoding, done, left, STEP),
                              bs_text_read(b, encoding, done, right, STEP));
        for (int64_t i = 0; i < STEP; i++) {
            if (i == size || left[i] != right[i]) {
                return bs_min(done + i, limit);
            }
        }
    }
    return limit;
}

static int compare_ucs4_with_bytes(bs_text wide, bs_encoding encoding, bs_text narrow) {
    int64_t done = 0;
    for (int64_t shared = bs_min(wide.size / 4, narrow.size); done < shared; done++) {
        uint64_t point = point_at(wide, encoding, 4 * done);
        if (point != narrow.bytes[done] || point >= 0x80) {
            break;
        }
    }
    for (int64_t at = 4 * done; at < wide.size; at += 4) {
        uint8_t utf8[4];
        int size = encode_utf8(point_at(wide, encoding, at), utf8);
        for (int i = 0; i < size; i++, done++) {
            if (done == narrow.size) {
                return 1;
            }
            if (utf8[i] != narrow.bytes[done]) {
                return bs_compare_codes(utf8[i], narrow.bytes[done]);
            }
        }
    }
    return -(done < narrow.size);
}

int bs_compare_encoded(bs_text a, bs_encoding a_encoding, bs_text b, bs_encoding b_encoding) {
    if (is_ucs4(a_encoding) && is_ucs4(b_encoding)) {
        for (int64_t at = 0; at < bs_min(a.size, b.size); at += 4) {
            int order = bs_compare_codes(point_at(a, a_encoding, at), point_at(b, b_encoding, at));
            if (order) {
                return order;
            }
        }
        return bs_compare_codes((uint64_t)a.size, (uint64_t)b.size);
    }
    if (is_ucs4(a_encoding)) {
        return compare_ucs4_with_bytes(a, a_encoding, b);
    }
    if (is_ucs4(b_encoding)) {
        return -compare_ucs4_with_bytes(b, b_encoding, a);
    }
    uint8_t left[BS_MAX_SIGNED_BYTES] = {0};
    uint8_t right[BS_MAX_SIGNED_BYTES] = {0};
    bs_text_read(a, a_encoding, 0, left, sizeof left);
    bs_text_read(b, b_encoding, 0, right, sizeof right);
    int order = memcmp(left, right, sizeof left);
    return (order > 0) - (order < 0);
}
