#include "search/asof.h"

#include "search/compare.h"
#include "search/gather.h"
#include "search/order.h"

#define NO_ROW (-1)
/* Fractions of a time unit are ratios, rounded. Distinct ones differ by more than this. */
#define TIME_ROUNDING 0x1p-50

BS_INLINE bool is_nan_cell(bs_cell cell) {
    return bs_has_nan(cell.column) && bs_cell_code(cell, false) == BS_NAN_CODE;
}

/* Whether both the row and key i have a value in the last part. */
BS_INLINE bool have_values(const bs_column *column, int64_t row, const bs_values *keys, int64_t i) {
    bs_cell cell;
    return !isnan(bs_excess(keys, i)) && bs_find_cell(column, row, &cell) && !is_nan_cell(cell) &&
           !(bs_has_nan(column) && keys->codes[i] == BS_NAN_CODE);
}

/* For a key of one part, whose NaNs come last. */
static bool meets_nan(const bs_probe *probe) {
    const bs_index *index = probe->index;
    bs_cell cell;
    bool any = index->part_count > 1 || !index->window ||
               !bs_find_cell(index->parts[0], index->plan.stop - 1, &cell) || is_nan_cell(cell);
    for (int64_t i = 0; i < probe->count; i++) {
        any |= probe->parts->codes[i] == BS_NAN_CODE;
    }
    return any;
}

/* The nearest row of each key's group that comes before it, or after it, in row order. */
static void find_neighbours(const bs_probe *keys, bool before, bool allow_exact, int64_t *rows) {
    const bs_plan *plan = &keys->index->plan;
    const int last = keys->part_count - 1;
    const bs_column *column = keys->index->parts[last];
    bs_probe probe = *keys;
    probe.after = before == allow_exact;
    probe.positions = rows;
    bs_locate(&probe);
    int64_t candidates[BS_BATCH];
    int64_t owners[BS_BATCH];
    int64_t orders[BS_BATCH];
    int64_t count = 0;
    bool may_lack = column->nullable || probe.parts[last].excess ||
                    (bs_has_nan(column) && (last || meets_nan(&probe)));
    if (!last && !may_lack) {
        for (int64_t i = 0, first = plan->first, stop = plan->stop; i < probe.count; i++) {
            int64_t row = rows[i] - before;
            rows[i] = row | ((row - first) | (stop - 1 - row)) >> 63; /* NO_ROW outside them */
        }
        return;
    }
    for (int64_t i = 0; i < probe.count; i++) {
        int64_t row = rows[i] - before;
        candidates[count] = row;
        owners[count] = i;
        count += row >= plan->first && row < plan->stop &&
                 (!may_lack || have_values(column, row, &probe.parts[last], i));
        rows[i] = NO_ROW;
    }
    if (last && count) {
        bs_compare_rows(&probe, last, (bs_pairs){candidates, owners, count, 0}, orders);
    }
    for (int64_t i = 0; i < count; i++) {
        rows[owners[i]] = last && orders[i] ? NO_ROW : candidates[i];
    }
}

/* A number of up to 128 bits, as two words that rise with it. */
typedef struct {
    uint64_t high, low;
} long_code;

static long_code code_of_wide(bs_text text, bs_encoding encoding) {
    uint8_t bytes[16];
    bs_text_read(text, encoding, 0, bytes, sizeof bytes);
    return (long_code){bs_leading_word(bytes, 8), bs_leading_word(bytes + 8, 8)};
}

static bs_distance integer_distance(long_code from, long_code to, double excess) {
    bs_distance distance = {to.high - from.high - (to.low < from.low), to.low - from.low, 0};
    if (excess < 0) {
        return (bs_distance){distance.high - !distance.whole, distance.whole - 1, 1 + excess};
    }
    if (excess >= 0x1p127) {
        return (bs_distance){UINT64_MAX, UINT64_MAX, excess};
    }
    if (excess > 0) {
        uint64_t low = (uint64_t)fmod(excess, 0x1p64);
        distance.whole += low;
        distance.high += (uint64_t)(excess * 0x1p-64) + (distance.whole < low);
        distance.rest = excess - floor(excess);
    }
    return distance;
}

