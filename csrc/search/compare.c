#include "search/compare.h"

#include "os/memory.h"

static void find_addresses(const bs_probe *probe, const bs_column *column, bs_pairs pairs,
                           const uint8_t **restrict addresses) {
    const bs_column own = *column;
    const bs_chunk only = *own.chunks;
    /* An offset is read together with the next. */
    int64_t last_byte = bs_min(own.width * (1 + (own.layout == BS_OFFSETS)), BS_CACHE_LINE) - 1;
    for (int64_t i = 0; i < pairs.count; i++) {
        int64_t row = pairs.rows[i];
        addresses[i] = bs_row_address(own.bucket_chunks ? bs_chunk_of(&own, row) : &only, row);
        BS_PREFETCH(addresses[i]);
        BS_PREFETCH(addresses[i] + last_byte);
    }
    for (int64_t i = 0; probe->cold && i < pairs.count; i++) {
        bs_announce(addresses[i], own.width);
    }
}

BS_INLINE void compare_numbers(const uint8_t **addresses, bs_form form, bs_coding coding,
                               const uint64_t *codes, bs_pairs pairs, int64_t *restrict orders) {
    for (int64_t i = 0; i < pairs.count; i++) {
        orders[i] = bs_compare_codes(bs_code_at(addresses[i], form, coding), codes[pairs.keys[i]]);
    }
}

/* Values that lie elsewhere than their row take a second round of cache misses. */
BS_INLINE void find_texts(const bs_column *column, bs_layout layout, const uint8_t **addresses,
                          bs_pairs pairs, bs_text *restrict texts) {
    bs_column own = *column;
    own.layout = layout;
    for (int64_t i = 0; i < pairs.count; i++) {
        bs_text text = bs_text_at(&own, bs_chunk_of(&own, pairs.rows[i]), addresses[i]);
        texts[i] = bs_text_after(text, pairs.skip);
        if (layout >= BS_OFFSETS) {
            BS_PREFETCH(texts[i].bytes);
            BS_PREFETCH(texts[i].bytes + bs_min(texts[i].size, BS_CACHE_LINE) - 1);
        }
    }
}

static void compare_bytes(const bs_probe *probe, const bs_column *column, const bs_text *keys,
                          const uint8_t **addresses, bs_pairs pairs, int64_t *restrict orders) {
    bs_text texts[BS_BATCH];
    if (column->layout == BS_OFFSETS) {
        find_texts(column, BS_OFFSETS, addresses, pairs, texts);
    } else if (column->layout == BS_FIXED) {
        find_texts(column, BS_FIXED, addresses, pairs, texts);
    } else {
        find_texts(column, column->layout, addresses, pairs, texts);
    }
    for (int64_t i = 0; probe->cold && i < pairs.count; i++) {
        bs_announce(texts[i].bytes, 1);
    }
    int64_t direction = probe->index->plan.descending ? -1 : 1;
    for (int64_t i = 0; i < pairs.count; i++) {
        bs_text key = bs_text_after(keys[pairs.keys[i]], pairs.skip);
        orders[i] = direction * bs_compare_bytes(texts[i], key);
    }
}

static void compare_cells(const bs_plan *plan, const bs_column *column, const bs_values *keys,
                          bs_pairs pairs, int64_t *orders) {
    for (int64_t i = 0; i < pairs.count; i++) {
        bs_cell cell;
        orders[i] = bs_find_cell(column, pairs.rows[i], &cell)
                        ? bs_compare_cell(cell, plan->descending, keys, pairs.keys[i])
                        : 2 * plan->nulls_last - 1;
    }
}

static void compare_part(const bs_probe *probe, int part, bs_pairs pairs, int64_t *orders) {
    const bs_plan *plan = &probe->index->plan;
    const bs_column *column = probe->index->parts[part];
    const bs_values *keys = &probe->parts[part];
    const bs_coding coding = column->coding[plan->descending];
    const uint8_t *addresses[BS_BATCH];
    find_addresses(probe, column, pairs, addresses);
    /* The rows that are searched have no nulls in their first part. */
    bool is_there = !column->dictionary && !(part && column->nullable) && column->layout != BS_BIT;
    if (is_there && column->width == 16 && column->encoding == BS_AS_SIGNED_LITTLE &&
        keys->encoding == BS_AS_SIGNED_LITTLE && !keys->excess) {
        int64_t direction = plan->descending ? -1 : 1;
        for (int64_t i = 0; i < pairs.count; i++) {
            orders[i] =
                direction * bs_compare_int128(addresses[i], keys->texts[pairs.keys[i]].bytes);
        }
    } else if (!is_there || column->encoding != BS_AS_BYTES || keys->encoding != BS_AS_BYTES) {
        compare_cells(plan, column, keys, pairs, orders);
    } else if (!bs_is_number(column)) {
        compare_bytes(probe, column, keys->texts, addresses, pairs, orders);
    } else if (column->form == BS_FORM_int64) {
        compare_numbers(addresses, (bs_form){false, 8, false}, coding, keys->codes, pairs, orders);
    } else if (column->form == BS_FORM_int32) {
        compare_numbers(addresses, (bs_form){false, 4, false}, coding, keys->codes, pairs, orders);
    } else {
        compare_numbers(addresses, bs_form_of(column), coding, keys->codes, pairs, orders);
    }
    for (int64_t i = 0; keys->excess && i < pairs.count; i++) {
        double excess = keys->excess[pairs.keys[i]];
        if (BS_UNLIKELY(excess != 0) && (!orders[i] || isnan(excess))) {
            orders[i] = excess < 0 ? 1 : -1;
        }
    }
}

void bs_compare_rows(const bs_probe *probe, int part_count, bs_pairs pairs, int64_t *orders) {
    compare_part(probe, 0, pairs, orders);
    pairs.skip = 0;
    for (int part = 1; part < part_count; part++) {
        int64_t later[BS_BATCH];
        compare_part(probe, part, pairs, later);
        for (int64_t i = 0; i < pairs.count; i++) {
            orders[i] |= later[i] & -(int64_t)(orders[i] == 0);
        }
    }
}
