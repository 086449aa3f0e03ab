#include "parquet/thrift.h"

#define MOST_DEPTH 32

enum { YES = 1, NO, BYTE, I16, I32, I64, DOUBLE, BYTES, LIST, SET, MAP, STRUCT, UUID };

BS_INLINE bool next_field(pq_cursor *cursor, pq_field *field) {
    uint8_t head = *pq_take(cursor, 1);
    if (!head) {
        return false;
    }
    field->type = head & 15;
    field->id = head >> 4 ? field->id + (head >> 4) : (int16_t)pq_zigzag(cursor);
    return true;
}

bool pq_next_field(pq_cursor *cursor, pq_field *field) { return next_field(cursor, field); }

static int64_t item_count(pq_cursor *cursor, uint64_t count) {
    pq_require(cursor, count <= (uint64_t)(cursor->span.stop - cursor->at),
               "a list is longer than the file could hold");
    return (int64_t)count;
}

static int64_t begin_list(pq_cursor *cursor, int *type) {
    uint8_t head = *pq_take(cursor, 1);
    *type = head & 15;
    return item_count(cursor, head >> 4 == 15 ? pq_varint(cursor) : (uint64_t)(head >> 4));
}

static void skip_container(pq_cursor *cursor, int type, int depth);

/* A boolean takes a byte only as an item; a field has it in its type. */
BS_INLINE void skip(pq_cursor *cursor, int type, bool is_item, int depth) {
    if (type >= I16 && type <= I64) {
        pq_varint(cursor);
    } else if (type == BYTES) {
        pq_take(cursor, (int64_t)pq_varint(cursor));
    } else if (type >= LIST && type <= STRUCT) {
        skip_container(cursor, type, depth + 1);
    } else {
        pq_require(cursor, type >= YES && type <= UUID, "the metadata has an unknown type");
        pq_take(cursor, type == UUID ? 16 : type == DOUBLE ? 8 : type == BYTE || is_item);
    }
}

static void skip_container(pq_cursor *cursor, int type, int depth) {
    pq_require(cursor, depth < MOST_DEPTH, "the metadata is nested too deeply");
    if (type == STRUCT) {
        for (pq_field field = {0}; next_field(cursor, &field);) {
            skip(cursor, field.type, false, depth);
        }
    } else if (type == MAP) {
        int64_t count = item_count(cursor, pq_varint(cursor));
        int types = count ? *pq_take(cursor, 1) : 0;
        for (int64_t i = 0; i < 2 * count; i++) {
            skip(cursor, i % 2 ? types & 15 : types >> 4, true, depth);
        }
    } else {
        for (int64_t count = begin_list(cursor, &type); count; count--) {
            skip(cursor, type, true, depth);
        }
    }
}

void pq_skip_field(pq_cursor *cursor, const pq_field *field) {
    skip(cursor, field->type, false, 0);
}

void pq_skip_struct(pq_cursor *cursor) { skip_container(cursor, STRUCT, 0); }

char pq_kind_of(const pq_field *field) { return "?iiiiii?bl??s???"[field->type]; }

void pq_read_struct(pq_cursor *cursor, const char *kinds, int64_t *values) {
    int64_t count = (int64_t)strlen(kinds);
    for (int64_t i = 0; i < count; i++) {
        values[i] = PQ_ABSENT;
    }
    for (pq_field field = {0}; next_field(cursor, &field);) {
        char kind = pq_kind_of(&field);
        if (field.id < 1 || field.id > count || kind != kinds[field.id - 1]) {
            pq_skip_field(cursor, &field);
        } else if (kind != 'i') {
            values[field.id - 1] = cursor->at;
            pq_skip_field(cursor, &field);
        } else {
            values[field.id - 1] = field.type > BYTE    ? pq_zigzag(cursor)
                                   : field.type == BYTE ? *pq_take(cursor, 1)
                                                        : field.type == YES;
        }
    }
}

int64_t pq_begin_structs(pq_cursor *cursor) {
    int type;
    int64_t count = begin_list(cursor, &type);
    pq_require(cursor, type == STRUCT || !count, "a list holds the wrong type");
    return count;
}

bs_span pq_bytes_at(const pq_cursor *cursor, int64_t position) {
    pq_cursor inner = pq_moved(cursor, position == PQ_ABSENT ? cursor->at : position);
    int64_t size = position == PQ_ABSENT ? 0 : (int64_t)pq_varint(&inner);
    return bs_subspan(&inner.span, inner.at, size, "the metadata points outside itself");
}
