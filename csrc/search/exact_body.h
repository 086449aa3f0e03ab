/* The search of a small index whose fences are the rows themselves: a part of kernels_body.h.
 *
 * The tree then knows each position, and the two rows around it only have to agree. A batch with
 * about as many keys as there are rows has had all the rows compared instead. */

BS_SHARED void trust_positions(const bs_probe *probe, const uint64_t *thresholds,
                               const int64_t *blocks) {
    const bs_index *index = probe->index;
    const uint64_t *fences = bs_fence(index, 0);
    const uint64_t *codes = probe->parts->codes;
    const uint64_t last_code = index->plan.ends[1][0];
    const int64_t first = index->plan.first;
    const int64_t last_fence = index->fences - 1;
    const int64_t after = probe->after;
    const int64_t count = probe->count;
    int64_t *restrict positions = probe->positions;
    bool *restrict matched = probe->matched;
    for (int64_t i = 0; i < count; i++) {
        positions[i] = first + blocks[i] + (last_code < thresholds[i]);
    }
    for (int64_t i = 0; matched && i < count; i++) {
        int64_t fence = bs_min(bs_max(blocks[i] - after, 0), last_fence);
        BS_OPAQUE(fence);
        matched[i] = (fences[fence] == codes[i]) | (last_code == codes[i]);
    }
}

BS_INLINE bool confirm_positions(const bs_probe *probe, int64_t count, const uint64_t *thresholds,
                                 spaced_rows kind, bool is_chunked, bool with_matches,
                                 const int64_t *blocks) {
    const bs_column column = *probe->index->parts[0];
    const int64_t first = probe->index->plan.first;
    const int64_t last = probe->index->plan.stop - 1;
    const int64_t after = probe->after;
    const uint8_t *data = bs_row_address(column.chunks, 0);
    int64_t *restrict positions = probe->positions;
    bool *restrict matched = probe->matched;
    int64_t doubts = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t row = first + blocks[i];
        BS_OPAQUE(row); /* vectors would be slower, as they gather */
        int64_t before = row - (row > first);
        const uint8_t *at[2] = {is_chunked ? bs_row_address(bs_chunk_of(&column, before), before)
                                           : data + before * kind.stride,
                                is_chunked ? bs_row_address(bs_chunk_of(&column, row), row)
                                           : data + row * kind.stride};
        uint64_t earlier = bs_code_at(at[0], kind.form, kind.coding);
        uint64_t own = bs_code_at(at[1], kind.form, kind.coding);
        int64_t is_past = own < thresholds[i]; /* the last row is no fence */
        doubts |= ((earlier >= thresholds[i]) & (row > first)) | (is_past & (row < last));
        positions[i] = row + is_past;
        if (with_matches) {
            uint64_t code = thresholds[i] - (uint64_t)after;
            matched[i] = (own == code) | (earlier == code);
        }
    }
    return !doubts;
}

BS_INLINE void locate_exactly(const bs_probe *probe, int64_t count, bs_form form) {
    const bs_index *index = probe->index;
    const bs_column *column = index->parts[0];
    spaced_rows kind = {form, column->coding[index->plan.descending], index->roomy->stride};
    _Alignas(BS_CACHE_LINE) uint64_t room[BS_BATCH];
    _Alignas(BS_CACHE_LINE) int64_t blocks[BS_BATCH];
    bool any_wrapped = false;
    const uint64_t *thresholds = make_thresholds(probe, room, &any_wrapped);
    find_blocks(probe, count, thresholds, (block_rows){.first = (const uint8_t *)probe}, 0, blocks);
    bool is_confirmed = true;
    if (count > 1 && probe->is_current) {
        trust_positions(probe, thresholds, blocks);
    } else if (count == 1 || column->chunk_count > 1 || column->coding->mask != UINT64_MAX) {
        is_confirmed =
            confirm_positions(probe, count, thresholds, kind, true, probe->matched, blocks);
    } else {
        kind.coding.shift = 0;
        kind.coding.mask = UINT64_MAX;
        is_confirmed =
            probe->matched
                ? confirm_positions(probe, count, thresholds, kind, false, true, blocks)
                : confirm_positions(probe, count, thresholds, kind, false, false, blocks);
    }
    if (BS_UNLIKELY(!is_confirmed || any_wrapped)) {
        for (int64_t i = 0; i < count; i++) {
            blocks[i] = thresholds[i] < probe->parts->codes[i] ? index->fences : blocks[i];
        }
        bs_locate_in_blocks(probe, blocks);
    }
    unmatch_inexact(probe, count);
}
