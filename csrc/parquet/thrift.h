/* Thrift's compact protocol, in which Parquet stores its metadata. Guarded. */
#ifndef PQ_THRIFT_H
#define PQ_THRIFT_H

#include "base/span.h"

#define PQ_ABSENT INT64_MIN

typedef struct {
    bs_span span;
    int64_t at;
} pq_cursor;

/* Passes over that many bytes, and gives their address. */
BS_INLINE const uint8_t *pq_take(pq_cursor *cursor, int64_t size) {
    bs_subspan(&cursor->span, cursor->at, size, "it ends too early");
    cursor->at += size;
    return cursor->span.base + cursor->at - size;
}

BS_INLINE uint64_t pq_varint(pq_cursor *cursor) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint64_t byte = *pq_take(cursor, 1);
        value |= (byte & 0x7F) << shift;
        if (byte < 0x80) {
            return value;
        }
    }
    bs_refuse(&cursor->span, cursor->at, "a number does not end");
}

BS_INLINE int64_t pq_zigzag(pq_cursor *cursor) {
    uint64_t value = pq_varint(cursor);
    return (int64_t)(value >> 1 ^ -(value & 1));
}

BS_INLINE void pq_require(const pq_cursor *cursor, bool condition, const char *otherwise) {
    if (BS_UNLIKELY(!condition)) {
        bs_refuse(&cursor->span, cursor->at, otherwise);
    }
}

BS_INLINE pq_cursor pq_moved(const pq_cursor *cursor, int64_t position) {
    return (pq_cursor){cursor->span, position};
}

typedef struct {
    int64_t id; /* 0 before the first field */
    int type;
} pq_field;

/* Steps to the value of a struct's next field. False at the struct's end. */
bool pq_next_field(pq_cursor *cursor, pq_field *field);
void pq_skip_field(pq_cursor *cursor, const pq_field *field);
void pq_skip_struct(pq_cursor *cursor);

/* The letter for a field's type: i for integers and booleans, b for bytes, l for lists and s for
 * structs. */
char pq_kind_of(const pq_field *field);

/* Reads a struct. `kinds` has a letter for each field from 1 on, and `values` gets that field's
 * number, or else its position. A field that is missing or of another kind is PQ_ABSENT. */
void pq_read_struct(pq_cursor *cursor, const char *kinds, int64_t *values);

/* Reads the head of a list of structs, and gives their number. */
int64_t pq_begin_structs(pq_cursor *cursor);

/* The bytes of the value at that position. */
bs_span pq_bytes_at(const pq_cursor *cursor, int64_t position);

#endif
