/* Finds where keys belong. Every position is confirmed by the rows on both sides of it; where
 * they contradict the index, the work aborts with BS_STALE. */
#ifndef BS_LOCATE_H
#define BS_LOCATE_H

#include "search/kernels.h"

void bs_locate_by_comparing(const bs_probe *probe);

/* For a key that a number kernel could not confirm, as happens where two chunks meet. */
void bs_locate_in_block(const bs_probe *probe, int64_t i, int64_t block);

/* For an index with a roomy chunk. False, with nothing done, unless the keys span few rows. */
bool bs_locate_by_sweeping(const bs_probe *probe);

BS_INLINE void bs_locate(const bs_probe *probe) {
    if (!probe->index->roomy) {
        bs_locate_by_comparing(probe);
    } else {
        const bs_form_kernels *kernels = &bs_kernels->forms[probe->index->parts[0]->form];
        if (probe->count < BS_SWEEP_KEYS || !bs_locate_by_sweeping(probe)) {
            (probe->count == 1 ? kernels->locate_one : kernels->locate)(probe);
        }
    }
    /* A position at either end has only one neighbour, which data that was reversed may fit. */
    const bs_plan *plan = &probe->index->plan;
    if (probe->count > 1 || probe->positions[0] == plan->first ||
        probe->positions[0] == plan->stop) {
        bs_index_check_ends(probe->index);
    }
}

/* -1, 0 or 1 as a value comes before, with or after key i. The excess is not looked at. */
BS_INLINE int bs_compare_cell(bs_cell cell, bool descending, const bs_values *keys, int64_t i) {
    if (cell.column->layout <= BS_BIT) {
        return bs_compare_codes(bs_cell_code(cell, descending), keys->codes[i]);
    }
    int order =
        bs_compare_texts(bs_cell_text(cell), cell.column->encoding, keys->texts[i], keys->encoding);
    return descending ? -order : order;
}

/* The same for a row and the leading parts of key i, excess and nulls included. */
BS_INLINE int bs_compare_row(const bs_index *index, int64_t row, const bs_values *parts,
                             int part_count, int64_t i) {
    for (int part = 0; part < part_count; part++) {
        double excess = bs_excess(&parts[part], i);
        bs_cell cell;
        if (BS_UNLIKELY(isnan(excess))) {
            return -1;
        }
        if (!bs_find_cell(index->parts[part], row, &cell)) {
            return index->plan.nulls_last ? 1 : -1;
        }
        int order = bs_compare_cell(cell, index->plan.descending, &parts[part], i);
        if (BS_UNLIKELY(excess != 0) && !order) {
            return excess > 0 ? -1 : 1;
        }
        if (part + 1 == part_count || order) {
            return order;
        }
    }
    return 0;
}

#endif
