/* Reading a span from its front, in MySQL's encodings. */
#ifndef BL_BYTES_H
#define BL_BYTES_H

#include "base/span.h"
#include "search/text.h"

BS_INLINE int64_t bl_left(const bs_span *span) { return span->stop - span->start; }

BS_INLINE _Noreturn void bl_refuse(const bs_span *span, const char *reason) {
    bs_refuse(span, span->start, reason);
}

BS_INLINE bs_span bl_take_span(bs_span *span, int64_t size) {
    if (BS_UNLIKELY((uint64_t)size > (uint64_t)bl_left(span))) {
        bl_refuse(span, "an event ends before its contents do");
    }
    span->start += size;
    return (bs_span){span->base, span->start - size, span->start, span->problem};
}

BS_INLINE bs_text bl_text_of(bs_span span) {
    return (bs_text){span.base + span.start, bl_left(&span)};
}

BS_INLINE bs_text bl_take(bs_span *span, int64_t size) {
    return bl_text_of(bl_take_span(span, size));
}

BS_INLINE uint64_t bl_little(bs_text text) {
    if (text.size == 8 || text.size == 4) {
        return bs_load(text.bytes, text.size, BS_BIG_ENDIAN);
    }
    uint64_t number = 0;
    for (int64_t i = text.size - 1; i >= 0; i--) {
        number = number << 8 | text.bytes[i];
    }
    return number;
}

BS_INLINE uint64_t bl_big(bs_text text) {
    uint64_t number = 0;
    for (int64_t i = 0; i < text.size; i++) {
        number = number << 8 | text.bytes[i];
    }
    return number;
}

BS_INLINE int64_t bl_sign_extend(uint64_t number, int64_t bytes) {
    uint64_t sign = UINT64_C(1) << (8 * bytes - 1);
    return (int64_t)((number ^ sign) - sign);
}

/* Little-endian, of 0 to 8 bytes. */
BS_INLINE int64_t bl_number(bs_span *span, int64_t bytes) {
    return (int64_t)bl_little(bl_take(span, bytes));
}

/* One byte, or a mark and 2, 3 or 8 more. */
BS_INLINE int64_t bl_packed(bs_span *span) {
    int64_t first = bl_number(span, 1);
    return first < 252 ? first : bl_number(span, first < 254 ? first - 250 : 8);
}

BS_INLINE bool bl_bit(bs_text bits, int64_t i) { return bits.bytes[i >> 3] >> (i & 7) & 1; }

#endif
