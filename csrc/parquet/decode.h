/* Decodes some or all rows of a page into a piece that the search can read. Guarded. */
#ifndef PQ_DECODE_H
#define PQ_DECODE_H

#include "parquet/body.h"

#define PQ_CONVERSIONS(X)                                                                          \
    X(UNCONVERTED)                                                                                 \
    X(RESIZED)         /* a signed integer in another width */                                     \
    X(FROM_BIG_ENDIAN) /* a decimal's bytes, which may be few */                                   \
    X(TO_MICROSECONDS) /* from INT96 */                                                            \
    X(TO_NANOSECONDS)                                                                              \
    X(TO_HEAP)  /* int64 offsets and their bytes */                                                \
    X(TO_CODES) /* the numbers of the dictionary's entries */

#define PQ_CONVERSION_ID(name) PQ_##name,
typedef enum { PQ_CONVERSIONS(PQ_CONVERSION_ID) } pq_conversion;

typedef struct {
    pq_physical physical;
    int64_t stored_width; /* 1 for a boolean, and that of a bs_text for a byte array */
    bool is_required;
    pq_conversion conversion;
    int64_t width; /* of what that gives: little-endian values, or offsets */
} pq_type;

typedef struct {
    int64_t rows;
    uint8_t *data; /* the caller's room for the rows, and for offsets one more */
    uint8_t *validity,
        *heap; /* from malloc, or NULL. The caller frees them even after a failure. */
    int64_t heap_size;
} pq_piece;

/* One thread's room to work in. It keeps the last dictionary. */
typedef struct {
    const pq_source *source;
    const pq_type *type;
    bs_problem problem;
    int64_t page_start; /* of the one in hand, for messages */
    pq_body page, dictionary;
    const pq_chunk *dictionary_owner;
    const uint8_t *entries;
    bs_buffer entry_texts, levels, present, codes, values, converted, texts, delta[3];
} pq_decoder;

/* NULL if there is no memory. Freeing takes NULL too. Neither needs the guard. */
pq_decoder *pq_decoder_new(const pq_source *source, const pq_type *type);
void pq_decoder_free(pq_decoder *decoder);

/* The piece has its rows and its data. */
void pq_decode_page(pq_decoder *decoder, const pq_chunk *chunk, pq_place page, pq_picks rows,
                    pq_piece *piece);

/* The entries of a chunk's dictionary of byte arrays. They last until the next page is decoded. */
const bs_text *pq_dictionary_texts(pq_decoder *decoder, const pq_chunk *chunk, int64_t *count);

#endif
