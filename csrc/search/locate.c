#include "search/locate.h"

#include "os/memory.h"

/* A bisection under way: the answer lies from low to high, and began from start to stop. */
typedef struct {
    int64_t key;
    int64_t start, stop;
    int64_t low, high;
    bool matched;
} bracket;

/* Takes in the fence rows on both sides, so that the bisection itself confirms them. */
BS_INLINE bracket bracket_blocks(const bs_plan *plan, int64_t key, int64_t first_block,
                                 int64_t last_block) {
    int64_t start = bs_max(plan->first + first_block * plan->block - 1, plan->first);
    int64_t stop = bs_min(plan->first + (last_block + 1) * plan->block, plan->stop);
    return (bracket){key, start, stop, start, stop, false};
}

BS_INLINE int64_t middle_of(const bracket *range) {
    return range->low + (int64_t)((uint64_t)(range->high - range->low) / 2);
}

BS_INLINE void halve(const bs_probe *probe, bracket *range) {
    int64_t middle = middle_of(range);
    int order = bs_compare_row(probe->index, middle, probe->parts, probe->part_count, range->key);
    int64_t before = bs_mask_if(order < probe->after);
    range->low += (middle + 1 - range->low) & before;
    range->high += (middle - range->high) & ~before;
    range->matched |= order == 0;
}

BS_INLINE void conclude(const bs_probe *probe, const bracket *range) {
    const bs_plan *plan = &probe->index->plan;
    int64_t position = range->low;
    if (BS_UNLIKELY((position == range->start && position != plan->first) ||
                    (position == range->stop && position != plan->stop)) &&
        !probe->index->unchecked) {
        bs_abort(BS_STALE);
    }
    probe->positions[range->key] = position;
    if (probe->matched) {
        probe->matched[range->key] = range->matched;
    }
}

void bs_locate_in_block(const bs_probe *probe, int64_t i, int64_t block) {
    bracket range = bracket_blocks(&probe->index->plan, i, block, block);
    while (range.low < range.high) {
        halve(probe, &range);
    }
    conclude(probe, &range);
}

BS_INLINE void fetch_row(const bs_probe *probe, int64_t row) {
    for (int part = 0; part < probe->part_count; part++) {
        const bs_column *column = probe->index->parts[part];
        const uint8_t *address = bs_row_address(bs_chunk_of(column, row), row);
        if (BS_UNLIKELY(probe->cold)) {
            bs_announce(address, column->width);
        }
        BS_PREFETCH(address);
    }
}

/* Values that lie elsewhere than their row take a second round of cache misses. */
static void fetch_heaps(const bs_probe *probe, const bracket *ranges, int64_t count) {
    for (int part = 0; part < probe->part_count; part++) {
        const bs_column *column = probe->index->parts[part];
        if (column->layout < BS_OFFSETS &&
            !(column->dictionary && column->dictionary->rows > 4096)) {
            continue;
        }
        int64_t skip = part ? 0 : probe->index->plan.skip;
        for (int64_t i = 0; i < count; i++) {
            bs_cell cell;
            if (!bs_find_cell(column, middle_of(&ranges[i]), &cell)) {
                continue;
            }
            const uint8_t *value = cell.column->layout < BS_OFFSETS
                                       ? bs_row_address(cell.chunk, cell.row)
                                       : bs_cell_text(cell).bytes;
            if (BS_UNLIKELY(probe->cold)) {
                bs_announce(value, 1);
            }
            BS_PREFETCH(value);
            BS_PREFETCH(value + skip + 8);
        }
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

static bracket bracket_key(const bs_probe *probe, int64_t i, int64_t fence,
                           const bs_digest *digest) {
    const bs_index *index = probe->index;
    const bs_plan *plan = &index->plan;
    /* Only a key between the end rows is sure to begin with the bytes that digests skip. */
    if (plan->skip && bs_compare_row(index, plan->first, probe->parts, 1, i) > 0) {
        return bracket_blocks(plan, i, 0, 0);
    }
    if (plan->skip && bs_compare_row(index, plan->stop - 1, probe->parts, 1, i) < 0) {
        return bracket_blocks(plan, i, index->fences, index->fences);
    }
    int64_t last = fence;
    for (int64_t leap = 1; !digest->complete && fence_ties(index, last, digest); leap *= 2) {
        last = bs_min(last + leap, index->fences);
    }
    return bracket_blocks(plan, i, fence, last);
}

static void open_brackets(const bs_probe *probe, bracket *ranges) {
    const bs_index *index = probe->index;
    bs_digest digests[BS_BATCH];
    int64_t fences[BS_BATCH];
    for (int64_t i = 0; i < probe->count; i++) {
        if (index->fences) {
            bs_digest_key(index, probe->parts, probe->part_count, i, probe->after, &digests[i]);
        } else {
            ranges[i] = bracket_blocks(&index->plan, i, 0, 0);
        }
    }
    if (index->fences) {
        bs_kernels->count_fences(probe, digests, fences);
        for (int64_t i = 0; i < probe->count; i++) {
            ranges[i] = bracket_key(probe, i, fences[i], &digests[i]);
            fetch_row(probe, middle_of(&ranges[i]));
        }
    }
}

void bs_locate_by_comparing(const bs_probe *probe) {
    bracket ranges[BS_BATCH];
    int64_t open = probe->count;
    open_brackets(probe, ranges);
    if (probe->index->window == 0) {
        while (open) {
            conclude(probe, &ranges[--open]);
        }
    }
    while (open) {
        if (open > 1) {
            fetch_heaps(probe, ranges, open);
        }
        int64_t kept = 0;
        for (int64_t i = 0; i < open; i++) {
            bracket range = ranges[i];
            halve(probe, &range);
            if (range.low == range.high) {
                conclude(probe, &range);
            } else {
                fetch_row(probe, middle_of(&range));
                ranges[kept++] = range;
            }
        }
        open = kept;
    }
}
