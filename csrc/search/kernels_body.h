/* The search, written once. An isa_*.c file includes this after it defines
 *
 *   KERNEL_SET, KERNEL_NAME   the table to fill, and its name
 *   VECTOR_LEAF               whether comparing 128 bytes of keys at once beats bisecting them
 *   below_mask(words, key)    bit i is set where words[i] < key, for 8 words
 *   below_mask_of_two(...)    the same for 16 words
 *   equal_mask(words, key)    the same for equality
 *   count_in_node(words, key) how many of 8 sorted words are below the key
 *   count_line_fences(node, key) the same for the 16-bit fences of a bs_line_node
 *
 * A batch moves one step at a time, prefetching for the next, so that its cache misses overlap. */

#include "search/descend_body.h"

#define LEAF_BYTES 128
#define SHORT_BYTES 288
#define LEAF_SPAN (LEAF_BYTES + 8) /* reaches every line of a leaf and of the row before it */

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

/* Rows of one kind, each a stride after the last. */
typedef struct {
    bs_form form;
    bs_coding coding;
    int64_t stride;
} spaced_rows;

/* Halves every window, which begins at its address, until it has that many rows left. */
BS_INLINE void narrow(int64_t count, const uint64_t *thresholds, spaced_rows kind, int64_t rows,
                      int64_t until, bool distant, bool cold, const uint8_t **restrict addresses) {
    int64_t half = bs_min(rows / 2, rows - until);
    while (half > 0) {
        int64_t leap = half * kind.stride;
        int64_t middle = leap - kind.stride;
        for (int64_t i = 0; cold && i < count; i++) {
            bs_announce(addresses[i] + middle, kind.form.width);
        }
        rows -= half;
        half = bs_min(rows / 2, rows - until);
        int64_t next = (half - 1) * kind.stride;
        bool fetches = distant && half && llabs(leap) >= BS_CACHE_LINE / 2;
        for (int64_t i = 0; fetches && i < count; i++) {
            uint64_t code = bs_code_at(addresses[i] + middle, kind.form, kind.coding);
            addresses[i] += leap & bs_mask_if(code < thresholds[i]);
            BS_PREFETCH(addresses[i] + next);
        }
        BS_UNROLL(4)
        for (int64_t i = 0; i < count * !fetches; i++) {
            uint64_t code = bs_code_at(addresses[i] + middle, kind.form, kind.coding);
            addresses[i] += leap & bs_mask_if(code < thresholds[i]);
        }
    }
}

BS_INLINE int64_t count_below(const uint8_t *data, int64_t rows, spaced_rows kind,
                              uint64_t threshold) {
    if (rows == 0) {
        return 0;
    }
    const uint8_t *at = data;
    narrow(1, &threshold, kind, rows, 1, false, false, &at);
    bool is_below = bs_code_at(at, kind.form, kind.coding) < threshold;
    return kind.stride ? (at - data) / kind.stride + is_below : rows * is_below;
}

/* Finds the first row that is not below the threshold, among one row and LEAF_BYTES more. */
BS_INLINE int64_t count_in_leaf(const uint8_t *data, spaced_rows kind, uint64_t threshold) {
    _Alignas(BS_CACHE_LINE) uint64_t codes[LEAF_BYTES / 4];
    int64_t width = kind.form.width;
    int64_t rows = LEAF_BYTES / width;
    BS_UNROLL(1)
    for (int64_t i = 0; i < rows; i++) {
        codes[i] = bs_code_at(data + (i + 1) * width, kind.form, kind.coding);
    }
    uint64_t below = 0;
    for (int64_t i = 0; i < rows; i += INT64_C(2) * BS_NODE) {
        below |= (uint64_t)below_mask_of_two(codes + i, threshold) << i;
    }
    return __builtin_ctzll(~(2 * below + (bs_code_at(data, kind.form, kind.coding) < threshold)));
}

