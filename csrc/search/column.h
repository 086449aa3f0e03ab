/* The one description of a column that every format ends in, and access to its cells.
 *
 * Offsets and dictionary codes are checked as they are read, so reading runs guarded. */
#ifndef BS_COLUMN_H
#define BS_COLUMN_H

#include "os/guard.h"
#include "search/code.h"
#include "search/text.h"

#define BS_LAYOUTS(X)                                                                              \
    X(UNSIGNED)                                                                                    \
    X(SIGNED)                                                                                      \
    X(TIME) /* signed, with the smallest int64 as NaT */                                           \
    X(FLOAT)                                                                                       \
    X(BIT)                                                                                         \
    X(FIXED)       /* bytes, all of which count */                                                 \
    X(PADDED)      /* bytes, padded with zeros */                                                  \
    X(UCS4)        /* code points, padded with zeros */                                            \
    X(WIDE_SIGNED) /* an integer of 16 or 32 bytes */                                              \
    X(OFFSETS)     /* offsets of 4 or 8 bytes into a heap */                                       \
    X(VIEWS)       /* Arrow's 16-byte views */

#define BS_LAYOUT_ID(name) BS_##name,
typedef enum { BS_LAYOUTS(BS_LAYOUT_ID) BS_LAYOUT_COUNT } bs_layout;

typedef struct {
    int64_t first, stop; /* rows of the column; never empty */
    const uint8_t *data;
    int64_t stride;
    const uint8_t *validity; /* NULL where no row is null */
    int64_t first_bit;       /* in validity, and in the data of BS_BIT */
    /* BS_OFFSETS: the bytes. BS_VIEWS: heap_size pairs of int64, each an address and a size. */
    const uint8_t *heap;
    int64_t heap_size;
    int64_t dictionary_first, dictionary_rows;
} bs_chunk;

typedef struct bs_column {
    bs_layout layout;
    int64_t width;
    bool swap;
    const struct bs_column *dictionary; /* where set, this column holds its row numbers */
    const bs_chunk *chunks;
    int64_t chunk_count;

    /* Derived by bs_column_finish. */
    int64_t rows;
    bool nullable;
    bool dense; /* every stride is the width */
    bs_form_id form;
    bs_coding coding[2]; /* ascending, descending */
    bs_encoding encoding;
    int bucket_shift;
    int32_t *bucket_chunks; /* the chunk of row (bucket << bucket_shift); NULL for one chunk */
} bs_column;

/* Takes the number (stored >> shift) of that many bits, or all of it when bits is 0. */
bs_status bs_column_finish(bs_column *column, int shift, int bits);
void bs_column_clear(bs_column *column);

/* The column that says what type the values have. */
BS_INLINE const bs_column *bs_values_of(const bs_column *column) {
    return column->dictionary ? column->dictionary : column;
}

BS_INLINE bool bs_is_number(const bs_column *column) {
    return bs_values_of(column)->layout <= BS_BIT;
}

BS_INLINE bool bs_has_nan(const bs_column *column) {
    return bs_values_of(column)->layout == BS_TIME || bs_values_of(column)->layout == BS_FLOAT;
}

/* Numbers that lie at data + row * stride, which the kernels read directly. */
BS_INLINE bool bs_is_plain_number(const bs_column *column) {
    return !column->dictionary && column->layout < BS_BIT;
}

BS_INLINE bs_form bs_form_of(const bs_column *column) {
    return (bs_form){column->layout == BS_FLOAT, column->width, column->swap};
}

const bs_chunk *bs_bisect_chunks(const bs_column *column, int64_t row);

BS_INLINE const bs_chunk *bs_chunk_of(const bs_column *column, int64_t row) {
    if (!column->bucket_chunks) {
        return column->chunks;
    }
    const bs_chunk *chunk = column->chunks + column->bucket_chunks[row >> column->bucket_shift];
    chunk += row >= chunk->stop;
    return BS_UNLIKELY(row >= chunk->stop) ? bs_bisect_chunks(column, row) : chunk;
}

BS_INLINE const uint8_t *bs_row_address(const bs_chunk *chunk, int64_t row) {
    /* In integers, as a chunk with no rows may have no address. */
    return (const uint8_t *)((uintptr_t)chunk->data +
                             (uintptr_t)((row - chunk->first) * chunk->stride));
}

BS_INLINE bool bs_row_bit(const bs_chunk *chunk, const uint8_t *bits, int64_t row) {
    int64_t bit = chunk->first_bit + row - chunk->first;
    return bits[bit >> 3] >> (bit & 7) & 1;
}

