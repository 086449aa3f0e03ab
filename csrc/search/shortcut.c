#include "search/index.h"

#define MOST_NODES UINT16_MAX /* that buckets can count */

static uint64_t bound_of(const bs_index *index, int level, int64_t node) {
    int64_t fences = level < 0 ? 1 : BS_NODE;
    for (int below = 0; below < level; below++) {
        fences *= BS_FANOUT;
    }
    return *bs_fence(index, (node + 1) * fences - 1);
}

static int64_t most_buckets(int64_t count, int level) {
    return (level < 0 ? count : count / 2) + 2;
}

static bool fill(bs_shortcut *shortcut, const bs_index *index, int level, int64_t count) {
    uint64_t *bounds = shortcut->bounds;
    for (int64_t i = 0; i < count + BS_NODE; i++) {
        bounds[i] = i < count ? bound_of(index, level, i) : UINT64_MAX;
    }
    *shortcut = (bs_shortcut){bounds,    (uint16_t *)(bounds + count + BS_NODE),
                              bounds[0], bounds[count - 1] - bounds[0],
                              0,         level};
    while (shortcut->span >> shortcut->shift >= (uint64_t)most_buckets(count, level)) {
        shortcut->shift++;
    }
    int64_t passed = 0;
    for (uint64_t bucket = 0; bucket <= shortcut->span >> shortcut->shift; bucket++) {
        shortcut->buckets[bucket] = (uint16_t)passed;
        while (passed < count && bs_bucket_of(shortcut, bounds[passed]) <= bucket) {
            passed++;
        }
        if (passed - shortcut->buckets[bucket] > BS_NODE) {
            return false;
        }
    }
    return true;
}

void bs_shortcut_build(bs_index *index) {
    bs_shortcut *shortcut = &index->shortcut;
    for (int level = -(index->plan.block == 1); index->roomy && level + 2 < index->levels;
         level++) {
        int64_t count = bs_children_below(index, level + 1) - 1;
        if (count > 0 && count < MOST_NODES) {
            shortcut->bounds = malloc((size_t)(count + BS_NODE) * sizeof(uint64_t) +
                                      (size_t)most_buckets(count, level) * sizeof(uint16_t));
            if (!shortcut->bounds || fill(shortcut, index, level, count)) {
                return;
            }
            free(shortcut->bounds);
            shortcut->bounds = NULL;
        }
    }
}
