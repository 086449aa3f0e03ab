/* Shortens a compressed stream to one that is still well formed, and that makes only the first
 * part of the bytes. The codec's library then does less work, and still checks all that it does. */
#ifndef PQ_PREFIX_H
#define PQ_PREFIX_H

#include "base/compiler.h"

typedef struct {
    uint8_t *bytes; /* 8 more must be readable */
    int64_t size;
} pq_stream;

/* `size` is what the whole stream makes, and about `wanted` of that is to stay. Each edits the
 * stream in place, or else leaves it as it is and gives false. */
bool pq_shorten_snappy(pq_stream *stream, int64_t size, int64_t wanted);
bool pq_shorten_zstd(pq_stream *stream, int64_t size, int64_t wanted);

#endif
