/* Keys that are not numbers. Each stands for a string of bytes and sorts as that string does. */
#ifndef BS_TEXT_H
#define BS_TEXT_H

#include "base/compiler.h"

typedef enum {
    BS_AS_BYTES,
    BS_AS_UCS4, /* stands for its UTF-8 */
    BS_AS_UCS4_SWAPPED,
    BS_AS_SIGNED_LITTLE, /* stands for its big-endian bytes with the sign bit flipped */
    BS_AS_SIGNED_BIG,
} bs_encoding;

#define BS_MAX_SIGNED_BYTES 32

typedef struct {
    const uint8_t *bytes;
    int64_t size;
} bs_text;

/* Copies up to capacity bytes of the string, from skip on. Returns its length after skip, or some
 * number above capacity where that is more. */
int64_t bs_text_read(bs_text text, bs_encoding encoding, int64_t skip, uint8_t *out,
                     int64_t capacity);
int64_t bs_text_length(bs_text text, bs_encoding encoding);

/* How many leading bytes, up to limit, two strings share. */
int64_t bs_text_shared(bs_text a, bs_text b, bs_encoding encoding, int64_t limit);

int bs_compare_encoded(bs_text a, bs_encoding a_encoding, bs_text b, bs_encoding b_encoding);

/* Up to 8 bytes as a big-endian word, padded with zeros. Reads nothing past the end. */
BS_INLINE uint64_t bs_leading_word(const uint8_t *bytes, int64_t size) {
    if (size >= 8) {
        return bs_load(bytes, 8, !BS_BIG_ENDIAN);
    }
    if (size >= 4) {
        return bs_load(bytes, 4, !BS_BIG_ENDIAN) << 32 |
               bs_load(bytes + size - 4, 4, !BS_BIG_ENDIAN) << (64 - 8 * size);
    }
    if (size <= 0) {
        return 0;
    }
    return (uint64_t)bytes[0] << 56 | (uint64_t)bytes[size / 2] << (56 - 8 * (size / 2)) |
           (uint64_t)bytes[size - 1] << (64 - 8 * size);
}

BS_INLINE bool bs_is_ascii(bs_text text) {
    uint8_t all = 0;
    for (int64_t i = 0; i < text.size; i++) {
        all |= text.bytes[i];
    }
    return all < 0x80;
}

BS_INLINE int bs_compare_codes(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

BS_INLINE bs_text bs_text_after(bs_text text, int64_t skip) {
    skip = bs_min(skip, text.size);
    return (bs_text){(const uint8_t *)((uintptr_t)text.bytes + (uintptr_t)skip), text.size - skip};
}

/* Bytes 8 to 15 as bs_leading_word gives them, with no jump on how many there are. */
BS_INLINE uint64_t bs_second_word(bs_text text) {
    if (text.size < 8) {
        return 0;
    }
    int64_t size = bs_min(text.size, 16);
    int64_t half_shift = 4 * (16 - size); /* a shift by 64 would be undefined */
    return bs_load(text.bytes + size - 8, 8, !BS_BIG_ENDIAN) << half_shift << half_shift;
}

/* -1, 0 or 1. Most strings differ within two words, which takes no call. */
BS_INLINE int bs_compare_bytes(bs_text a, bs_text b) {
    int order =
        4 * bs_compare_codes(bs_leading_word(a.bytes, a.size), bs_leading_word(b.bytes, b.size)) +
        2 * bs_compare_codes(bs_second_word(a), bs_second_word(b));
    int64_t shared = bs_min(a.size, b.size);
    if ((shared > 16) & !order) {
        order = memcmp(a.bytes + 16, b.bytes + 16, (size_t)shared - 16);
        order = 2 * ((order > 0) - (order < 0));
    }
    order += bs_compare_codes((uint64_t)a.size, (uint64_t)b.size);
    return (order > 0) - (order < 0);
}

BS_INLINE bool bs_is_int128(bs_text text, bs_encoding encoding) {
    return encoding == BS_AS_SIGNED_LITTLE && text.size == 16;
}

BS_INLINE __int128 bs_load_int128(const uint8_t *bytes) {
    unsigned __int128 high = bs_load(bytes + 8, 8, BS_BIG_ENDIAN);
    return (__int128)(high << 64 | bs_load(bytes, 8, BS_BIG_ENDIAN));
}

BS_INLINE int bs_compare_int128(const uint8_t *a, const uint8_t *b) {
    return (bs_load_int128(a) > bs_load_int128(b)) - (bs_load_int128(a) < bs_load_int128(b));
}

BS_INLINE int bs_compare_texts(bs_text a, bs_encoding a_encoding, bs_text b,
                               bs_encoding b_encoding) {
    if (bs_is_int128(a, a_encoding) && bs_is_int128(b, b_encoding)) {
        return bs_compare_int128(a.bytes, b.bytes);
    }
    return a_encoding == BS_AS_BYTES && b_encoding == BS_AS_BYTES
               ? bs_compare_bytes(a, b)
               : bs_compare_encoded(a, a_encoding, b, b_encoding);
}

/* The bytes that it stands for, from skip on, in the room if need be. The size is as bs_text_read
 * gives it, and the room holds the capacity and at least 16 bytes. */
BS_INLINE bs_text bs_text_bytes(bs_text text, bs_encoding encoding, int64_t skip, uint8_t *room,
                                int64_t capacity) {
    if (bs_is_int128(text, encoding)) {
        uint64_t words[2] = {bs_load(text.bytes + 8, 8, true), bs_load(text.bytes, 8, true)};
        *words ^= BS_BIG_ENDIAN ? UINT64_C(1) << 63 : 0x80;
        return bs_text_after((bs_text){memcpy(room, words, sizeof words), sizeof words}, skip);
    }
    return encoding == BS_AS_BYTES
               ? bs_text_after(text, skip)
               : (bs_text){room, bs_text_read(text, encoding, skip, room, capacity)};
}

/* Drops the trailing zero units with which NumPy pads fixed-width strings. */
BS_INLINE bs_text bs_strip_padding(bs_text text, int64_t unit) {
    while (text.size >= 8 && !bs_load(text.bytes + text.size - 8, 8, false)) {
        text.size -= 8;
    }
    while (text.size && !bs_load(text.bytes + text.size - unit, unit, false)) {
        text.size -= unit;
    }
    return text;
}

#endif
