/* The search of an index that has lines: the last part of kernels_body.h.
 *
 * A key goes down the tree to its node, from there to one line of rows, and is settled if the line
 * has a row on each side of it. The others get a few more lines. */
#define STEP_KEYS INT64_C(32) /* that take a step together */
#define MORE_LINES 6          /* after which a key is left to plain bisection */

typedef struct {
    const bs_column *column;
    const bs_chunk *roomy;
    const bs_line_node *nodes;
    const uint64_t *thresholds;
    spaced_rows kind;
    int64_t first, stop, after;
    bool is_chunked;
    bool is_plain;       /* the rows are whole numbers, side by side in each chunk */
    const uint8_t *data; /* where row 0 would lie, with one chunk */
    const uint8_t *values;
    int64_t value_stride;
    int64_t *restrict blocks, *restrict starts, *restrict offsets;
    const uint8_t **restrict addresses;
    bool *restrict matched;
} line_search;

BS_INLINE int64_t rows_in_line(spaced_rows kind) { return BS_CACHE_LINE / kind.form.width; }

/* Chooses key i's next line of rows: from that one on, or as near as its chunk allows. */
BS_INLINE void aim(const line_search *search, int64_t i, int64_t row) {
    const int64_t rows = rows_in_line(search->kind);
    const int64_t stride = search->kind.stride;
    int64_t start = bs_max(bs_min(row, search->stop - rows), search->first);
    const uint8_t *address =
        (const uint8_t *)((uintptr_t)search->data + (uintptr_t)(start * stride));
    if (search->is_chunked) {
        const bs_chunk *chunk = bs_chunk_of(search->column, start);
        if (BS_UNLIKELY(start + rows > chunk->stop)) {
            start = chunk->stop - rows;
            if (start < bs_max(chunk->first, search->first)) { /* any line will do, to be refuted */
                chunk = search->roomy;
                start = bs_max(chunk->first, search->first);
            }
        }
        address = bs_row_address(chunk, start);
    }
    search->starts[i] = start;
    search->addresses[i] = address;
    BS_PREFETCH(address);
    if (stride != search->kind.form.width) {
        bs_fetch(address + BS_CACHE_LINE, rows * stride - 1);
    }
}

/* The first row of the first line whose fence reaches that of the code, or passes it. */
BS_INLINE int64_t line_in_node(const line_search *search, int64_t i, uint64_t code,
                               int64_t passes) {
    const bs_line_node *node = search->nodes + search->blocks[i];
    int16_t fence = (int16_t)(bs_line_fence(node->base, code) + passes);
    return node->first_row + rows_in_line(search->kind) * count_line_fences(node, fence);
}

BS_INLINE void go_to_line(const line_search *search, int64_t i) {
    uint64_t code = search->thresholds[i] - (uint64_t)search->after;
    aim(search, i, line_in_node(search, i, code, search->after));
}

BS_INLINE void read_line(const line_search *search, int64_t i) {
    const spaced_rows kind = search->kind;
    const int64_t rows = rows_in_line(kind);
    const uint8_t *line = search->addresses[i];
    const uint64_t threshold = search->thresholds[i];
    int64_t offset = 0;
    if (VECTOR_LEAF && kind.stride == kind.form.width) {
        _Alignas(BS_CACHE_LINE) uint64_t codes[2 * BS_NODE];
        BS_UNROLL(1)
        for (int64_t row = 0; row < rows; row++) {
            codes[row] = bs_code_at(line + row * kind.form.width, kind.form, kind.coding);
        }
        for (int64_t row = 0; row < rows; row += BS_NODE) {
            offset += count_in_node(codes + row, threshold);
        }
    } else {
        BS_UNROLL(4)
        for (int64_t half = rows / 2; half; half /= 2) {
            const uint8_t *middle = line + (offset + half - 1) * kind.stride;
            offset += half & bs_mask_if(bs_code_at(middle, kind.form, kind.coding) < threshold);
        }
        offset += bs_code_at(line + offset * kind.stride, kind.form, kind.coding) < threshold;
    }
    search->offsets[i] = offset;
    if (search->matched) {
        int64_t row = (offset - search->after) & (rows - 1);
        search->matched[i] = bs_code_at(line + row * kind.stride, kind.form, kind.coding) ==
                             threshold - (uint64_t)search->after;
        if (search->values) {
            BS_PREFETCH(
                (const uint8_t *)((uintptr_t)search->values +
                                  (uintptr_t)((search->starts[i] + row) * search->value_stride)));
        }
    }
}

