/* As much of FlatBuffers as Arrow and Feather metadata need. */
#ifndef BS_FLATBUFFER_H
#define BS_FLATBUFFER_H

#include "base/span.h"

typedef struct {
    const bs_span *span;
    int64_t position; /* 0 for a table that is absent, all of whose fields are too */
} fb_table;

typedef struct {
    int64_t position, count;
} fb_vector;

BS_INLINE int64_t fb_follow(const bs_span *span, int64_t position) {
    return position + (bs_span_int(span, position, 4) & 0xFFFFFFFF);
}

BS_INLINE fb_table fb_root(const bs_span *span) {
    return (fb_table){span, fb_follow(span, span->start)};
}

/* Where a field lies, or 0 if it is absent. */
BS_INLINE int64_t fb_field(fb_table table, int64_t slot) {
    if (!table.position) {
        return 0;
    }
    int64_t layout = table.position - bs_span_int(table.span, table.position, 4);
    if (4 + 2 * slot >= (bs_span_int(table.span, layout, 2) & 0xFFFF)) {
        return 0;
    }
    int64_t offset = bs_span_int(table.span, layout + 4 + 2 * slot, 2) & 0xFFFF;
    return offset ? table.position + offset : 0;
}

BS_INLINE int64_t fb_int(fb_table table, int64_t slot, int64_t width, int64_t absent) {
    int64_t field = fb_field(table, slot);
    return field ? bs_span_int(table.span, field, width) : absent;
}

BS_INLINE fb_table fb_child(fb_table table, int64_t slot) {
    int64_t field = fb_field(table, slot);
    return (fb_table){table.span, field ? fb_follow(table.span, field) : 0};
}

/* A string is a vector of 1-byte items, and a vector of tables has 4-byte items. */
BS_INLINE fb_vector fb_items(fb_table table, int64_t slot, int64_t item_bytes) {
    int64_t start = fb_child(table, slot).position;
    if (!start) {
        return (fb_vector){0, 0};
    }
    int64_t count = bs_span_int(table.span, start, 4);
    bs_subspan(table.span, start + 4, count * item_bytes, "a list runs past the metadata");
    return (fb_vector){start + 4, count};
}

BS_INLINE fb_table fb_table_at(const bs_span *span, fb_vector tables, int64_t i) {
    return (fb_table){span, fb_follow(span, tables.position + 4 * i)};
}

#endif
