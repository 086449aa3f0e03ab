/* Decides when a long run of keys is streamed, and settles the keys that streaming leaves. */
#include "search/locate.h"

#define FAR_BYTES (INT64_C(16) << 20) /* of keys; fewer stay in the cache */

bool bs_is_streamed(const bs_index *index) {
    const bs_column *column = index->parts[0];
    bool reaches_level_1 = !index->shortcut.bounds || index->shortcut.level;
    return index->roomy && reaches_level_1 && column->chunk_count == 1 && column->dense &&
           column->width >= 4 && column->coding->mask == UINT64_MAX &&
           index->plan.block * column->width == bs_kernels->leaf_bytes &&
           index->plan.stop - index->plan.first > FAR_BYTES / column->width;
}

static void settle(const bs_probe *run, const int64_t *keys, int64_t count) {
    uint64_t codes[BS_BATCH];
    int64_t positions[BS_BATCH];
    bool matched[BS_BATCH];
    for (int64_t i = 0; i < count; i++) {
        codes[i] = run->parts->codes[keys[i]];
    }
    bs_probe batch = *run;
    batch.parts = &(bs_values){.codes = codes};
    batch.count = count;
    batch.positions = positions;
    batch.matched = matched;
    bs_locate(&batch);
    for (int64_t i = 0; i < count; i++) {
        run->positions[keys[i]] = positions[i];
        if (run->matched) {
            run->matched[keys[i]] = matched[i];
        }
    }
}

void bs_locate_by_streaming(const bs_probe *probe) {
    bs_kernels->forms[probe->index->parts[0]->form].stream(probe);
    int64_t signs = 0;
    for (int64_t i = 0, count = probe->count; i < count; i++) {
        signs |= probe->positions[i];
    }
    int64_t keys[BS_BATCH];
    for (int64_t i = 0, count = 0; signs < 0 && i < probe->count; i++) {
        keys[count] = i;
        count += probe->positions[i] == BS_UNSETTLED;
        if (count == BS_BATCH || (count && i + 1 == probe->count)) {
            settle(probe, keys, count);
            count = 0;
        }
    }
    bs_index_check_ends(probe->index);
}
