/* Where the pages of one flat column lie. Each row group's are found when first needed. Guarded. */
#ifndef PQ_PAGES_H
#define PQ_PAGES_H

#include "formats/remote.h"
#include "parquet/footer.h"
#include "parquet/thrift.h"

typedef enum { PQ_DATA_PAGE, PQ_INDEX_PAGE, PQ_DICTIONARY_PAGE, PQ_DATA_PAGE_V2 } pq_page_type;

typedef struct {
    int64_t type;
    int64_t size, stored_size; /* of the body, and of that as it is in the file */
    int64_t crc;               /* or PQ_ABSENT */
    int64_t values, encoding;
    int64_t level_encoding; /* version 1 */
    int64_t level_bytes[2]; /* version 2: of repetition, and then of definition */
    bool is_compressed;
} pq_header;

pq_header pq_read_header(pq_cursor *cursor);

/* The bytes include the header. It is stored as it is, with the proof of order. */
typedef struct {
    int64_t first_row, rows, start, size;
} pq_place;

/* The pages of a column in one row group. */
typedef struct {
    int64_t group, codec;
    bool is_indexed;     /* whether the file itself lists them */
    pq_place dictionary; /* its size is 0 where there is none; its rows are not known */
    int64_t page_count;
    int64_t coded_pages;   /* about how many of the first need the dictionary, if it is remote */
    _Atomic bool *is_used; /* for each page: whether rows were picked from it lately */
    pq_place pages[];
} pq_chunk;

typedef struct {
    const uint8_t *bytes; /* of the files; or of a remote one, just the footer */
    int64_t size;
    pq_physical physical;
    const pq_group *groups;
    const int64_t *metadata; /* the position of each group's ColumnChunk */
    int64_t group_count;
    const pq_place *known; /* all the pages, if an earlier process has found them */
    int64_t known_count;
    pq_chunk *_Atomic *chunks; /* for each group; NULL until it is needed */
} pq_column;

/* What one call needs to find pages. The caller clears its room. */
typedef struct {
    bs_remote *remote; /* or NULL */
    bs_list found;
    bs_buffer fetched;
    bs_problem problem; /* its position is that of the page, where a page is at fault */
} pq_finder;

/* Threads may share a column. */
pq_chunk *pq_chunk_at(const pq_column *column, int64_t group, pq_finder *finder);

/* Adds what the footer says of a chunk, each as a position and a size: its pages and its index of
 * them, in the file; and its least and its most value, in the column's bytes, or -1 for none. */
void pq_describe_chunk(const pq_column *column, int64_t group, pq_finder *finder);

/* For a row that exists. */
int64_t pq_group_of(const pq_column *column, int64_t row);
int64_t pq_page_of(const pq_place *pages, int64_t count, int64_t row);

#endif
