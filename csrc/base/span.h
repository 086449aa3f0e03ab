/* Bounds-checked reading of untrusted bytes, and lists to collect what was read.
 *
 * Readers run guarded. A failed check records why and where, and leaves through bs_abort. */
#ifndef BS_SPAN_H
#define BS_SPAN_H

#include "base/compiler.h"

typedef struct {
    const char *reason;
    int64_t position;
} bs_problem;

/* Positions count from base, and may lie from start up to stop. */
typedef struct {
    const uint8_t *base;
    int64_t start, stop;
    bs_problem *problem;
} bs_span;

_Noreturn void bs_report(bs_problem *problem, int64_t position, const char *reason);

/* Inline, so that a span needs no address and can stay in registers. */
_Noreturn BS_INLINE void bs_refuse(const bs_span *span, int64_t position, const char *reason) {
    bs_report(span->problem, position, reason);
}

BS_INLINE bool bs_span_holds(const bs_span *span, int64_t position, int64_t size) {
    return position >= span->start && position <= span->stop && size >= 0 &&
           size <= span->stop - position;
}

BS_INLINE bs_span bs_subspan(const bs_span *span, int64_t position, int64_t size,
                             const char *reason) {
    if (BS_UNLIKELY(!bs_span_holds(span, position, size))) {
        bs_refuse(span, position, reason);
    }
    return (bs_span){span->base, position, position + size, span->problem};
}

/* A little-endian signed integer of 1, 2, 4 or 8 bytes. */
BS_INLINE int64_t bs_span_int(const bs_span *span, int64_t position, int64_t width) {
    bs_subspan(span, position, width, "the metadata points outside itself");
    return bs_load_signed(span->base + position, width, BS_BIG_ENDIAN);
}

typedef struct {
    int64_t *items;
    int64_t count, capacity;
} bs_list;

/* Adds that many items, and gives them to be filled in. */
int64_t *bs_list_grow(bs_list *list, int64_t count);
void bs_list_extend(bs_list *list, const int64_t *items, int64_t count);
void bs_list_clear(bs_list *list);

#define BS_APPEND(list, ...)                                                                       \
    bs_list_extend(list, (const int64_t[]){__VA_ARGS__},                                           \
                   sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

#endif
