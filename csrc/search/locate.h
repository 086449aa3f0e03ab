/* Finds where keys belong. Every position is confirmed by the rows on both sides of it; where
 * they contradict the index, the work aborts with BS_STALE. */
#ifndef BS_LOCATE_H
#define BS_LOCATE_H

#include "search/kernels.h"

void bs_locate_by_comparing(const bs_probe *probe);

/* For keys that a number kernel could not confirm, as happens where two chunks meet. A key with a
 * negative block is left alone. */
void bs_locate_in_blocks(const bs_probe *probe, const int64_t *blocks);

#define BS_ROWS_PER_RISING_KEY 3

/* Without this estimate, sparse keys would wait for two searches that lead nowhere. */
BS_INLINE bool bs_are_dense(const bs_index *index, int64_t key_count) {
    return (index->plan.stop - index->plan.first) / (INT64_C(4) * BS_ROWS_PER_RISING_KEY) <=
           key_count;
}

/* For an index with a roomy chunk. False, with nothing done, unless the keys span few rows. */
bool bs_locate_by_sweeping(const bs_probe *probe);

/* Whether long runs of keys should go to bs_locate_by_streaming, which takes no excess. */
bool bs_is_streamed(const bs_index *index);
void bs_locate_by_streaming(const bs_probe *probe);

BS_INLINE void bs_locate(const bs_probe *probe) {
    const bs_probe *located = probe->located;
    if (located && located->after == probe->after) {
        memcpy(probe->positions, located->positions, (size_t)probe->count * sizeof(int64_t));
        if (probe->matched) {
            memcpy(probe->matched, located->matched, (size_t)probe->count * sizeof(bool));
        }
        return;
    }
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
