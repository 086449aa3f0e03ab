/* Copies chosen rows out of a column. A negative row is missing; one past the end is an error. */
#ifndef BS_GATHER_H
#define BS_GATHER_H

#include "os/workers.h"
#include "search/column.h"

BS_INLINE bool bs_are_rows(const int64_t *rows, int64_t count, int64_t row_count) {
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; i++) {
        signs |= (uint64_t)rows[i] | ((uint64_t)row_count - 1 - (uint64_t)rows[i]);
    }
    return !(signs & BS_SIGN);
}

/* Up to BS_BATCH rows, known to exist, of a fixed-width column with no dictionary or bits. A
 * missing row gets the fill, or aborts with BS_NO_SUCH_ROW if that is NULL. Guarded. */
void bs_gather_plain(const bs_column *column, const int64_t *rows, int64_t count,
                     const uint8_t *fill, bool cold, uint8_t *values);

typedef struct {
    const bs_column *column;
    const int64_t *rows; /* NULL for the rows in turn, from first on */
    int64_t first, count;
    bool *valid; /* false for a null or a missing row. For fixed values, it may be NULL. */
} bs_selection;

/* Values as stored, a byte for each bit, and zeros where not valid. */
bs_status bs_gather_fixed(const bs_selection *selection, const bs_runner *runner, uint8_t *values);

/* Strings take two steps: find them and sum their lengths into count + 1 offsets, then copy. */
bs_status bs_measure_texts(const bs_selection *selection, const bs_runner *runner, bs_text *texts,
                           int64_t *offsets);
bs_status bs_copy_texts(const bs_selection *selection, const bs_runner *runner,
                        const bs_text *texts, const int64_t *offsets, uint8_t *heap);

typedef struct {
    const bs_column *column;
    int64_t row; /* known to exist */
    uint8_t *bytes;
    int64_t capacity; /* at least 8 */
    int64_t size;     /* out: above the capacity where it does not fit. A null leaves it alone. */
} bs_cell_copy;

/* A number as it is stored, or the bytes that a string stands for. */
bs_status bs_copy_cell(bs_cell_copy *copy);

/* Reads every offset, view and dictionary code, as a program that trusts them will. */
bs_status bs_check_column(const bs_column *column, const bs_runner *runner);

#endif
