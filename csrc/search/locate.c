#include "search/locate.h"

#include "search/compare.h"

/* Bisections under way. The answer for keys[i] lies from lows[i] to highs[i]. */
typedef struct {
    int64_t count;
    int64_t keys[BS_BATCH], lows[BS_BATCH], highs[BS_BATCH];
} brackets;

/* Takes in the fence rows on both sides, so that the bisection itself confirms them. */
BS_INLINE void open_bracket(const bs_plan *plan, brackets *open, int64_t key, int64_t first_block,
                            int64_t last_block) {
    int64_t at = open->count++;
    open->keys[at] = key;
    open->lows[at] = bs_max(plan->first + first_block * plan->block - 1, plan->first);
    open->highs[at] = bs_min(plan->first + (last_block + 1) * plan->block, plan->stop);
}

/* Halves each bracket, and drops those that close. Bits 0 and 1 of seen say that a row was met
 * before and after the key's position, and bit 2 that one equalled the key. */
static void halve(const bs_probe *probe, int64_t skip, brackets *restrict open,
                  uint8_t *restrict seen) {
    int64_t middles[BS_BATCH];
    int64_t orders[BS_BATCH];
    const int64_t count = open->count;
    const int64_t after = probe->after;
    int64_t *restrict positions = probe->positions;
    for (int64_t i = 0; i < count; i++) {
        middles[i] = (open->lows[i] + open->highs[i]) >> 1;
    }
    bs_compare_rows(probe, probe->part_count, (bs_pairs){middles, open->keys, count, skip}, orders);
    int64_t kept = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t key = open->keys[i];
        int64_t before = bs_mask_if(orders[i] < after);
        int64_t low = open->lows[i] + ((middles[i] + 1 - open->lows[i]) & before);
        int64_t high = middles[i] + ((open->highs[i] - middles[i]) & before);
        seen[key] |= (uint8_t)((2 + before) | (orders[i] == 0) << 2);
        positions[key] = low;
        open->keys[kept] = key;
        open->lows[kept] = low;
        open->highs[kept] = high;
        kept += low < high;
    }
    open->count = kept;
}

/* A lone key has no other to overlap its waits with, so a plain loop serves it best. */
static uint8_t bisect_alone(const bs_probe *probe, const brackets *open) {
    const bs_column *column = probe->index->parts[0];
    const bool descending = probe->index->plan.descending;
    const int64_t key = open->keys[0];
    int64_t low = open->lows[0];
    int64_t high = open->highs[0];
    int seen = 0;
    while (low < high) {
        int64_t middle = (low + high) >> 1;
        bs_cell cell = {column, bs_chunk_of(column, middle), middle};
        int order = bs_compare_cell(cell, descending, probe->parts, key);
        bool is_before = order < probe->after;
        seen |= (is_before ? 1 : 2) | (order == 0) << 2;
        low = is_before ? middle + 1 : low;
        high = is_before ? high : middle;
    }
    probe->positions[key] = low;
    return (uint8_t)seen;
}

static void bisect(const bs_probe *probe, int64_t skip, brackets *open) {
    const bs_plan *plan = &probe->index->plan;
    uint8_t seen[BS_BATCH];
    int64_t keys[BS_BATCH];
    int64_t count = open->count;
    for (int64_t i = 0; i < count; i++) {
        keys[i] = open->keys[i];
        seen[keys[i]] = 0;
    }
    if (count == 1 && probe->part_count == 1 && !probe->parts->excess &&
        !probe->index->parts[0]->dictionary) {
        seen[keys[0]] = bisect_alone(probe, open);
        open->count = 0;
    }
    while (open->count) {
        halve(probe, skip, open, seen);
    }
    for (int64_t i = 0; i < count; i++) {
        int64_t key = keys[i];
        int64_t position = probe->positions[key];
        int sides = (seen[key] & 3) | (position == plan->first) | (position == plan->stop) << 1;
        if (sides != 3 && !probe->index->unchecked) {
            bs_abort(BS_STALE);
        }
        if (probe->matched) {
            probe->matched[key] = seen[key] >> 2;
        }
    }
}