BS_INLINE bool needs_more(const line_search *search, int64_t i) {
    int64_t offset = search->offsets[i];
    return is_unconfirmed(offset, search->starts[i] + offset, rows_in_line(search->kind),
                          search->first, search->stop);
}

/* The same search, with constants where the rows are plain. */
BS_INLINE line_search as_plain(const line_search *search) {
    line_search plain = *search;
    plain.kind.stride = plain.kind.form.width;
    plain.kind.coding.shift = 0;
    plain.kind.coding.mask = UINT64_MAX;
    return plain;
}

BS_INLINE void go_to_nodes(const line_search *search, const uint64_t *leaves, int64_t first) {
    for (int64_t i = first; i < first + STEP_KEYS; i++) {
        int64_t leaf = search->blocks[i] * BS_NODE;
        search->blocks[i] = leaf + count_in_node(leaves + leaf, search->thresholds[i]);
        BS_PREFETCH(search->nodes + search->blocks[i]);
    }
}

BS_INLINE void go_to_lines(const line_search *search, int64_t first, int64_t count) {
    BS_UNROLL(1)
    for (int64_t i = first; i < first + count; i++) {
        go_to_line(search, i);
    }
}

BS_INLINE void read_lines(const line_search *search, int64_t first, int64_t count) {
    BS_UNROLL(1)
    for (int64_t i = first; i < first + count; i++) {
        read_line(search, i);
    }
}

/* Three groups of keys each take one step in turn. So loads are always
 * under way, and the processor computes while it waits. */
BS_INLINE void roll(const line_search *search, const uint64_t *leaves) {
    const line_search plain = as_plain(search);
    for (int64_t i = 0; i < BS_BATCH + 2 * STEP_KEYS; i += STEP_KEYS) {
        if (i < BS_BATCH) {
            go_to_nodes(search, leaves, i);
        }
        if (i >= STEP_KEYS && i < BS_BATCH + STEP_KEYS) {
            if (search->is_plain) {
                go_to_lines(&plain, i - STEP_KEYS, STEP_KEYS);
            } else {
                go_to_lines(search, i - STEP_KEYS, STEP_KEYS);
            }
        }
        if (i >= 2 * STEP_KEYS && search->is_plain) {
            read_lines(&plain, i - 2 * STEP_KEYS, STEP_KEYS);
        } else if (i >= 2 * STEP_KEYS) {
            read_lines(search, i - 2 * STEP_KEYS, STEP_KEYS);
        }
    }
}

/* Most of these keys lie at the edge of their line, and need only the row beside it. The rest had
 * fences that tie. Leaves those that are still open, with the bounds of their positions. */
BS_INLINE void try_more_lines(const line_search *search, bs_brackets *restrict open) {
    const int64_t rows = rows_in_line(search->kind);
    for (int64_t at = 0; at < open->count; at++) {
        int64_t i = open->keys[at];
        int64_t start = search->starts[i];
        int64_t last = line_in_node(search, i, search->thresholds[i], 1);
        int64_t is_earlier = bs_mask_if(!search->offsets[i]);
        open->lows[at] = (start + rows) & ~is_earlier;
        open->highs[at] = (start & is_earlier) | ((last + rows - 1) & ~is_earlier);
        aim(search, i, ((start & is_earlier) | (last & ~is_earlier)) - 1);
    }
    for (int turn = 0; turn < MORE_LINES && open->count; turn++) {
        int64_t kept = 0;
        for (int64_t at = 0; at < open->count; at++) {
            int64_t i = open->keys[at];
            read_line(search, i);
            open->keys[kept] = i;
            open->lows[kept] = open->lows[at];
            open->highs[kept] = open->highs[at];
            kept += needs_more(search, i);
        }
        open->count = kept;
        for (int64_t at = 0; at < kept; at++) {
            int64_t i = open->keys[at];
            int64_t start = search->starts[i];
            bool is_earlier = !search->offsets[i];
            int64_t low = bs_max(open->lows[at], line_in_node(search, i, search->thresholds[i], 0));
            int64_t high = open->highs[at];
            open->lows[at] = low = bs_max(low, is_earlier ? 0 : start + rows);
            open->highs[at] = high = bs_min(high, is_earlier ? start : high);
            aim(search, i, bs_max(low - 1, (low + high - rows) / 2));
        }
    }
}

