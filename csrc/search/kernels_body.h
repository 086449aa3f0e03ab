/* The search, written once. An isa_*.c file includes this after it defines
 *
 *   KERNEL_SET, KERNEL_NAME   the table to fill, and its name
 *   VECTOR_LEAF               whether comparing 128 bytes of keys at once beats bisecting them
 *   below_mask(words, key)    bit i is set where words[i] < key, for 8 words
 *   equal_mask(words, key)    the same for equality
 *   count_in_node(words, key) how many of 8 sorted words are below the key
 *
 * A batch moves one step at a time, prefetching for the next, so that its cache misses overlap. */

#define LEAF_BYTES 128
#define CACHED_BYTES (256 << 10) /* below this, a prefetch costs more than it saves */

BS_INLINE void fetch(const bs_probe *probe, const void *address, int64_t bytes) {
    if (BS_UNLIKELY(probe->cold)) {
        bs_announce(address, bytes);
    }
    for (int64_t at = 0; at < bytes; at += BS_CACHE_LINE) {
        BS_PREFETCH((const uint8_t *)address + at);
    }
}

BS_INLINE const uint64_t *level_nodes(const bs_index *index, int level, int64_t words) {
    return index->nodes + index->level_first[level] * BS_NODE * words;
}

BS_INLINE bool is_distant(const bs_probe *probe, int64_t bytes) {
    return bytes > CACHED_BYTES || probe->cold;
}

BS_INLINE int64_t count_digests(const uint64_t *node, const bs_digest *digest, int64_t words) {
    unsigned before = -(unsigned)digest->after & 0xFF;
    for (int64_t word = words - 1; word >= 0; word--) {
        const uint64_t *slots = node + word * BS_NODE;
        uint64_t key = digest->words[word];
        before = below_mask(slots, key) | (equal_mask(slots, key) & before);
    }
    return __builtin_popcount(before);
}

/* Walks each key to its node of fences. Keys are thresholds of one word, or else digests. The
 * clamps keep even a damaged tree from leading outside itself. */
BS_INLINE void descend(const bs_probe *probe, int64_t count, const uint64_t *thresholds,
                       const bs_digest *digests, int64_t words, int64_t *restrict at) {
    const bs_index *index = probe->index;
    int64_t node_words = BS_NODE * words;
    for (int64_t i = 0; i < count; i++) {
        at[i] = 0;
    }
    for (int level = index->levels - 1; level > 0; level--) {
        const uint64_t *nodes = level_nodes(index, level, words);
        const uint64_t *children = level_nodes(index, level - 1, words);
        int64_t last = index->level_nodes[level - 1] - 1;
        bool distant = count > 1 && is_distant(probe, last * node_words * 8);
        for (int64_t i = 0; i < count; i++) {
            const uint64_t *node = nodes + at[i] * node_words;
            int64_t before = thresholds ? count_in_node(node, thresholds[i])
                                        : count_digests(node, &digests[i], words);
            at[i] = bs_min(at[i] * BS_FANOUT + before, last);
            if (distant) {
                fetch(probe, children + at[i] * node_words, node_words * 8);
            }
        }
    }
}

BS_INLINE void count_fences_of(const bs_probe *probe, const bs_digest *digests, int64_t words,
                               int64_t *fences) {
    const bs_index *index = probe->index;
    const uint64_t *nodes = level_nodes(index, 0, words);
    descend(probe, probe->count, NULL, digests, words, fences);
    for (int64_t i = 0; i < probe->count; i++) {
        int64_t before = count_digests(nodes + fences[i] * BS_NODE * words, &digests[i], words);
        fences[i] = bs_min(fences[i] * BS_NODE + before, index->fences);
    }
}

static void count_fences(const bs_probe *probe, const bs_digest *digests, int64_t *fences) {
    int64_t words = probe->index->plan.words;
    if (words == 1) {
        count_fences_of(probe, digests, 1, fences);
    } else if (words == 2) {
        count_fences_of(probe, digests, 2, fences);
    } else {
        count_fences_of(probe, digests, words, fences);
    }
}

static void break_ties(const uint64_t *restrict codes, int64_t count, int8_t *restrict steps) {
    for (int64_t i = 0; i < count; i++) {
        int8_t step = (int8_t)((codes[i + 1] > codes[i]) - (codes[i + 1] < codes[i]));
        steps[i] = (int8_t)(steps[i] ? steps[i] : step);
    }
}

BS_INLINE void decode(const uint8_t *restrict data, int64_t stride, int64_t count, bs_form form,
                      bs_coding coding, uint64_t *restrict codes) {
    if (stride == form.width) { /* a constant stride lets the loop use vectors */
        for (int64_t i = 0; i < count; i++) {
            codes[i] = bs_code_at(data + i * form.width, form, coding);
        }
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        codes[i] = bs_code_at(data + i * stride, form, coding);
    }
}