static bs_distance distance_to(const bs_probe *probe, int64_t i, int64_t row, bool before) {
    const bs_column *column = probe->index->parts[probe->part_count - 1];
    const bs_values *keys = &probe->parts[probe->part_count - 1];
    bool descending = probe->index->plan.descending;
    double excess = before ? bs_excess(keys, i) : -bs_excess(keys, i);
    bs_cell cell;
    bs_find_cell(column, row, &cell);
    if (!bs_is_number(column)) {
        long_code stored = code_of_wide(bs_cell_text(cell), column->encoding);
        long_code key = code_of_wide(keys->texts[i], keys->encoding);
        return before != descending ? integer_distance(stored, key, excess)
                                    : integer_distance(key, stored, excess);
    }
    uint64_t code = bs_cell_code(cell, descending);
    uint64_t low = before ? code : keys->codes[i];
    uint64_t high = before ? keys->codes[i] : code;
    if (cell.column->layout == BS_FLOAT) {
        double apart = low == high ? 0 : bs_code_float(high) - bs_code_float(low);
        return (bs_distance){0, 0, apart + excess};
    }
    return integer_distance((long_code){0, low}, (long_code){0, high}, excess);
}

static bool is_within(bs_distance distance, bs_distance limit, double slack) {
    if (distance.high != limit.high) {
        return distance.high < limit.high;
    }
    return distance.whole != limit.whole ? distance.whole < limit.whole
                                         : distance.rest <= limit.rest + slack;
}

void bs_find_asof(const bs_probe *probe, const bs_request *request, int64_t *rows) {
    const bs_column *column = bs_values_of(probe->index->parts[probe->part_count - 1]);
    double slack = column->layout == BS_TIME ? TIME_ROUNDING : 0;
    bool nearest = request->direction == BS_NEAREST;
    bool before = bs_looks_before(probe->index, request);
    int64_t others[BS_BATCH];
    find_neighbours(probe, before, request->allow_exact, rows);
    if (nearest) {
        find_neighbours(probe, !before, request->allow_exact, others);
    }
    for (int64_t i = 0; (nearest || request->has_tolerance) && i < probe->count; i++) {
        int64_t row = rows[i];
        bs_distance distance = row < 0 ? (bs_distance){0} : distance_to(probe, i, row, before);
        if (nearest && others[i] >= 0) {
            bs_distance other = distance_to(probe, i, others[i], !before);
            if (row < 0 || !is_within(distance, other, slack)) {
                row = others[i];
                distance = other;
            }
        }
        if (request->has_tolerance && !is_within(distance, request->tolerance, slack)) {
            row = NO_ROW;
        }
        rows[i] = row;
    }
    for (int64_t i = 0, count = probe->count, missing = request->missing; i < count; i++) {
        rows[i] ^= (rows[i] ^ missing) & rows[i] >> 63;
    }
}

/* -1, 0 or 1 as the row's range ends below, at or above key i, by value. With no end, -1. */
BS_INLINE int compare_end(const bs_column *ends, int64_t row, bool descending,
                          const bs_values *keys, int64_t i) {
    double excess = bs_excess(keys, i);
    bs_cell cell;
    if (!bs_find_cell(ends, row, &cell) || is_nan_cell(cell) || isnan(excess)) {
        return -1;
    }
    int order = bs_compare_cell(cell, descending, keys, i);
    if (BS_UNLIKELY(excess != 0) && !order) {
        order = excess > 0 ? -1 : 1;
    }
    return descending ? -order : order;
}

/* For numbers that lie as they are, rising, and keys that they can equal. */
static void compare_plain_ends(const bs_probe *probe, const bs_column *ends, const uint64_t *keys,
                               const int64_t *rows, int64_t *restrict orders) {
    uint64_t stored[BS_BATCH];
    uint64_t codes[BS_BATCH];
    bs_gather_plain(ends, rows, probe->count, (const uint8_t *)&(uint64_t){0}, probe->cold,
                    (uint8_t *)stored);
    bs_kernels->forms[ends->form].decode((const uint8_t *)stored, ends->width, probe->count,
                                         ends->coding, codes);
    bool has_nan = bs_has_nan(ends);
    for (int64_t i = 0, count = probe->count; i < count; i++) {
        orders[i] = bs_compare_codes(codes[i], keys[i]) | -(has_nan & (codes[i] == BS_NAN_CODE));
    }
}