typedef struct {
    const bs_column *column;
    const bs_chunk *chunk;
    int64_t row;
} bs_cell;

/* Finds where a row's value lies, through the dictionary if there is one. False for a null. */
BS_INLINE bool bs_find_cell(const bs_column *column, int64_t row, bs_cell *cell) {
    for (;;) {
        const bs_chunk *chunk = bs_chunk_of(column, row);
        *cell = (bs_cell){column, chunk, row};
        if (chunk->validity && !bs_row_bit(chunk, chunk->validity, row)) {
            return false;
        }
        if (!column->dictionary) {
            return true;
        }
        const uint8_t *at = bs_row_address(chunk, row);
        uint64_t entry = column->layout == BS_UNSIGNED
                             ? bs_load(at, column->width, column->swap)
                             : (uint64_t)bs_load_signed(at, column->width, column->swap);
        if (entry >= (uint64_t)chunk->dictionary_rows) {
            bs_abort(BS_CORRUPT);
        }
        row = chunk->dictionary_first + (int64_t)entry;
        column = column->dictionary;
    }
}

BS_INLINE uint64_t bs_cell_code(bs_cell cell, bool descending) {
    const bs_column *column = cell.column;
    bs_coding coding = column->coding[descending];
    if (column->layout == BS_BIT) {
        return bs_row_bit(cell.chunk, cell.chunk->data, cell.row) ^ coding.flip;
    }
    return bs_code_at(bs_row_address(cell.chunk, cell.row), bs_form_of(column), coding);
}

BS_INLINE bs_text bs_text_in_heap(const uint8_t *heap, int64_t size, int64_t start, int64_t stop) {
    if (BS_UNLIKELY((uint64_t)start > (uint64_t)stop || (uint64_t)stop > (uint64_t)size)) {
        bs_abort(BS_CORRUPT);
    }
    return (bs_text){heap + start, stop - start};
}

BS_INLINE bs_text bs_viewed_text(const bs_chunk *chunk, const uint8_t *view, bool swap) {
    int64_t size = (int64_t)bs_load(view, 4, swap);
    if (size <= 12) {
        return (bs_text){view + 4, size};
    }
    int64_t buffer = (int64_t)bs_load(view + 8, 4, swap);
    int64_t start = (int64_t)bs_load(view + 12, 4, swap);
    if (buffer >= chunk->heap_size) {
        bs_abort(BS_CORRUPT);
    }
    const uint8_t *pair = chunk->heap + 16 * buffer;
    return bs_text_in_heap((const uint8_t *)(uintptr_t)bs_load(pair, 8, false),
                           (int64_t)bs_load(pair + 8, 8, false), start, start + size);
}

BS_INLINE bs_text bs_text_at(const bs_column *column, const bs_chunk *chunk, const uint8_t *at) {
    bs_text stored = {at, column->width};
    switch (column->layout) {
    case BS_OFFSETS:
        return column->width == 4 ? bs_text_in_heap(chunk->heap, chunk->heap_size,
                                                    bs_load_signed(at, 4, column->swap),
                                                    bs_load_signed(at + 4, 4, column->swap))
                                  : bs_text_in_heap(chunk->heap, chunk->heap_size,
                                                    bs_load_signed(at, 8, column->swap),
                                                    bs_load_signed(at + 8, 8, column->swap));
    case BS_VIEWS:
        return bs_viewed_text(chunk, at, column->swap);
    case BS_PADDED:
        return bs_strip_padding(stored, 1);
    case BS_UCS4:
        return bs_strip_padding(stored, 4);
    default:
        return stored;
    }
}

BS_INLINE bs_text bs_cell_text(bs_cell cell) {
    return bs_text_at(cell.column, cell.chunk, bs_row_address(cell.chunk, cell.row));
}

BS_INLINE bs_text bs_text_or_empty(const bs_column *column, int64_t row) {
    bs_cell cell;
    return bs_find_cell(column, row, &cell) ? bs_cell_text(cell) : (bs_text){0};
}

/* The codes of count rows from first on. What a null row gets is unspecified. */
void bs_read_codes(const bs_column *column, bool descending, int64_t first, int64_t count,
                   uint64_t *codes);

/* The first row from there on that is valid, or null; the row count if there is none. */
int64_t bs_next_row(const bs_column *column, int64_t row, bool valid);

#endif
