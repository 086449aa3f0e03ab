/* Brings a page's bytes into memory: read, checked and decompressed. Guarded. */
#ifndef PQ_BODY_H
#define PQ_BODY_H

#include "parquet/encodings.h"
#include "parquet/pages.h"

typedef enum {
    PQ_UNCOMPRESSED,
    PQ_SNAPPY,
    PQ_GZIP,
    PQ_LZO,
    PQ_BROTLI,
    PQ_HADOOP_LZ4,
    PQ_ZSTD,
    PQ_LZ4,
    PQ_CODEC_COUNT,
} pq_codec;

typedef struct {
    const uint8_t *bytes;
    int descriptor; /* of the same bytes, or negative. Reading is quicker than a first touch. */
    /* Gives how many bytes it made, up to the size, or else -1. Neither lies in a mapping. */
    int64_t (*decompress)(void *context, pq_codec codec, bs_text input, uint8_t *output,
                          int64_t size);
    void *context;
    bs_remote *remote; /* in place of the bytes and the descriptor, or NULL */
} pq_source;

typedef struct {
    bs_buffer stored, unpacked;
    int64_t stored_start, stored_stop; /* the bytes of the file that are at hand */
    pq_header header;
    pq_cursor levels; /* version 2 keeps them apart; in version 1 they lead the values */
    pq_cursor values;
    bool is_partial; /* the values end early, and most likely after the last one wanted */
} pq_body;

/* Reads the bytes of several pages at once. */
void pq_read_ahead(pq_body *body, const pq_source *source, int64_t start, int64_t stop);

#define PQ_ALL_VALUES INT32_MAX

/* `reach` is how many of the page's values lead up to the last one wanted. */
void pq_load_body(pq_body *body, const pq_source *source, pq_place place, int64_t codec,
                  int64_t reach, bs_problem *problem);

#endif
