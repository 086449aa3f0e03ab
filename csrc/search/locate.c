#include "search/locate.h"

#include "search/compare.h"

/* Takes in a row on each side, so that the bisection itself confirms the bounds. */
BS_INLINE void set_bracket(const bs_plan *plan, bs_brackets *open, int64_t at, int64_t low,
                           int64_t high) {
    open->lows[at] = bs_max(bs_min(low, plan->stop) - 1, plan->first);
    open->highs[at] = bs_max(bs_min(high + 1, plan->stop), open->lows[at] + 1);
}

BS_INLINE void open_bracket(const bs_plan *plan, bs_brackets *open, int64_t key,
                            int64_t first_block, int64_t last_block) {
    open->keys[open->count] = key;
    set_bracket(plan, open, open->count++, plan->first + first_block * plan->block,
                plan->first + (last_block + 1) * plan->block - 1);
}

/* Halves each bracket, and drops those that close. Bits 0 and 1 of seen say that a row was met
 * before and after the key's position, and bit 2 that one equalled the key. */
static void halve(const bs_probe *probe, int64_t skip, bs_brackets *restrict open,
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
static uint8_t bisect_alone(const bs_probe *probe, const bs_brackets *open) {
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

static void bisect(const bs_probe *probe, int64_t skip, bs_brackets *open) {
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
    bs_brackets open;
    open.count = 0;
    for (int64_t i = 0; i < probe->count; i++) {
        if (blocks[i] >= 0) {
            open_bracket(&probe->index->plan, &open, i, blocks[i], blocks[i]);
        }
    }
    bisect(probe, 0, &open);
}

void bs_locate_within(const bs_probe *probe, bs_brackets *open) {
    for (int64_t at = 0; at < open->count; at++) {
        set_bracket(&probe->index->plan, open, at, open->lows[at], open->highs[at]);
    }
    bisect(probe, 0, open);
}

/* A null key goes after every row. */
static void read_leading_codes(const bs_probe *probe, uint64_t *codes) {
    const bs_values *keys = probe->parts;
    uint64_t flip = -(uint64_t)probe->index->plan.descending;
    for (int64_t i = 0; i < probe->count; i++) {
        uint8_t copy[16];
        bs_text key = bs_text_bytes(keys->texts[i], keys->encoding, 0, copy, sizeof copy);
        codes[i] =
            isnan(bs_excess(keys, i)) ? UINT64_MAX : bs_leading_word(key.bytes, key.size) ^ flip;
    }
}

/* Most keys share their leading bytes with one row at most, so one comparison settles them. */
void bs_locate_by_leading_bytes(const bs_probe *probe) {
    bs_index index = *probe->index;
    index.parts[0] = &index.numbers;
    uint64_t codes[BS_BATCH];
    bool is_near[BS_BATCH];
    read_leading_codes(probe, codes);
    bs_probe leading = *probe;
    leading.index = &index;
    leading.parts = &(bs_values){.codes = codes};
    leading.after = false;
    leading.matched = is_near;
    bs_locate_numbers(&leading);
    bs_brackets open;
    int64_t count = 0;
    for (int64_t i = 0; i < probe->count; i++) {
        open.keys[count] = i;
        open.lows[count] = probe->positions[i];
        count += is_near[i];
    }
    int64_t orders[BS_BATCH];
    bs_compare_rows(probe, 1, (bs_pairs){open.lows, open.keys, count, 0}, orders);
    open.count = 0;
    for (int64_t at = 0; at < count; at++) {
        is_near[open.keys[at]] = !orders[at];
        open.keys[open.count] = open.keys[at];
        open.lows[open.count] = open.lows[at];
        open.count += orders[at] < probe->after;
    }
    if (probe->matched) {
        memcpy(probe->matched, is_near, (size_t)probe->count);
    }
    if (open.count) {
        leading.after = true;
        leading.positions = orders;
        leading.matched = NULL;
        bs_locate_numbers(&leading);
        for (int64_t at = 0; at < open.count; at++) {
            open.highs[at] = orders[open.keys[at]];
        }
        bs_locate_within(probe, &open);
    }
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
    bs_brackets open;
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
