#include "search/index.h"

#include "search/kernels.h"

#define SMALLEST_BLOCK 4
#define PERCENT_OF_KEY 8
#define FEW_ROWS (1 << 15)    /* these get a finer index than that share allows */
#define FEW_DIGESTS (1 << 12) /* which take longer to make than the fences of numbers */

void bs_index_plan(bs_index *index, int64_t most_fences) {
    bs_plan *plan = &index->plan;
    int64_t rows = plan->stop - plan->first;
    if (most_fences == 0) {
        plan->words = plan->part_words[0] = 1;
        plan->block = rows + 1;
        return;
    }
    int64_t key_bytes = bs_plan_digests(index);
    int64_t fence_bytes = plan->words * BS_FANOUT; /* 8 a word, and an eighth more above */
    most_fences = bs_min(most_fences, (BS_MAX_INDEX_BYTES - (1 << 16)) / fence_bytes);
    plan->block = SMALLEST_BLOCK;
    while (100 * fence_bytes > PERCENT_OF_KEY * plan->block * bs_max(key_bytes, 1)) {
        plan->block *= 2;
    }
    bool is_number = index->part_count == 1 && bs_is_plain_number(index->parts[0]);
    while (rows <= FEW_ROWS && plan->block > 1 &&
           (is_number || 2 * rows / plan->block <= FEW_DIGESTS)) {
        plan->block /= 2;
    }
    if (rows / plan->block > most_fences) {
        /* Odd, since rows that lie a power of two apart compete for the same places in a cache. */
        plan->block = bs_divide_up(rows, most_fences) | 1;
    }
}

static bool plan_fits(const bs_index *index) {
    const bs_plan *plan = &index->plan;
    int64_t words = 0;
    for (int part = 0; part < index->part_count; part++) {
        int64_t most = bs_is_number(index->parts[part]) ? 1 : BS_MAX_WORDS;
        if (plan->part_words[part] < (part == 0) || plan->part_words[part] > most ||
            index->parts[part]->rows != index->parts[0]->rows) {
            return false;
        }
        words += plan->part_words[part];
    }
    return 0 <= plan->first && plan->first <= plan->stop && plan->stop <= index->parts[0]->rows &&
           0 <= plan->line_nodes && 0 < plan->block && plan->block < INT64_MAX / 4 &&
           0 <= plan->skip && plan->skip <= BS_MAX_SKIP && words == plan->words &&
           words <= BS_MAX_WORDS && (uint64_t)plan->descending <= 1 &&
           (uint64_t)plan->nulls_last <= 1;
}

/* Fixed-length bytes are searched as the big-endian number that they begin with. */
static bs_column numbers_of(const bs_index *index) {
    bs_column column = *index->parts[0];
    bool is_bytes = column.layout == BS_FIXED || column.layout == BS_PADDED;
    if (index->plan.line_nodes && is_bytes && column.width >= 8) {
        column.layout = BS_UNSIGNED;
        column.width = 8;
        column.swap = !BS_BIG_ENDIAN;
        column.form = column.swap ? BS_FORM_int64_swapped : BS_FORM_int64;
        column.coding[0] = (bs_coding){.mask = UINT64_MAX};
        column.coding[1] = (bs_coding){.mask = UINT64_MAX, .flip = UINT64_MAX};
    }
    return column;
}

static const bs_chunk *find_roomy_chunk(const bs_index *index) {
    const bs_column *column = &index->numbers;
    if (index->part_count > 1 || !bs_is_plain_number(column) || index->window == 0) {
        return NULL;
    }
    for (int64_t i = 0; i < column->chunk_count; i++) {
        if (!column->chunks[i].stride || column->chunks[i].stride != column->chunks->stride) {
            return NULL;
        }
    }
    for (int64_t i = 0; i < column->chunk_count; i++) {
        const bs_chunk *chunk = &column->chunks[i];
        if (bs_min(chunk->stop, index->plan.stop) - bs_max(chunk->first, index->plan.first) >=
            index->window) {
            return chunk;
        }
    }
    return NULL;
}

bool bs_index_lay_out(bs_index *index) {
    if (!plan_fits(index)) {
        return false;
    }
    int64_t rows = index->plan.stop - index->plan.first;
    index->fences = rows <= index->plan.block ? 0 : (rows - 1) / index->plan.block;
    int64_t line_nodes = index->plan.line_nodes;
    index->fences = line_nodes ? line_nodes - 1 : index->fences;
    if (index->fences > BS_MAX_INDEX_BYTES / 8) {
        return false;
    }
    index->levels = 0;
    for (int64_t nodes = bs_divide_up(index->fences, BS_NODE); nodes;
         nodes = nodes > 1 ? bs_divide_up(nodes, BS_FANOUT) : 0) {
        index->level_nodes[index->levels++] = nodes;
    }
    int64_t total = 0; /* the root comes first, so that the top levels share a page */
    for (int level = index->levels - 1; level >= 0; level--) {
        index->level_first[level] = total;
        total += index->level_nodes[level];
    }
    index->bytes = (total * index->plan.words + line_nodes) * BS_CACHE_LINE;
    index->window = bs_min(index->plan.block + 1, rows);
    index->numbers = numbers_of(index);
    index->roomy = find_roomy_chunk(index);
    index->stride = bs_divisor_of(index->roomy ? index->roomy->stride : 1);
    return !line_nodes || (index->roomy && index->plan.words == 1 && index->numbers.width >= 4 &&
                           index->plan.block == BS_CACHE_LINE / index->numbers.width &&
                           index->window > index->plan.block);
}

