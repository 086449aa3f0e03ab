/* Walks a Parquet footer into flat lists, as formats.h describes. Of a column chunk it notes only
 * where its metadata lies, so that a column costs next to nothing until it is read. Guarded. */
#ifndef PQ_FOOTER_H
#define PQ_FOOTER_H

#include "formats/formats.h"

typedef enum {
    PQ_BOOLEAN,
    PQ_INT32,
    PQ_INT64,
    PQ_INT96,
    PQ_FLOAT,
    PQ_DOUBLE,
    PQ_BYTE_ARRAY,
    PQ_FIXED_BYTES,
} pq_physical;

typedef struct {
    int64_t first_row, rows;
    int64_t file_start, file_stop;
} pq_group;

enum {
    /* For each column of the table: name (2), its first leaf, is flat, holds INT96, is required,
     * field id, physical type, its length, converted type, scale, precision, logical type and its
     * two parameters. A missing number is -1. */
    PQ_COLUMNS,
    PQ_GROUPS, /* a pq_group for each row group */
    PQ_CHUNKS, /* for each row group and leaf, the position of its ColumnChunk */
    PQ_PAIRS,  /* key (2), value (2) */
    PQ_FILE,   /* leaves, the schema's start and stop, and the pairs' start and stop */
};

/* Where the lists describe a file already, this adds its row groups to that one's, and aborts with
 * BS_UNSUPPORTED unless its schema and pairs are the same. */
void pq_walk_footer(const bs_span *file, bs_list lists[BS_FORMAT_LISTS]);

#endif
