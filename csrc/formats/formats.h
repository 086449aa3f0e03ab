/* Walks the metadata of a file into flat lists of numbers. Text is a position and a size, and
 * every position and size that comes out lies within the file. Guarded. */
#ifndef BS_FORMATS_H
#define BS_FORMATS_H

#include "formats/remote.h"

#define BS_MAX_NESTING 64

enum {
    /* One item: 1 where buffers are big-endian. Then the first and count of the schema's PAIRS. */
    BS_ARROW_SCHEMA,
    /* Parents before children: name (2), type, its parameters (3), its text (2), nullable,
     * children, is a dictionary, its id, index bits, index signed, ordered, PAIRS (first, count).
     */
    BS_ARROW_FIELDS,
    BS_ARROW_PAIRS, /* key (2), value (2) */
    /* In file order: is a dictionary, its id, is a delta, is compressed, version, rows, message
     * start, body start and stop, then the first and count of its NODES, BUFFERS and VARIADICS. */
    BS_ARROW_BATCHES,
    BS_ARROW_NODES,     /* rows, nulls */
    BS_ARROW_BUFFERS,   /* position, size */
    BS_ARROW_VARIADICS, /* data buffers of each view column */
    BS_FORMAT_LISTS,
};

/* The other ways to a file's bytes, and room for them, which the caller clears. */
typedef struct {
    int descriptor;    /* or negative */
    bs_remote *remote; /* or NULL */
    bs_buffer footer, message;
    bs_list expected;
} bs_access;

void bs_walk_arrow_file(const bs_span *file, bs_access *access, bs_list lists[BS_FORMAT_LISTS]);
void bs_walk_arrow_stream(const bs_span *file, bs_access *access, bs_list lists[BS_FORMAT_LISTS]);

/* The footer of a file that ends with the footer's size, in 4 bytes, and then the magic. */
bs_span bs_footer_before(const bs_span *file, bs_access *access, const char *magic);

enum {
    BS_FEATHER_TABLE,   /* version, rows, where the metadata starts */
    BS_FEATHER_COLUMNS, /* name (2), annotation, time unit or is ordered, time zone (2) */
    /* Each column's values, then its levels if it is a category: type, rows, nulls, bytes (2). */
    BS_FEATHER_ARRAYS,
};

void bs_walk_feather(const bs_span *file, bs_access *access, bs_list lists[BS_FORMAT_LISTS]);

#endif
