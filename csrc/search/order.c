#include "search/order.h"

#include <stdatomic.h>

#include "os/memory.h"
#include "search/kernels.h"

#define SLICE_ROWS (INT64_C(1) << 15) /* which are still in the cache when their lines are made */
#define THREAD_ROWS (INT64_C(1) << 18)

typedef struct {
    bs_index *index;
    bs_proof proof;
    int64_t most_fences;
    bs_line_draft lines; /* if the plan has them */
    int64_t stray_row;   /* the first value after the trailing nulls */
    _Atomic int64_t bad_row;
} pass;

BS_INLINE int step_between(const bs_plan *plan, bool had_value, bool has_value, int step) {
    if (had_value && has_value) {
        return step;
    }
    return plan->nulls_last ? had_value - has_value : has_value - had_value;
}

static void break_ties_by_cells(const bs_plan *plan, const bs_column *column, int64_t first,
                                int64_t count, int8_t *steps) {
    bool is_number = bs_is_number(column);
    int direction = plan->descending ? -1 : 1;
    bool had_value = false;
    uint64_t last_code = 0;
    bs_text last_text = {0};
    for (int64_t i = 0; i <= count; i++) {
        bs_cell cell;
        bool has_value = bs_find_cell(column, first + i, &cell);
        int step = 0;
        if (has_value && is_number) {
            uint64_t code = bs_cell_code(cell, plan->descending);
            step = bs_compare_codes(code, last_code);
            last_code = code;
        } else if (has_value) {
            bs_text text = bs_cell_text(cell);
            if (had_value && (text.bytes != last_text.bytes || text.size != last_text.size)) {
                step = direction *
                       bs_compare_texts(text, column->encoding, last_text, column->encoding);
            }
            last_text = text;
        }
        if (i && !steps[i - 1]) {
            steps[i - 1] = (int8_t)step_between(plan, had_value, has_value, step);
        }
        had_value = has_value;
    }
}

void bs_read_steps(const bs_index *index, int part_count, int64_t first, int64_t count,
                   int8_t *steps) {
    _Alignas(BS_CACHE_LINE) uint64_t codes[BS_TILE + 1];
    memset(steps, 0, (size_t)count);
    for (int part = 0; part < part_count; part++) {
        const bs_column *column = index->parts[part];
        if (bs_is_number(column) && !(part && column->nullable)) {
            bs_read_codes(column, index->plan.descending, first, count + 1, codes);
            bs_kernels->break_ties(codes, count, steps);
        } else {
            break_ties_by_cells(&index->plan, column, first, count, steps);
        }
    }
}

void bs_note_row(_Atomic int64_t *lowest, int64_t row) {
    int64_t seen = *lowest;
    while (row < seen && !atomic_compare_exchange_weak(lowest, &seen, row)) {
    }
}

static void check_rows(void *context, int64_t start, int64_t stop) {
    pass *state = context;
    bs_index *index = state->index;
    const bs_plan *plan = &index->plan;
    for (int64_t row = plan->first + start; row < plan->first + stop; row += BS_TILE) {
        int8_t steps[BS_TILE];
        int64_t count = bs_min(BS_TILE, plan->stop - 1 - row);
        bs_read_steps(index, index->part_count, row, count, steps);
        const int8_t *fall = memchr(steps, -1, (size_t)count);
        if (fall) {
            bs_note_row(&state->bad_row, row + 1 + (fall - steps));
            bs_abort(BS_OUT_OF_ORDER);
        }
        if (!plan->line_nodes) {
            bs_index_set_fences(index, row, row + BS_TILE);
        }
    }
    if (plan->line_nodes) {
        bs_line_draft_fill(&state->lines, start, stop);
    }
}

static void sample_rows(void *context, int64_t start, int64_t stop) {
    bs_index *index = ((pass *)context)->index;
    const bs_plan *plan = &index->plan;
    bs_index_set_fences(index, plan->first + start * plan->block, plan->first + stop * plan->block);
}

static bool is_nan_row(const bs_column *column, int64_t row) {
    uint64_t code;
    bs_read_codes(column, false, row, 1, &code);
    return code == BS_NAN_CODE;
}