/* The windows of a batch, each of which lies within one chunk. */
typedef struct {
    const uint8_t *addresses[BS_BATCH];
    int64_t starts[BS_BATCH];
    int64_t strides[BS_BATCH];
} windows;

/* Halves every window until it has at most that many rows left. */
BS_INLINE void narrow(const bs_probe *probe, int64_t count, const uint64_t *thresholds,
                      bs_form form, bs_coding coding, int64_t rows, int64_t until, bool distant,
                      const uint8_t **addresses, const int64_t *strides, int64_t *passed) {
    while (rows > until) {
        int64_t half = rows / 2;
        rows -= half;
        for (int64_t i = 0; i < count; i++) {
            const uint8_t *middle = addresses[i] + (half - 1) * strides[i];
            int64_t take = half & bs_mask_if(bs_code_at(middle, form, coding) < thresholds[i]);
            addresses[i] += take * strides[i];
            passed[i] += take;
            if (distant && rows * strides[i] > BS_CACHE_LINE) {
                fetch(probe, addresses[i] + (rows / 2 - 1) * strides[i], 1);
            }
        }
    }
}

BS_INLINE int64_t count_below(const uint8_t *data, int64_t stride, int64_t rows, bs_form form,
                              bs_coding coding, uint64_t threshold) {
    int64_t passed = 0;
    if (rows == 0) {
        return 0;
    }
    narrow(NULL, 1, &threshold, form, coding, rows, 1, false, &data, &stride, &passed);
    return passed + (bs_code_at(data, form, coding) < threshold);
}

/* Finds the first row that is not below the threshold, among one row and LEAF_BYTES more. */
BS_INLINE int64_t count_in_leaf(const uint8_t *data, bs_form form, bs_coding coding,
                                uint64_t threshold) {
    _Alignas(BS_CACHE_LINE) uint64_t codes[LEAF_BYTES / 4];
    int64_t rows = LEAF_BYTES / form.width;
    BS_KEEP_LOOP
    for (int64_t i = 0; i < rows; i++) {
        codes[i] = bs_code_at(data + (i + 1) * form.width, form, coding);
    }
    uint64_t below = bs_code_at(data, form, coding) < threshold;
    for (int64_t i = 0; i < rows; i += BS_NODE) {
        below |= (uint64_t)below_mask(codes + i, threshold) << (i + 1);
    }
    return __builtin_ctzll(~below);
}

/* Turns each key's node of fences into the window of rows that holds its answer. */
BS_INLINE void open_windows(const bs_probe *probe, int64_t count, const uint64_t *thresholds,
                            const int64_t *nodes, bool chunked, int64_t lead, int64_t span,
                            int64_t *restrict blocks, windows *restrict found) {
    const bs_index *index = probe->index;
    const bs_column *column = index->parts[0];
    const bs_plan *plan = &index->plan;
    const int64_t first = plan->first;
    const int64_t stop = plan->stop;
    const int64_t block = plan->block;
    const int64_t window = index->window;
    const int64_t fences = index->fences;
    const uint64_t *leaves = fences ? level_nodes(index, 0, 1) : NULL;
    bs_chunk chunk = *index->roomy;
    for (int64_t i = 0; i < count; i++) {
        int64_t before = fences ? count_in_node(leaves + nodes[i] * BS_NODE, thresholds[i]) : 0;
        blocks[i] = bs_min(nodes[i] * BS_NODE + before, fences);
        int64_t row = first + blocks[i] * block;
        if (chunked) {
            const bs_chunk *holder = bs_chunk_of(column, row);
            bool fits = bs_min(holder->stop, stop) - bs_max(holder->first, first) >= window;
            chunk = *(fits ? holder : index->roomy);
        }
        int64_t start =
            bs_min(bs_max(row - 1, bs_max(chunk.first, first)), bs_min(chunk.stop, stop) - window);
        found->starts[i] = start;
        found->strides[i] = chunk.stride;
        found->addresses[i] = bs_row_address(&chunk, start);
        if (span) {
            fetch(probe, found->addresses[i] + lead * chunk.stride, span);
        }
    }
}

/* A key's position is the number of rows whose code is below its threshold. */
BS_INLINE const uint64_t *make_thresholds(const bs_probe *probe, int64_t count, uint64_t *room,
                                          bool *any_wrapped) {
    const uint64_t *codes = probe->parts->codes;
    const double *excess = probe->parts->excess;
    bool after = probe->after;
    uint64_t wrapped = 0;
    if (!excess && !after) {
        return codes;
    }
    for (int64_t i = 0; i < count; i++) {
        room[i] = codes[i] + bs_goes_after(excess ? excess[i] : 0, after);
        wrapped |= room[i] < codes[i];
    }
    *any_wrapped = wrapped;
    return room;
}