/* Turns each key's block into the window of rows that holds its answer, within one chunk. */
BS_INLINE void open_windows(const bs_index *index, int64_t count, const int64_t *blocks,
                            bool chunked, int64_t lead, int64_t bytes, int64_t *restrict starts,
                            const uint8_t **restrict addresses) {
    const bs_column column = *index->parts[0];
    const int64_t first = index->plan.first;
    const int64_t stop = index->plan.stop;
    const int64_t block = index->plan.block;
    const int64_t window = index->window;
    const bs_chunk roomy = *index->roomy;
    for (int64_t i = 0; i < count; i++) {
        int64_t row = first + blocks[i] * block;
        const bs_chunk *chunk = chunked ? bs_chunk_of(&column, row) : &roomy;
        int64_t lowest = bs_max(chunk->first, first);
        int64_t highest = bs_min(chunk->stop, stop) - window;
        if (chunked && BS_UNLIKELY(highest < lowest)) { /* any window will do, to be refuted */
            chunk = &roomy;
            lowest = highest = bs_max(roomy.first, first);
        }
        starts[i] = bs_min(bs_max(row - 1, lowest), highest);
        addresses[i] = chunk->data + (starts[i] - chunk->first) * roomy.stride;
        if (chunked) {
            bs_fetch(addresses[i] + lead, bytes);
        }
    }
}

BS_INLINE void find_windows(const bs_probe *probe, int64_t count, const uint64_t *thresholds,
                            int64_t lead, int64_t bytes, int64_t *blocks, int64_t *starts,
                            const uint8_t **addresses) {
    const bs_index *index = probe->index;
    const bs_chunk *roomy = index->roomy;
    if (index->parts[0]->chunk_count > 1) {
        find_blocks(probe, count, thresholds, (block_rows){.first = (const uint8_t *)probe}, 0,
                    blocks);
        open_windows(index, count, blocks, true, lead, bytes, starts, addresses);
        return;
    }
    const uint8_t *first = bs_row_address(roomy, index->plan.first) - roomy->stride + lead;
    find_blocks(probe, count, thresholds,
                (block_rows){first, index->plan.block * roomy->stride, bytes, NULL}, 0, blocks);
    open_windows(index, count, blocks, false, 0, 0, starts, addresses);
}

/* Finds each key's block, the first row and address of its window, and its offset from there. */
BS_INLINE void search_windows(const bs_probe *probe, int64_t count, const uint64_t *thresholds,
                              spaced_rows kind, int64_t *blocks, int64_t *restrict starts,
                              int64_t *restrict offsets, const uint8_t **restrict addresses) {
    const bs_index *index = probe->index;
    const int64_t window = index->window;
    const int64_t leaf = LEAF_BYTES / kind.form.width + 1;
    const bool vector =
        window >= leaf && VECTOR_LEAF && kind.form.width >= 4 && kind.stride == kind.form.width;
    const bool distant =
        is_distant(probe, (index->plan.stop - index->plan.first) * kind.form.width);
    /* Bisecting a short window touches most of its lines, so they may as well come at once. */
    const bool is_short = kind.stride > 0 && window <= SHORT_BYTES / kind.stride;
    if (vector && window == leaf && distant) {
        find_windows(probe, count, thresholds, 0, LEAF_SPAN, blocks, starts, addresses);
    } else {
        find_windows(probe, count, thresholds, is_short ? 0 : (window / 2 - 1) * kind.stride,
                     distant * (is_short ? window * kind.stride + BS_CACHE_LINE / 2 : 1), blocks,
                     starts, addresses);
    }
    const uint8_t *narrowed[BS_BATCH];
    const uint8_t **found = addresses;
    if (!vector || window > leaf) {
        found = memcpy(narrowed, addresses, (size_t)count * sizeof *addresses);
        narrow(count, thresholds, kind, window, vector ? leaf : 1,
               distant && count > 1 && !is_short, probe->cold, narrowed);
        for (int64_t i = 0; vector && distant && !is_short && i < count; i++) {
            bs_fetch(narrowed[i], LEAF_SPAN);
        }
    }
    for (int64_t i = 0; probe->cold && i < count; i++) {
        bs_announce(found[i], (vector ? leaf : 1) * kind.form.width);
    }
    if (vector) {
        BS_UNROLL(2)
        for (int64_t i = 0; i < count; i++) {
            offsets[i] = count_in_leaf(found[i], kind, thresholds[i]);
        }
    } else {
        for (int64_t i = 0; i < count; i++) {
            offsets[i] = bs_code_at(found[i], kind.form, kind.coding) < thresholds[i];
        }
    }
    const bs_divisor stride = index->stride;
    for (int64_t i = 0; found != addresses && i < count; i++) {
        offsets[i] += bs_divide_exactly(found[i] - addresses[i], stride);
    }
}