/* The first part in which the end rows differ tells the direction. A NaN tail tells nothing. */
static bool looks_descending(const bs_index *index) {
    int64_t first = index->plan.first;
    int64_t stop = index->plan.stop;
    for (int part = 0; part < index->part_count && stop - first > 1; part++) {
        const bs_column *column = index->parts[part];
        if (bs_has_nan(column) && is_nan_row(column, stop - 1) && !is_nan_row(column, first)) {
            for (int64_t known = first; stop - known > 1;) {
                int64_t middle = known + (stop - known) / 2;
                *(is_nan_row(column, middle) ? &stop : &known) = middle;
            }
        }
        bs_cell top;
        bs_cell bottom;
        if (bs_find_cell(column, first, &top) && bs_find_cell(column, stop - 1, &bottom)) {
            int order = bs_is_number(column)
                            ? bs_compare_codes(bs_cell_code(top, 0), bs_cell_code(bottom, 0))
                            : bs_compare_texts(bs_cell_text(top), column->encoding,
                                               bs_cell_text(bottom), column->encoding);
            if (order) {
                return order > 0;
            }
        }
    }
    return index->plan.descending;
}

static void survey(void *context) {
    pass *state = context;
    bs_index *index = state->index;
    const bs_column *leading = index->parts[0];
    index->plan.first = bs_next_row(leading, 0, true);
    index->plan.stop = bs_next_row(leading, index->plan.first, false);
    state->stray_row = bs_next_row(leading, index->plan.stop, true);
    if (state->proof != BS_TRUST) {
        index->plan.descending = looks_descending(index);
    }
    bs_index_plan(index, state->most_fences);
    bs_plan_lines(index, state->most_fences);
}

static void complete(void *index) { bs_index_complete(index); }

/* Tries each order that the key could have. A wrong one fails within a few rows, as a rule. */
static bs_status prove(pass *state, const bs_runner *runner, int64_t *bad_row) {
    bs_index *index = state->index;
    bs_plan *plan = &index->plan;
    bool later_nulls = false;
    for (int part = 1; !index->nulls_are_placed && part < index->part_count; part++) {
        later_nulls |= index->parts[part]->nullable;
    }
    bs_job job = {check_rows, state, plan->stop - plan->first, SLICE_ROWS, THREAD_ROWS};
    *bad_row = 0;
    for (int attempt = 0; attempt < (later_nulls ? 4 : 2); attempt++) {
        state->bad_row = INT64_MAX;
        bs_status status = bs_run(runner, &job);
        if (status != BS_OUT_OF_ORDER) {
            *bad_row = state->stray_row;
            return status;
        }
        *bad_row = bs_max(*bad_row, state->bad_row);
        plan->descending ^= 1;
        plan->nulls_last ^= attempt & later_nulls;
    }
    return BS_OUT_OF_ORDER;
}

bs_status bs_index_build(bs_index *index, bs_proof proof, int64_t most_fences,
                         const bs_runner *runner, int64_t *bad_row) {
    pass state = {.index = index, .proof = proof, .most_fences = most_fences};
    bs_status status = bs_guarded(survey, &state);
    if (status != BS_OK) {
        return status;
    }
    bs_job sampling = {bs_line_draft_fill, &state.lines, index->plan.stop - index->plan.first,
                       SLICE_ROWS, THREAD_ROWS};
    if (index->plan.line_nodes) {
        status = bs_line_draft_begin(&state.lines, index, SLICE_ROWS);
    } else if (!bs_index_lay_out(index)) {
        return BS_CORRUPT;
    } else {
        status = index->bytes && !(index->nodes = bs_allocate(index->bytes)) ? BS_NO_MEMORY : BS_OK;
        sampling = (bs_job){sample_rows, &state, index->fences, 1 << 12, 1 << 14};
    }
    *bad_row = state.stray_row;
    if (status == BS_OK) {
        status = proof == BS_PROVE ? prove(&state, runner, bad_row) : bs_run(runner, &sampling);
    }
    if (index->plan.line_nodes) {
        status = status == BS_OK ? bs_line_draft_finish(&state.lines, runner) : status;
        bs_line_draft_clear(&state.lines);
    }
    if (status == BS_OK && state.stray_row < index->parts[0]->rows) {
        return BS_OUT_OF_ORDER;
    }
    return status == BS_OK ? bs_guarded(complete, index) : status;
}

void bs_index_clear(bs_index *index) {
    bs_release(index->nodes, index->bytes);
    free(index->shortcut.bounds);
    index->nodes = index->shortcut.bounds = NULL;
}
