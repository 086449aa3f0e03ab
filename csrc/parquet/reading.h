/* One call's work on a column: finding the pages that hold some rows, and decoding them at once. */
#ifndef PQ_READING_H
#define PQ_READING_H

#include "os/workers.h"
#include "parquet/decode.h"

/* A page that is wanted. */
typedef struct {
    pq_chunk *chunk;
    int64_t page;
    int64_t reach;                  /* how many of its rows lead up to the last one wanted */
    int64_t first_pick, pick_count; /* in the reading's picks */
    int64_t cut_rows;
    /* The caller settles these, and gives the piece its rows and its data. */
    bool is_at_hand, is_kept;
    bool is_picked; /* so the piece has just the picks, and not all the leading rows */
    pq_piece piece;
} pq_want;

/* Some rows of a wanted page, in the order of the result. */
typedef struct {
    int64_t want, offset, rows;
} pq_cut;

typedef struct {
    const pq_column *column;
    const pq_type *type;
    pq_source source;
    bs_buffer wants, cuts, picks; /* of pq_want, pq_cut and uint32_t */
    pq_finder finder;
} pq_reading;

BS_INLINE pq_want *pq_wants(const pq_reading *reading, int64_t *count) {
    *count = reading->wants.size / (int64_t)sizeof(pq_want);
    return (pq_want *)reading->wants.bytes;
}

BS_INLINE pq_place pq_place_of(const pq_want *want) { return want->chunk->pages[want->page]; }

/* The room that its piece needs. */
BS_INLINE int64_t pq_data_bytes(const pq_reading *reading, const pq_want *want) {
    int64_t items = want->piece.rows + (reading->type->conversion == PQ_TO_HEAP);
    return want->is_at_hand ? 0 : items * reading->type->width;
}

/* Notes the cuts too. Guarded. */
void pq_want_run(pq_reading *reading, int64_t start, int64_t stop);

/* Wants rows[order[0]], rows[order[1]] and so on, which never fall. The order may be NULL. Negative
 * rows are passed over. Guarded. */
void pq_want_rows(pq_reading *reading, const int64_t *rows, const int64_t *order, int64_t count);

/* Where each of the same rows lies in the pieces, laid end to end; -1 for a negative one. */
void pq_place_rows(const pq_reading *reading, const int64_t *rows, const int64_t *order,
                   int64_t count, int64_t *places);

/* Decodes the pages that are not at hand. Those of a remote file are asked for together. */
bs_status pq_decode_wants(pq_reading *reading, const bs_runner *runner);

#endif
