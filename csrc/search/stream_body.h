/* A long run of keys in a table far larger than the cache: the last part of kernels_body.h.
 *
 * A batch leaves the memory idle while it computes. Here three keys, a fixed distance apart, each
 * take one step in turn, so that loads are always under way. The processor looks only a few hundred
 * instructions ahead, so all that can be is done outside that loop. */
#define LEAD INT64_C(56) /* keys between a prefetch and its use */

typedef struct {
    const uint64_t *upper, *fences, *thresholds;
    const uint8_t *rows; /* from the one before the first block */
    int64_t last_block;  /* that has a whole window */
    int64_t *at;
    uint8_t *offsets;
    bool *matched;
} stream_state;

BS_INLINE void to_fences(stream_state run, int64_t i) {
    run.at[i] =
        run.at[i] * BS_FANOUT + count_in_node(run.upper + run.at[i] * BS_NODE, run.thresholds[i]);
    BS_PREFETCH(run.fences + run.at[i] * BS_NODE);
}

BS_INLINE void to_block(stream_state run, int64_t i) {
    int64_t block =
        run.at[i] * BS_NODE + count_in_node(run.fences + run.at[i] * BS_NODE, run.thresholds[i]);
    run.at[i] = bs_min(bs_max(block, 1), run.last_block);
    for (int64_t line = 0; line < LEAF_SPAN; line += BS_CACHE_LINE) {
        BS_PREFETCH_ONCE(run.rows + run.at[i] * LEAF_BYTES + line);
    }
}

BS_INLINE void to_row(stream_state run, int64_t i, spaced_rows kind, int64_t after) {
    const uint8_t *window = run.rows + run.at[i] * LEAF_BYTES;
    int64_t offset = count_in_leaf(window, kind, run.thresholds[i]);
    run.offsets[i] = (uint8_t)offset;
    if (run.matched) {
        int64_t row = bs_min(bs_max(offset - after, 0), LEAF_BYTES / kind.stride);
        run.matched[i] = bs_code_at(window + row * kind.stride, kind.form, kind.coding) ==
                         run.thresholds[i] - (uint64_t)after;
    }
}

BS_INLINE void roll(stream_state run, int64_t count, spaced_rows kind, int64_t after) {
    for (int64_t i = 0; i < 2 * LEAD; i++) {
        to_fences(run, i);
    }
    for (int64_t i = 0; i < LEAD; i++) {
        to_block(run, i);
    }
    for (int64_t i = 0; i < count - 2 * LEAD; i++) {
        to_fences(run, i + 2 * LEAD);
        to_block(run, i + LEAD);
        to_row(run, i, kind, after);
    }
    for (int64_t i = count - 2 * LEAD; i < count; i++) {
        if (i + LEAD < count) {
            to_block(run, i + LEAD);
        }
        to_row(run, i, kind, after);
    }
}

BS_INLINE void stream(const bs_probe *probe, bs_form form) {
    if (!VECTOR_LEAF || form.width < 4) {
        return;
    }
    const bs_index *index = probe->index;
    const bs_coding coding = index->parts[0]->coding[index->plan.descending];
    const spaced_rows kind = {form, {0, UINT64_MAX, coding.flip, coding.bias}, form.width};
    const int64_t block = LEAF_BYTES / form.width;
    const int64_t first = index->plan.first;
    const int64_t count = probe->count;
    const uint64_t *codes = probe->parts->codes;
    int64_t *at = probe->positions;
    uint64_t room[BS_STREAMED_KEYS];
    uint8_t offsets[BS_STREAMED_KEYS];
    bool any_wrapped = false;
    const uint64_t *thresholds = make_thresholds(probe, count, room, &any_wrapped);
    tree_keys keys = {thresholds, NULL, 1, false};
    int highest = start_descent(index, count, keys, at);
    for (int level = highest; level > 1; level--) {
        const uint64_t *nodes = level_nodes(index, level, 1);
        const uint64_t *children = level_nodes(index, level - 1, 1);
        for (int64_t i = 0; i < count; i++) {
            at[i] = step_down(nodes, at[i], BS_FANOUT, 0, keys, i);
            BS_PREFETCH(children + at[i] * BS_NODE);
        }
    }
    stream_state run = {level_nodes(index, 1, 1),
                        level_nodes(index, 0, 1),
                        thresholds,
                        bs_row_address(index->roomy, first - 1),
                        (index->plan.stop - first) / block - 1,
                        at,
                        offsets,
                        NULL};
    if (probe->matched) {
        run.matched = probe->matched;
        roll(run, count, kind, probe->after);
    } else {
        roll(run, count, kind, 0);
    }
    for (int64_t i = 0; i < count; i++) {
        bool is_settled = (offsets[i] > 0) & (offsets[i] <= block) & (thresholds[i] >= codes[i]);
        at[i] = (first + at[i] * block - 1 + offsets[i]) | ((int64_t)is_settled + BS_UNSETTLED);
    }
}
