#include "search/overlap.h"

#include <stdatomic.h>

#define FANOUT_BITS 4
#define FANOUT (INT64_C(1) << FANOUT_BITS)
#define TILE_ROWS 1024
#define SLICE_RANGES INT64_C(1024)
#define AHEAD 8

int64_t bs_reach_tree_items(int64_t rows) {
    return rows + (rows > 1 ? bs_reach_tree_items(bs_divide_up(rows, FANOUT)) : 0);
}

bs_reach_tree bs_reach_tree_over(const uint64_t *items, int64_t rows) {
    bs_reach_tree tree = {{items}, rows};
    for (int level = 1; rows > 1; rows = bs_divide_up(rows, FANOUT)) {
        tree.levels[level++] = items += rows;
    }
    return tree;
}

static void fill_parents(const uint64_t *items, int64_t count, uint64_t *parents) {
    for (int64_t first = 0; first < count; first += FANOUT) {
        uint64_t most = 0;
        for (int64_t i = first; i < bs_min(first + FANOUT, count); i++) {
            most = items[i] > most ? items[i] : most;
        }
        parents[first / FANOUT] = most;
    }
}

typedef struct {
    uint64_t *items;
    const bs_column *ends;
    const bool *holds_some;
} building;

static void fill_lowest_levels(void *context, int64_t start, int64_t stop) {
    const building task = *(const building *)context;
    for (int64_t first = start; first < stop; first += TILE_ROWS) {
        int64_t count = bs_min(TILE_ROWS, stop - first);
        uint64_t *reaches = task.items + first;
        bool is_extreme = false;
        bs_read_codes(task.ends, false, first, count, reaches);
        for (int64_t i = 0; i < count; i++) {
            is_extreme |= task.holds_some[first + i] & (reaches[i] + 1 < 2);
            reaches[i] &= -(uint64_t)task.holds_some[first + i];
        }
        if (is_extreme) {
            bs_abort(BS_UNSUPPORTED);
        }
        if (task.ends->rows > 1) {
            fill_parents(reaches, count, task.items + task.ends->rows + first / FANOUT);
        }
    }
}

bs_status bs_reach_tree_build(uint64_t *items, const bs_column *ends, const bool *holds_some,
                              const bs_runner *runner) {
    building task = {items, ends, holds_some};
    int64_t slice = INT64_C(256) * TILE_ROWS;
    bs_status status =
        bs_run(runner, &(bs_job){fill_lowest_levels, &task, ends->rows, slice, slice});
    items += ends->rows;
    for (int64_t count = bs_divide_up(ends->rows, FANOUT); status == BS_OK && count > 1;
         items += count, count = bs_divide_up(count, FANOUT)) {
        fill_parents(items, count, items + count);
    }
    return status;
}

void bs_check_ranges(const bs_column *target, const bs_values sides[2], int64_t count, bool may_tie,
                     bool *restrict holds_some) {
    const bs_values low = sides[0];
    const bs_values high = sides[1];
    const bool is_number = bs_is_number(target);
    const bool has_nan = bs_has_nan(target);
    if (is_number && !low.excess && !high.excess) {
        for (int64_t i = 0; i < count; i++) {
            holds_some[i] =
                ((low.codes[i] < high.codes[i]) | (may_tie & (low.codes[i] == high.codes[i]))) &
                !(has_nan & (high.codes[i] == BS_NAN_CODE));
        }
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        double below = bs_excess(&low, i);
        double above = bs_excess(&high, i);
        holds_some[i] =
            !isnan(below) && !isnan(above) && !(has_nan && high.codes[i] == BS_NAN_CODE);
        if (holds_some[i]) {
            int order = is_number ? bs_compare_codes(low.codes[i], high.codes[i])
                                  : bs_compare_texts(low.texts[i], low.encoding, high.texts[i],
                                                     high.encoding);
            holds_some[i] = (order ? order : (below > above) - (below < above)) < may_tie;
        }
    }
}