BS_INLINE void locate(const bs_probe *probe, int64_t count, bs_form form) {
    const bs_index *index = probe->index;
    const bs_column *column = index->parts[0];
    const bs_coding coding = column->coding[index->plan.descending];
    const uint64_t *codes = probe->parts->codes;
    const int64_t window = index->window;
    const int64_t first = index->plan.first;
    const int64_t stop = index->plan.stop;
    const int64_t leaf = LEAF_BYTES / form.width + 1;
    const bool vector = VECTOR_LEAF && form.width >= 4 && column->dense && window >= leaf &&
                        __builtin_popcountll((uint64_t)window - 1) == 1;
    const bool distant = count > 1 && is_distant(probe, (stop - first) * form.width);

    uint64_t room[BS_BATCH];
    int64_t nodes[BS_BATCH];
    int64_t blocks[BS_BATCH];
    int64_t passed[BS_BATCH];
    windows found;
    bool any_wrapped = false;
    const uint64_t *thresholds = make_thresholds(probe, count, room, &any_wrapped);
    descend(probe, count, thresholds, NULL, 1, nodes);
    if (column->chunk_count > 1) {
        bool whole = vector && window == leaf;
        open_windows(probe, count, thresholds, nodes, true, whole ? 0 : window / 2,
                     distant ? (whole ? leaf * form.width : 1) : 0, blocks, &found);
    } else if (!distant) {
        open_windows(probe, count, thresholds, nodes, false, 0, 0, blocks, &found);
    } else if (vector && window == leaf) {
        open_windows(probe, count, thresholds, nodes, false, 0, leaf * form.width, blocks, &found);
    } else {
        open_windows(probe, count, thresholds, nodes, false, window / 2, 1, blocks, &found);
    }
    for (int64_t i = 0; i < count; i++) {
        passed[i] = 0;
    }
    narrow(probe, count, thresholds, form, coding, window, vector ? leaf : 1, distant,
           found.addresses, found.strides, passed);
    for (int64_t i = 0; distant && vector && window > leaf && i < count; i++) {
        fetch(probe, found.addresses[i], leaf * form.width);
    }

    int64_t *positions = probe->positions;
    bool *matched = probe->matched;
    const int64_t after = probe->after;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *data = found.addresses[i];
        int64_t below = vector ? count_in_leaf(data, form, coding, thresholds[i])
                               : bs_code_at(data, form, coding) < thresholds[i];
        int64_t offset = passed[i] + below;
        int64_t position = found.starts[i] + offset;
        positions[i] = position;
        if (matched) {
            int64_t row = bs_min(bs_max(offset - after, 0), window - 1) - passed[i];
            matched[i] = bs_code_at(data + row * found.strides[i], form, coding) == codes[i];
        }
        /* At a window's edge, one of the two neighbours has not been seen. */
        if (BS_UNLIKELY((uint64_t)(offset - 1) >= (uint64_t)(window - 1)) &&
            position != (offset ? stop : first) && thresholds[i] >= codes[i]) {
            bs_locate_in_block(probe, i, blocks[i]);
        }
    }
    for (int64_t i = 0; BS_UNLIKELY(any_wrapped) && i < count; i++) {
        if (thresholds[i] < codes[i]) { /* the key lies past the top code */
            bs_cell last = {column, bs_chunk_of(column, stop - 1), stop - 1};
            positions[i] = stop;
            if (matched) {
                matched[i] = bs_cell_code(last, index->plan.descending) == codes[i];
            }
        }
    }
    for (int64_t i = 0; matched && probe->parts->excess && i < count; i++) {
        matched[i] &= probe->parts->excess[i] == 0;
    }
}

#define DEFINE_FORM(name, is_float, width, swap)                                                   \
    static void decode_##name(const uint8_t *data, int64_t stride, int64_t count,                  \
                              const bs_coding *coding, uint64_t *codes) {                          \
        decode(data, stride, count, (bs_form){is_float, width, swap}, *coding, codes);             \
    }                                                                                              \
    static int64_t count_below_##name(const uint8_t *data, int64_t stride, int64_t rows,           \
                                      const bs_coding *coding, uint64_t threshold) {               \
        return count_below(data, stride, rows, (bs_form){is_float, width, swap}, *coding,          \
                           threshold);                                                             \
    }                                                                                              \
    static void locate_##name(const bs_probe *probe) {                                             \
        locate(probe, probe->count, (bs_form){is_float, width, swap});                             \
    }                                                                                              \
    static void locate_one_##name(const bs_probe *probe) {                                         \
        locate(probe, 1, (bs_form){is_float, width, swap});                                        \
    }
BS_FORMS(DEFINE_FORM)

#define LIST_FORM(name, is_float, width, swap)                                                     \
    {decode_##name, count_below_##name, locate_##name, locate_one_##name},
const bs_kernel_set KERNEL_SET = {KERNEL_NAME, break_ties, count_fences, {BS_FORMS(LIST_FORM)}};
