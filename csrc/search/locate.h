/* Finds where keys belong. Every position is confirmed by the rows on both sides of it; where
 * they contradict the index, the work aborts with BS_STALE. */
#ifndef BS_LOCATE_H
#define BS_LOCATE_H

#include "search/kernels.h"

void bs_locate_by_comparing(const bs_probe *probe);

/* For keys that a number kernel could not confirm, as happens where two chunks meet. A key with a
 * negative block is left alone. */
void bs_locate_in_blocks(const bs_probe *probe, const int64_t *blocks);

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

#endif