BS_INLINE void locate_in_lines(const bs_probe *probe, int64_t count, bs_form form) {
    const bs_index *index = probe->index;
    const bs_column *column = &index->numbers;
    const bs_column *values =
        probe->values && probe->values->chunk_count == 1 ? probe->values : NULL;
    const uint64_t *codes = probe->parts->codes;
    _Alignas(BS_CACHE_LINE) uint64_t room[BS_BATCH];
    _Alignas(BS_CACHE_LINE) int64_t blocks[BS_BATCH];
    _Alignas(BS_CACHE_LINE) int64_t starts[BS_BATCH];
    _Alignas(BS_CACHE_LINE) int64_t offsets[BS_BATCH];
    _Alignas(BS_CACHE_LINE) const uint8_t *addresses[BS_BATCH];
    bool any_wrapped = false;
    const line_search search = {
        column,
        index->roomy,
        bs_line_nodes(index),
        make_thresholds(probe, room, &any_wrapped),
        {form, column->coding[index->plan.descending], index->roomy->stride},
        index->plan.first,
        index->plan.stop,
        probe->after,
        column->chunk_count > 1,
        index->roomy->stride == form.width && column->coding->mask == UINT64_MAX,
        bs_row_address(index->roomy, 0),
        values ? bs_row_address(values->chunks, 0) : NULL,
        values ? values->chunks->stride : 0,
        blocks,
        starts,
        offsets,
        addresses,
        probe->matched};
    block_rows nodes = {(const uint8_t *)search.nodes, BS_CACHE_LINE, BS_CACHE_LINE,
                        search.is_chunked ? NULL : bs_row_address(index->roomy, search.first)};
    bool rolls = count == BS_BATCH && !probe->cold && index->levels;
    find_blocks(probe, count, search.thresholds, nodes, rolls, blocks);
    if (rolls) {
        roll(&search, level_nodes(index, 0, 1));
    } else {
        for (int64_t i = 0; probe->cold && i < count; i++) {
            bs_announce(search.nodes + blocks[i], BS_CACHE_LINE);
        }
        go_to_lines(&search, 0, count);
        for (int64_t i = 0; probe->cold && i < count; i++) {
            bs_announce(addresses[i], rows_in_line(search.kind) * search.kind.stride);
        }
        read_lines(&search, 0, count);
    }
    bs_brackets open;
    _Alignas(BS_CACHE_LINE) int64_t is_open[BS_BATCH];
    int64_t open_count = 0;
    for (int64_t i = 0; i < count; i++) {
        is_open[i] = needs_more(&search, i) & (search.thresholds[i] >= codes[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        open.keys[open_count] = i;
        open_count += is_open[i];
    }
    open.count = open_count;
    try_more_lines(&search, &open);
    for (int64_t i = 0; i < count; i++) {
        probe->positions[i] = starts[i] + offsets[i];
    }
    if (BS_UNLIKELY(open.count)) {
        bs_locate_within(probe, &open);
    }
    if (BS_UNLIKELY(any_wrapped)) { /* keys that go after the greatest code */
        open.count = 0;
        for (int64_t i = 0; i < count; i++) {
            open.keys[open.count] = i;
            open.lows[open.count] = open.highs[open.count] = search.stop;
            open.count += search.thresholds[i] < codes[i];
        }
        bs_locate_within(probe, &open);
    }
    unmatch_inexact(probe, count);
}
