/* Finds where keys belong. Every position is confirmed by the rows on both sides of it; where
 * they contradict the index, the work aborts with BS_STALE. */
#ifndef BS_LOCATE_H
#define BS_LOCATE_H

#include "search/kernels.h"

void bs_locate_by_comparing(const bs_probe *probe);

/* For fixed-length bytes, whose leading ones are indexed as a number. */
void bs_locate_by_leading_bytes(const bs_probe *probe);

/* Some keys of a batch. The position of keys[i] lies from lows[i] to highs[i]. */
typedef struct {
    int64_t count;
    int64_t keys[BS_BATCH], lows[BS_BATCH], highs[BS_BATCH];
} bs_brackets;

/* For keys that lines could not settle. It uses the brackets up. */
void bs_locate_within(const bs_probe *probe, bs_brackets *open);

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

BS_INLINE void bs_locate_numbers(const bs_probe *probe) {
    const bs_index *index = probe->index;
    const bs_form_kernels *kernels = &bs_kernels->forms[index->numbers.form];
    kernels->locate[index->plan.line_nodes > 0][probe->count == 1](probe);
}

BS_INLINE void bs_locate(const bs_probe *probe) {
    if (!probe->index->roomy) {
        bs_locate_by_comparing(probe);
    } else if (probe->index->parts[0]->layout > BS_BIT) {
        bs_locate_by_leading_bytes(probe);
    } else if (probe->count < BS_SWEEP_KEYS || !bs_locate_by_sweeping(probe)) {
        bs_locate_numbers(probe);
    }
    /* A position at either end has only one neighbour, which data that was reversed may fit. */
    const bs_plan *plan = &probe->index->plan;
    if (probe->count > 1 || probe->positions[0] == plan->first ||
        probe->positions[0] == plan->stop) {
        bs_index_check_ends(probe->index);
    }
}

#endif
