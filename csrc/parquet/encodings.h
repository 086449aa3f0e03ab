/* Parquet's encodings. Each decodes only the values that are picked, where its form allows, and
 * none reads on past the last of them. PQ_SLACK bytes after the input must be readable. Guarded. */
#ifndef PQ_ENCODINGS_H
#define PQ_ENCODINGS_H

#include "base/buffer.h"
#include "parquet/thrift.h"
#include "search/text.h"

#define PQ_SLACK 32
#define PQ_MOST_PAGE_BYTES INT32_MAX /* once it is decoded */

typedef enum {
    PQ_PLAIN,
    PQ_PLAIN_DICTIONARY = 2,
    PQ_RLE,
    PQ_DELTA_BINARY_PACKED = 5,
    PQ_DELTA_LENGTH_BYTE_ARRAY,
    PQ_DELTA_BYTE_ARRAY,
    PQ_RLE_DICTIONARY,
    PQ_BYTE_STREAM_SPLIT,
} pq_encoding;

typedef struct {
    const uint32_t *indices; /* rising; NULL for the first `count` */
    int64_t count;
} pq_picks;

BS_INLINE int64_t pq_pick(pq_picks picks, int64_t i) {
    return picks.indices ? picks.indices[i] : i;
}

/* How many values there must be. */
BS_INLINE int64_t pq_reach(pq_picks picks) {
    return picks.count ? pq_pick(picks, picks.count - 1) + 1 : 0;
}

/* Empties the buffer, and gives room for that many items and the slack. */
void *pq_room(bs_buffer *buffer, int64_t count, int64_t width);

/* Copies values from an array that is known to hold them. Here the picks may be in any order. */
void pq_copy_picks(const uint8_t *values, int64_t width, pq_picks picks, uint8_t *out);

void pq_plain_bits(pq_cursor *in, pq_picks picks, uint32_t *out);
void pq_plain_texts(pq_cursor *in, pq_picks picks, bs_text *out);
void pq_split_streams(pq_cursor *in, int64_t width, pq_picks picks, uint8_t *out);

/* Runs of one number, mixed with bit-packed ones. */
void pq_hybrid(pq_cursor *in, int64_t bits, pq_picks picks, uint32_t *out);
/* Whether such runs begin with that many times the number 1. */
bool pq_begins_with_ones(pq_cursor in, int64_t count);

/* The first `count` numbers, little-endian and 4 or 8 bytes wide. With `to_end`, the cursor comes
 * to stand after all of them. */
void pq_deltas(pq_cursor *in, int64_t count, int64_t width, bool to_end, uint8_t *out);

/* These two work in `room`, and the second one's texts lie there. */
void pq_delta_length_texts(pq_cursor *in, pq_picks picks, bs_buffer *room, bs_text *out);
void pq_delta_texts(pq_cursor *in, pq_picks picks, bs_buffer room[3], bs_text *out);

#endif