void bs_index_set_fences(bs_index *index, int64_t first, int64_t stop) {
    const bs_plan *plan = &index->plan;
    const bs_column *leading = index->parts[0];
    int64_t stop_fence = bs_min((stop - plan->first) / plan->block, index->fences);
    for (int64_t fence = (first - plan->first) / plan->block; fence < stop_fence; fence++) {
        int64_t row = plan->first + (fence + 1) * plan->block - 1;
        if (index->roomy) {
            bs_cell cell = {leading, bs_chunk_of(leading, row), row};
            *bs_fence(index, fence) = bs_cell_code(cell, plan->descending);
            continue;
        }
        bs_digest digest;
        bs_digest_row(index, row, &digest);
        for (int64_t word = 0; word < plan->words; word++) {
            bs_fence(index, fence)[word * BS_NODE] = digest.words[word];
        }
    }
}

/* A slot of a node holds the last fence under the child of the same number. */
static void fill_slots(bs_index *index, int level, int64_t fences_per_child) {
    int64_t words = index->plan.words;
    for (int64_t node = level ? 0 : index->level_nodes[0] - 1; node < index->level_nodes[level];
         node++) {
        uint64_t *slots = index->nodes + (index->level_first[level] + node) * BS_NODE * words;
        for (int64_t slot = 0; slot < BS_NODE; slot++) {
            int64_t child = node * (level ? BS_FANOUT : BS_NODE) + slot;
            int64_t fence = (child + 1) * fences_per_child - 1;
            bool has_next = child + 1 < bs_children_below(index, level);
            for (int64_t word = 0; word < words; word++) {
                slots[word * BS_NODE + slot] =
                    has_next ? bs_fence(index, fence)[word * BS_NODE] : UINT64_MAX;
            }
        }
    }
}

bool bs_index_is_closed(const bs_index *index) {
    for (int level = 0; level < index->levels; level++) {
        int64_t node = index->level_nodes[level] - 1;
        const uint64_t *slots =
            index->nodes + (index->level_first[level] + node) * BS_NODE * index->plan.words;
        int64_t children = bs_children_below(index, level) - node * (level ? BS_FANOUT : BS_NODE);
        for (int64_t slot = children - 1; slot < BS_NODE; slot++) {
            if (slots[slot] != UINT64_MAX) {
                return false;
            }
        }
    }
    return true;
}

static void digest_ends(const bs_index *index, bs_digest ends[2]) {
    const bs_plan *plan = &index->plan;
    for (int end = 0; end < 2; end++) {
        bs_digest_row(index, end ? plan->stop - 1 : plan->first, &ends[end]);
    }
}

void bs_index_complete(bs_index *index) {
    int64_t fences_per_child = 1;
    for (int level = 0; level < index->levels; level++) {
        fill_slots(index, level, fences_per_child);
        fences_per_child *= level ? BS_FANOUT : BS_NODE;
    }
    bs_shortcut_build(index);
    if (index->window && !index->unchecked) {
        bs_digest ends[2] = {0};
        digest_ends(index, ends);
        memcpy(index->plan.ends[0], ends[0].words, sizeof ends[0].words);
        memcpy(index->plan.ends[1], ends[1].words, sizeof ends[1].words);
    }
}

void bs_index_check_ends(const bs_index *index) {
    if (!index->window || index->unchecked) {
        return;
    }
    bs_digest ends[2];
    digest_ends(index, ends);
    for (int64_t word = 0; word < index->plan.words; word++) {
        if (ends[0].words[word] != index->plan.ends[0][word] ||
            ends[1].words[word] != index->plan.ends[1][word]) {
            bs_abort(BS_STALE);
        }
    }
}

bool bs_index_is_current(const bs_index *index) {
    const bs_plan *plan = &index->plan;
    bool is_current = plan->block == 1 && index->roomy && index->fences && !index->unchecked;
    for (int64_t fence = 0; is_current && fence < index->fences; fence += BS_BATCH) {
        uint64_t codes[BS_BATCH + 1];
        int64_t count = bs_min(BS_BATCH, index->fences - fence);
        bs_read_codes(index->parts[0], plan->descending, plan->first + fence, count + 1, codes);
        is_current = bs_kernels->never_fall(codes, count + 1) &&
                     memcmp(codes, bs_fence(index, fence), (size_t)count * sizeof *codes) == 0 &&
                     (fence + count < index->fences || codes[count] == plan->ends[1][0]);
    }
    return is_current;
}