/* The same as compare_end for a batch. What a key with no row gets is unspecified. */
static void compare_ends(const bs_probe *probe, const bs_column *ends, const bs_values *keys,
                         const int64_t *rows, int64_t *orders) {
    const bs_plan *plan = &probe->index->plan;
    bool is_simple = !ends->nullable && !plan->descending && ends->rows && probe->count > 1;
    if (is_simple && bs_is_plain_number(ends) && !keys->excess) {
        compare_plain_ends(probe, ends, keys->codes, rows, orders);
        return;
    }
    if (!is_simple || bs_has_nan(ends)) {
        for (int64_t i = 0; i < probe->count; i++) {
            orders[i] = rows[i] < 0 ? -1 : compare_end(ends, rows[i], plan->descending, keys, i);
        }
        return;
    }
    int64_t present[BS_BATCH];
    int64_t owners[BS_BATCH];
    for (int64_t i = 0; i < probe->count; i++) {
        present[i] = bs_max(rows[i], 0);
        owners[i] = i;
    }
    bs_index by_end = {.part_count = 1, .parts = {ends}};
    bs_probe own = {.index = &by_end, .parts = keys, .cold = probe->cold};
    bs_compare_rows(&own, 1, (bs_pairs){present, owners, probe->count, 0}, orders);
}

void bs_find_intervals(const bs_probe *probe, const bs_request *request, int64_t *rows) {
    const bs_column *ends = request->column;
    const bs_values *keys = &probe->parts[probe->part_count];
    find_neighbours(probe, bs_looks_before(probe->index, request), request->allow_exact, rows);
    int64_t orders[BS_BATCH];
    compare_ends(probe, ends, keys, rows, orders);
    const int64_t reach = request->end_inclusive;
    const int64_t missing = request->missing;
    for (int64_t i = 0, count = probe->count; i < count; i++) {
        int64_t misses = (rows[i] | (orders[i] + reach - 1)) >> 63;
        rows[i] ^= (rows[i] ^ missing) & misses;
    }
}

typedef struct {
    const bs_index *index;
    const bs_key_source *starts;
    const bs_column *ends;
    bool may_touch;
    _Atomic int64_t bad_row;
} interval_check;

/* The common case, with nothing to allow for: start, end, next start, and so on, never fall. */
static bool plainly_apart(const interval_check *check, const bs_values *starts, int64_t first,
                          int64_t count) {
    if (!bs_is_number(check->ends) || check->ends->nullable || starts->excess ||
        check->index->plan.descending) {
        return false;
    }
    uint64_t ends[BS_BATCH];
    bs_read_codes(check->ends, false, first, count, ends);
    bool apart = starts->codes[count - 1] <= ends[count - 1];
    for (int64_t i = 0; i + 1 < count; i++) {
        apart &=
            (starts->codes[i] <= ends[i]) & (ends[i] < starts->codes[i + 1] + check->may_touch);
    }
    return apart;
}

static bool has_range(const interval_check *check, int64_t row) {
    bs_cell cell;
    return bs_find_cell(check->ends, row, &cell) && !is_nan_cell(cell) &&
           bs_find_cell(check->starts->column, row, &cell) && !is_nan_cell(cell);
}

static void check_ranges(void *context, int64_t start, int64_t stop) {
    interval_check *check = context;
    const bs_index *index = check->index;
    const bs_plan *plan = &index->plan;
    for (int64_t first = plan->first + start; first < plan->first + stop; first += BS_BATCH - 1) {
        int64_t count = bs_min(BS_BATCH, plan->stop - first);
        bs_key_room room;
        bs_values starts =
            bs_read_keys(check->starts, check->ends, false, NULL, first, count, &room);
        if (plainly_apart(check, &starts, first, count)) {
            continue;
        }
        int8_t new_group[BS_BATCH];
        bs_read_steps(index, index->part_count - 1, first, count - 1, new_group);
        for (int64_t i = 0; i < count; i++) {
            int64_t next = plan->descending ? i - 1 : i + 1;
            bool has_next = next >= 0 && next < count && !new_group[bs_min(i, next)];
            if (has_range(check, first + i) &&
                (compare_end(check->ends, first + i, false, &starts, i) < 0 ||
                 (has_next &&
                  compare_end(check->ends, first + i, false, &starts, next) >= check->may_touch))) {
                bs_note_row(&check->bad_row, first + i);
                bs_abort(BS_OUT_OF_ORDER);
            }
        }
    }
}

bs_status bs_check_intervals(const bs_index *index, const bs_key_source *starts,
                             const bs_column *ends, bool may_touch, const bs_runner *runner,
                             int64_t *bad_row) {
    interval_check check = {index, starts, ends, may_touch, INT64_MAX};
    int64_t slice = INT64_C(256) * (BS_BATCH - 1);
    bs_job job = {check_ranges, &check, index->plan.stop - index->plan.first, slice, 2 * slice};
    bs_status status = bs_run(runner, &job);
    *bad_row = check.bad_row;
    return status;
}