void bs_locate_in_blocks(const bs_probe *probe, const int64_t *blocks) {
    brackets open;
    open.count = 0;
    for (int64_t i = 0; i < probe->count; i++) {
        if (blocks[i] >= 0) {
            open_bracket(&probe->index->plan, &open, i, blocks[i], blocks[i]);
        }
    }
    bisect(probe, 0, &open);
}

static bool fence_ties(const bs_index *index, int64_t fence, const bs_digest *digest) {
    if (fence >= index->fences) {
        return false;
    }
    const uint64_t *words = bs_fence(index, fence);
    for (int64_t word = 0; word < index->plan.words; word++) {
        if (words[word * BS_NODE] != digest->words[word]) {
            return false;
        }
    }
    return true;
}

/* The bytes that every row begins with, and that digests leave out. */
static bs_text read_prefix(const bs_index *index, uint8_t *room) {
    const bs_plan *plan = &index->plan;
    const bs_column *column = index->parts[0];
    uint8_t other[BS_MAX_SKIP];
    bs_text first =
        bs_text_bytes(bs_text_or_empty(column, plan->first), column->encoding, 0, room, plan->skip);
    bs_text last = bs_text_bytes(bs_text_or_empty(column, plan->stop - 1), column->encoding, 0,
                                 other, plan->skip);
    bool are_long_enough = bs_min(first.size, last.size) >= plan->skip;
    first.size = last.size = plan->skip;
    if (!are_long_enough || bs_compare_bytes(first, last)) {
        bs_abort(BS_STALE);
    }
    return first;
}

/* -1 or 1 for a key that goes before or after every row, since it lacks their prefix. */
static int side_of_prefix(const bs_probe *probe, int64_t i, bs_text prefix) {
    const bs_plan *plan = &probe->index->plan;
    uint8_t copy[BS_MAX_SKIP];
    if (isnan(bs_excess(probe->parts, i))) {
        return 1;
    }
    bs_text key =
        bs_text_bytes(probe->parts->texts[i], probe->parts->encoding, 0, copy, plan->skip);
    key.size = bs_min(key.size, plan->skip);
    int order = bs_compare_bytes(key, prefix);
    return plan->descending ? -order : order;
}

static void settle(const bs_probe *probe, int64_t i, int64_t position) {
    probe->positions[i] = position;
    if (probe->matched) {
        probe->matched[i] = false;
    }
}

void bs_locate_by_comparing(const bs_probe *probe) {
    const bs_index *index = probe->index;
    const bs_plan *plan = &index->plan;
    bs_digest digests[BS_BATCH];
    int64_t fences[BS_BATCH];
    uint8_t room[BS_MAX_SKIP];
    int64_t skip = index->fences ? plan->skip : 0;
    bs_text prefix = skip ? read_prefix(index, room) : (bs_text){0};
    if (index->fences) {
        bs_digest_keys(index, probe->parts, probe->part_count, probe->count, probe->after, digests);
        bs_kernels->count_fences(probe, digests, fences);
    }
    brackets open;
    open.count = 0;
    for (int64_t i = 0; i < probe->count; i++) {
        int side = skip ? side_of_prefix(probe, i, prefix) : 0;
        if (side || !index->window) {
            settle(probe, i, side < 0 ? plan->first : plan->stop);
        } else if (!index->fences) {
            open_bracket(plan, &open, i, 0, 0);
        } else {
            int64_t last = fences[i];
            for (int64_t leap = 1; fence_ties(index, last, &digests[i]) && !digests[i].complete;
                 leap *= 2) {
                last = bs_min(last + leap, index->fences);
            }
            open_bracket(plan, &open, i, fences[i], last);
        }
    }
    bisect(probe, skip, &open);
}