/* Gives whether any has wrapped around. */
BS_SHARED bool raise_thresholds(const bs_probe *probe, uint64_t *restrict room) {
    const uint64_t *codes = probe->parts->codes;
    const double *excess = probe->parts->excess;
    bool after = probe->after;
    uint64_t wrapped = 0;
    for (int64_t i = 0, count = probe->count; i < count; i++) {
        room[i] = codes[i] + bs_goes_after(excess ? excess[i] : 0, after);
        wrapped |= room[i] < codes[i];
    }
    return wrapped;
}

/* A key's position is the number of rows whose code is below its threshold. */
BS_INLINE const uint64_t *make_thresholds(const bs_probe *probe, uint64_t *room,
                                          bool *any_wrapped) {
    if (!probe->parts->excess && !probe->after) {
        return probe->parts->codes;
    }
    *any_wrapped = raise_thresholds(probe, room);
    return room;
}

/* At a window's edge, one of the two neighbours has not been seen. */
BS_INLINE bool is_unconfirmed(int64_t offset, int64_t position, int64_t window, int64_t first,
                              int64_t stop) {
    return ((offset == 0) & (position != first)) | ((offset == window) & (position != stop));
}

/* A key with an excess is not the value that stood in for it. */
BS_INLINE void unmatch_inexact(const bs_probe *probe, int64_t count) {
    for (int64_t i = 0; probe->matched && probe->parts->excess && i < count; i++) {
        probe->matched[i] &= probe->parts->excess[i] == 0;
    }
}

#include "search/exact_body.h"

BS_INLINE void locate(const bs_probe *probe, int64_t count, bs_form form) {
    const bs_index *index = probe->index;
    if (index->plan.block == 1) {
        locate_exactly(probe, count, form);
        return;
    }
    const bs_column *column = index->parts[0];
    const spaced_rows kind = {form, column->coding[index->plan.descending], index->roomy->stride};
    const uint64_t *codes = probe->parts->codes;
    const int64_t window = index->window;
    const int64_t first = index->plan.first;
    const int64_t stop = index->plan.stop;
    const int64_t after = probe->after;
    int64_t *positions = probe->positions;
    bool *matched = probe->matched;

    _Alignas(BS_CACHE_LINE) uint64_t room[BS_BATCH];
    _Alignas(BS_CACHE_LINE) int64_t blocks[BS_BATCH];
    _Alignas(BS_CACHE_LINE) int64_t starts[BS_BATCH];
    _Alignas(BS_CACHE_LINE) int64_t offsets[BS_BATCH];
    _Alignas(BS_CACHE_LINE) const uint8_t *addresses[BS_BATCH];
    bool any_wrapped = false;
    const uint64_t *thresholds = make_thresholds(probe, room, &any_wrapped);
    search_windows(probe, count, thresholds, kind, blocks, starts, offsets, addresses);

    int64_t any_unconfirmed = 0;
    for (int64_t i = 0; i < count; i++) {
        positions[i] = starts[i] + offsets[i];
        any_unconfirmed |= is_unconfirmed(offsets[i], positions[i], window, first, stop);
    }
    for (int64_t i = 0; matched && i < count; i++) {
        addresses[i] += bs_min(bs_max(offsets[i] - after, 0), window - 1) * kind.stride;
    }
    for (int64_t i = 0; matched && i < count; i++) {
        matched[i] = bs_code_at(addresses[i], form, kind.coding) == codes[i];
    }
    if (BS_UNLIKELY(any_unconfirmed || any_wrapped)) {
        for (int64_t i = 0; i < count; i++) {
            bool again = is_unconfirmed(offsets[i], positions[i], window, first, stop);
            bool is_past_top = thresholds[i] < codes[i];
            blocks[i] = is_past_top ? index->fences : again ? blocks[i] : -1;
        }
        bs_locate_in_blocks(probe, blocks);
    }
    unmatch_inexact(probe, count);
}