void bs_reaches_needed(const bs_values *lows, int64_t count, bool may_touch, uint64_t *thresholds) {
    for (int64_t i = 0; i < count; i++) {
        uint64_t code = lows->codes[i];
        thresholds[i] =
            code + (!code || (code < UINT64_MAX && bs_goes_after(bs_excess(lows, i), !may_touch)));
    }
}

/* The last row before `stop` that reaches the threshold. One before `first` stands for none. */
BS_INLINE int64_t previous_match(const bs_reach_tree *tree, int64_t first, int64_t stop,
                                 uint64_t threshold) {
    int level = 0;
    int64_t at = stop - 1;
    while (at >= first && tree->levels[level][at] < threshold) {
        int climbs = at % FANOUT == 0; /* the nodes before this one have parents of their own */
        at = (at >> FANOUT_BITS * climbs) - 1;
        first >>= FANOUT_BITS * climbs;
        level += climbs;
    }
    if (at < first) {
        return -1;
    }
    while (level--) {
        at = at * FANOUT + FANOUT - 1;
        while (tree->levels[level][at] < threshold) {
            at--;
        }
    }
    return at;
}

/* The stop of range i. This also fetches what a later one will need. */
BS_INLINE int64_t begin_walk(const bs_overlap_search *search, int64_t i) {
    int64_t later = bs_max(search->stops[bs_min(i + AHEAD, search->count - 1)] - FANOUT, 0);
    bs_fetch(search->tree.levels[0] + later, 3 * (int64_t)BS_CACHE_LINE);
    if (search->tree.levels[1]) {
        BS_PREFETCH(search->tree.levels[1] + later / FANOUT);
    }
    return bs_min(search->stops[i], search->tree.rows);
}

static void count_overlaps(void *context, int64_t start, int64_t stop) {
    bs_overlap_search *search = context;
    int64_t budget = search->budget;
    int64_t total = 0;
    for (int64_t i = start; i < stop; i++) {
        int64_t first = search->firsts[i];
        int64_t count = 0;
        for (int64_t row = begin_walk(search, i);
             (row = previous_match(&search->tree, first, row, search->thresholds[i])) >= first;) {
            count++;
        }
        search->answers[i] = count;
        if ((total += count) > budget) {
            bs_abort(BS_UNSUPPORTED);
        }
    }
    atomic_fetch_sub(&search->budget, total);
}

bs_status bs_count_overlaps(bs_overlap_search *search, const bs_runner *runner) {
    return bs_run(runner,
                  &(bs_job){count_overlaps, search, search->count, SLICE_RANGES, 4 * SLICE_RANGES});
}

static void find_overlaps(void *context, int64_t start, int64_t stop) {
    const bs_overlap_search *search = context;
    const uint64_t *widths = search->widths;
    for (int64_t i = start; i < stop; i++) {
        int64_t row = begin_walk(search, i);
        int64_t narrowest = -1;
        for (int64_t at = search->offsets[i + 1] - 1; at >= search->offsets[i]; at--) {
            if ((row = previous_match(&search->tree, 0, row, search->thresholds[i])) < 0) {
                bs_abort(BS_STALE);
            }
            if (!widths) {
                search->answers[at] = row;
            } else if (narrowest < 0 || widths[row] <= widths[narrowest]) {
                narrowest = row;
            }
        }
        if (widths) {
            search->answers[i] = narrowest;
        }
    }
}

bs_status bs_find_overlaps(bs_overlap_search *search, const bs_runner *runner) {
    int64_t matches_each = 1 + search->offsets[search->count] / bs_max(search->count, 1);
    int64_t slice = bs_max(SLICE_RANGES * FANOUT / bs_max(matches_each, FANOUT), 1);
    return bs_run(runner, &(bs_job){find_overlaps, search, search->count, slice, 4 * slice});
}
