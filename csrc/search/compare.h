/* Compares rows with keys: -1, 0 or 1 as the row comes before, with or after the key. */
#ifndef BS_COMPARE_H
#define BS_COMPARE_H

#include "search/kernels.h"

/* One value and key i. The excess is not looked at. */
BS_INLINE int bs_compare_cell(bs_cell cell, bool descending, const bs_values *keys, int64_t i) {
    if (cell.column->layout <= BS_BIT) {
        return bs_compare_codes(bs_cell_code(cell, descending), keys->codes[i]);
    }
    int order =
        bs_compare_texts(bs_cell_text(cell), cell.column->encoding, keys->texts[i], keys->encoding);
    return descending ? -order : order;
}

/* Pairs of a row and the number of a key. */
typedef struct {
    const int64_t *rows, *keys;
    int64_t count;
    int64_t skip; /* leading bytes in which each row is known to equal its key */
} bs_pairs;

/* By that many leading parts, excess and nulls included. The pairs' cache misses overlap. */
void bs_compare_rows(const bs_probe *probe, int part_count, bs_pairs pairs, int64_t *orders);

#endif
