/* Keys that span only a few rows need no search each: a tiny table, or keys that come in order. */
#include "search/locate.h"

#define TINY_ROWS 32

static bool may_rise(const uint64_t *codes, int64_t count) {
    int64_t step = (count - 1) / 4;
    return (codes[0] <= codes[step]) & (codes[step] <= codes[2 * step]) &
           (codes[2 * step] <= codes[3 * step]) & (codes[3 * step] <= codes[count - 1]);
}

static void locate_ends(const bs_probe *probe, int64_t positions[2]) {
    uint64_t codes[2] = {probe->parts->codes[0], probe->parts->codes[probe->count - 1]};
    bs_values ends = {.codes = codes};
    bs_probe both = {probe->index, &ends, 1, 2,    probe->after, false,
                     positions,    NULL,  2, NULL, false};
    bs_locate_numbers(&both);
}

bool bs_locate_by_sweeping(const bs_probe *probe) {
    const bs_index *index = probe->index;
    const bs_plan *plan = &index->plan;
    const uint64_t *keys = probe->parts->codes;
    int64_t count = probe->count;
    int64_t span[2] = {plan->first, plan->stop};
    int64_t most_rows = BS_ROWS_PER_RISING_KEY * count;
    if (probe->parts->excess || probe->cold) {
        return false;
    }
    bool rising = bs_are_dense(index, probe->all_keys) && may_rise(keys, count) &&
                  bs_kernels->never_fall(keys, count);
    if (rising) {
        locate_ends(probe, span);
    }
    if ((uint64_t)(span[1] - span[0]) > (uint64_t)(rising ? most_rows : TINY_ROWS)) {
        return false;
    }
    /* A row on each side, where there is one, tells whether the keys at the ends match. */
    int64_t first = bs_max(span[0] - 1, plan->first);
    int64_t rows = bs_min(span[1] + 1, plan->stop) - first;
    uint64_t codes[BS_ROWS_PER_RISING_KEY * BS_BATCH + 2];
    bs_read_codes(index->parts[0], plan->descending, first, rows, codes);
    bool wraps = false;
    for (int64_t i = rising ? count - 1 : 0; probe->after && i < count; i++) {
        wraps |= keys[i] == UINT64_MAX;
    }
    if (wraps || !bs_kernels->never_fall(codes, rows)) {
        return false;
    }
    bs_kernels->count_rows_below(codes, rows, keys, count, probe->after, rising, first,
                                 probe->positions);
    for (int64_t i = 0; probe->matched && i < count; i++) {
        int64_t row = probe->positions[i] - first - probe->after;
        probe->matched[i] = codes[bs_min(bs_max(row, 0), rows - 1)] == keys[i];
    }
    return true;
}
