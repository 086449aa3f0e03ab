/* Bytes that grow at their end. Running out of memory aborts, so writers run guarded. */
#ifndef BS_BUFFER_H
#define BS_BUFFER_H

#include "base/compiler.h"

typedef struct {
    uint8_t *bytes;
    int64_t size, capacity;
} bs_buffer;

void bs_buffer_grow(bs_buffer *buffer, int64_t more);
void bs_buffer_clear(bs_buffer *buffer);

/* Adds that many bytes, for the caller to fill. */
BS_INLINE uint8_t *bs_extend(bs_buffer *buffer, int64_t size) {
    if (BS_UNLIKELY(size >= buffer->capacity - buffer->size)) {
        bs_buffer_grow(buffer, size);
    }
    buffer->size += size;
    return buffer->bytes + buffer->size - size;
}

BS_INLINE void bs_put(bs_buffer *buffer, const void *bytes, int64_t size) {
    if (size) {
        memcpy(bs_extend(buffer, size), bytes, (size_t)size);
    }
}

BS_INLINE void bs_put_char(bs_buffer *buffer, int letter) {
    *bs_extend(buffer, 1) = (uint8_t)letter;
}

BS_INLINE void bs_put_words(bs_buffer *buffer, const char *words) {
    bs_put(buffer, words, (int64_t)strlen(words));
}

/* In decimal, with zeros in front up to that many digits. */
void bs_put_unsigned(bs_buffer *buffer, uint64_t number, int digits);
void bs_put_signed(bs_buffer *buffer, int64_t number);
/* The fewest digits that read back as the same double, always with a point or an exponent. */
void bs_put_double(bs_buffer *buffer, double number);
/* The same, quickly, if it is under 10^9 and has up to six decimals. Otherwise false. */
bool bs_put_short_double(bs_buffer *buffer, double number);
void bs_put_hex(bs_buffer *buffer, const uint8_t *bytes, int64_t size);
void bs_put_json_string(bs_buffer *out, const void *utf8, int64_t size);

#endif