/* Compares every key with every row, which beats a search while the rows are few. */
static void count_rows_below(const uint64_t *restrict rows, int64_t row_count,
                             const uint64_t *restrict keys, int64_t count, bool after, bool rising,
                             int64_t base, int64_t *restrict positions) {
    for (int64_t done = 0; done < count; done += BS_SWEEP_KEYS) {
        int64_t first = bs_min(done, count - BS_SWEEP_KEYS);
        int64_t row = rising && first ? positions[first - 1] - base : 0;
        uint64_t highest = rising ? keys[first + BS_SWEEP_KEYS - 1] + after : UINT64_MAX;
        _Alignas(BS_CACHE_LINE) int64_t counts[BS_SWEEP_KEYS];
        for (int j = 0; j < BS_SWEEP_KEYS; j++) {
            counts[j] = base + row;
        }
        for (; row < row_count && rows[row] < highest; row++) {
            for (int j = 0; j < BS_SWEEP_KEYS; j++) {
                counts[j] += rows[row] < keys[first + j] + after;
            }
        }
        for (int j = 0; j < BS_SWEEP_KEYS; j++) {
            positions[first + j] = counts[j];
        }
    }
}

static bool never_fall(const uint64_t *codes, int64_t count) {
    uint64_t falls = 0;
    for (int64_t i = 1; i < count; i++) {
        falls |= codes[i] < codes[i - 1];
    }
    return !falls;
}

#include "search/lines_body.h"

#define DEFINE_FORM(name, is_float, width, swap)                                                   \
    static void decode_##name(const uint8_t *data, int64_t stride, int64_t count,                  \
                              const bs_coding *coding, uint64_t *codes) {                          \
        decode(data, stride, count, (bs_form){is_float, width, swap}, *coding, codes);             \
    }                                                                                              \
    static int64_t count_below_##name(const uint8_t *data, int64_t stride, int64_t rows,           \
                                      const bs_coding *coding, uint64_t threshold) {               \
        return count_below(data, rows, (spaced_rows){{is_float, width, swap}, *coding, stride},    \
                           threshold);                                                             \
    }                                                                                              \
    static void locate_##name(const bs_probe *probe) {                                             \
        locate(probe, probe->count, (bs_form){is_float, width, swap});                             \
    }                                                                                              \
    static void locate_one_##name(const bs_probe *probe) {                                         \
        locate(probe, 1, (bs_form){is_float, width, swap});                                        \
    }                                                                                              \
    static void locate_in_lines_##name(const bs_probe *probe) {                                    \
        if ((width) >= 4) {                                                                        \
            locate_in_lines(probe, probe->count, (bs_form){is_float, width, swap});                \
        }                                                                                          \
    }                                                                                              \
    static void locate_one_in_lines_##name(const bs_probe *probe) {                                \
        if ((width) >= 4) {                                                                        \
            locate_in_lines(probe, 1, (bs_form){is_float, width, swap});                           \
        }                                                                                          \
    }
BS_FORMS(DEFINE_FORM)

#define LIST_FORM(name, is_float, width, swap)                                                     \
    {decode_##name,                                                                                \
     count_below_##name,                                                                           \
     {{locate_##name, locate_one_##name}, {locate_in_lines_##name, locate_one_in_lines_##name}}},
const bs_kernel_set KERNEL_SET = {KERNEL_NAME, break_ties,       count_fences,
                                  never_fall,  count_rows_below, {BS_FORMS(LIST_FORM)}};
