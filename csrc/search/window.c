#include "search/window.h"

#include <math.h>

#include "os/memory.h"

#define FANOUT 32
#define TILE 64
#define MOST_LEVELS 14
#define SLICE_ROWS 65536

typedef struct {
    const bs_windows *windows;
    /* Each item of a level sums up FANOUT of the level below. Level 0 is the column itself. */
    bs_summary *levels[MOST_LEVELS];
    int level_count;
    int building;
} summing;

static int compare_rows(const bs_column *column, int64_t first, int64_t second) {
    bs_cell a;
    bs_cell b;
    if (!bs_find_cell(column, first, &a) || !bs_find_cell(column, second, &b)) {
        bs_abort(BS_STALE);
    }
    return bs_is_number(column) ? bs_compare_codes(bs_cell_code(a, false), bs_cell_code(b, false))
                                : bs_compare_texts(bs_cell_text(a), a.column->encoding,
                                                   bs_cell_text(b), b.column->encoding);
}

/* `later` sums up rows that come after the total's. */
BS_INLINE void add(const bs_windows *windows, bs_summary *total, bs_summary later) {
    bs_aggregate aggregate = windows->aggregate;
    if (!later.count) {
        return;
    }
    if (aggregate == BS_SUM) {
        unsigned __int128 before = (unsigned __int128)total->middle << 64 | total->low;
        unsigned __int128 sum = before + ((unsigned __int128)later.middle << 64 | later.low);
        total->low = (uint64_t)sum;
        total->middle = (uint64_t)(sum >> 64);
        total->high += later.high + (sum < before);
        total->real += later.real;
    } else if (!total->count || aggregate == BS_LAST ||
               (aggregate == BS_LEAST &&
                compare_rows(windows->column, later.row, total->row) < 0) ||
               (aggregate == BS_GREATEST &&
                compare_rows(windows->column, later.row, total->row) > 0)) {
        total->row = later.row;
    }
    total->count += later.count;
}

BS_INLINE __int128 integer_in(bs_cell cell) {
    const bs_column *column = cell.column;
    if (column->layout == BS_UNSIGNED || column->layout == BS_BIT) {
        return bs_cell_code(cell, false);
    }
    const uint8_t *at = bs_row_address(cell.chunk, cell.row);
    if (column->layout != BS_WIDE_SIGNED) {
        return bs_load_signed(at, column->width, column->swap);
    }
    bool is_little = column->encoding == BS_AS_SIGNED_LITTLE;
    unsigned __int128 high = bs_load(at + (is_little ? 8 : 0), 8, column->swap);
    return (__int128)(high << 64 | bs_load(at + (is_little ? 0 : 8), 8, column->swap));
}

BS_INLINE bs_summary summary_of_row(const bs_windows *windows, int64_t row) {
    bs_cell cell;
    if (!bs_find_cell(windows->column, row, &cell)) {
        return (bs_summary){0};
    }
    bs_layout layout = cell.column->layout;
    uint64_t code = bs_has_nan(cell.column) ? bs_cell_code(cell, false) : 0;
    bs_summary own = {code != BS_NAN_CODE || (layout == BS_FLOAT && !windows->skips_nan),
                      .row = row};
    if (windows->aggregate == BS_SUM && layout == BS_FLOAT) {
        own.real = code == BS_NAN_CODE ? (double)NAN : bs_code_float(code);
    } else if (windows->aggregate == BS_SUM) {
        __int128 number = integer_in(cell);
        own.low = (uint64_t)number;
        own.middle = (uint64_t)(number >> 64);
        own.high = -(number < 0);
    }
    return own;
}

/* Of up to TILE plain numbers. With no NaN or NaT among them, each counts. */
static bool sum_up_tile(const bs_windows *windows, int64_t first, int64_t count, bs_summary *own) {
    const bs_column *column = windows->column;
    const bs_chunk *chunk = bs_chunk_of(column, first);
    *own = (bs_summary){count, .row = windows->aggregate == BS_LAST ? first + count - 1 : first};
    if (windows->aggregate == BS_SUM && column->form == BS_FORM_float64 &&
        first + count <= chunk->stop) {
        for (int64_t row = first; row < first + count; row++) {
            own->real += bs_bits_double(bs_load(bs_row_address(chunk, row), 8, false));
        }
        return !isnan(own->real);
    }
    uint64_t codes[TILE];
    bs_read_codes(column, false, first, count, codes);
    uint64_t flip = -(uint64_t)(windows->aggregate == BS_LEAST);
    uint64_t best = codes[0] ^ flip;
    int64_t best_at = 0;
    unsigned __int128 sum = 0;
    bool has_top = false;
    for (int64_t i = 0; i < count; i++) {
        best_at = (codes[i] ^ flip) > best ? i : best_at;
        best = (codes[i] ^ flip) > best ? codes[i] ^ flip : best;
        sum += codes[i];
        has_top |= codes[i] == BS_NAN_CODE;
    }
    if (windows->aggregate == BS_LEAST || windows->aggregate == BS_GREATEST) {
        own->row = first + best_at;
    } else if (windows->aggregate == BS_SUM && column->layout == BS_FLOAT) {
        for (int64_t i = 0; i < count; i++) {
            own->real += bs_code_float(codes[i]);
        }
    } else if (windows->aggregate == BS_SUM) { /* a code is the number plus a constant */
        __int128 base = codes[0] - integer_in((bs_cell){column, chunk, first});
        __int128 number = (__int128)sum - count * base;
        *own = (bs_summary){count,        first, 0, (uint64_t)number, (uint64_t)(number >> 64),
                            -(number < 0)};
    }
    return !has_top;
}

static void add_items(const summing *task, int level, int64_t start, int64_t stop,
                      bs_summary *total) {
    const bs_windows windows = *task->windows;
    bs_summary sum = *total;
    bs_summary tile;
    while (!level && start < stop && bs_is_plain_number(windows.column) &&
           !windows.column->nullable &&
           sum_up_tile(&windows, start, bs_min(TILE, stop - start), &tile)) {
        add(&windows, &sum, tile);
        start += tile.count;
    }
    for (int64_t i = start; i < stop; i++) {
        add(&windows, &sum, level ? task->levels[level][i] : summary_of_row(&windows, i));
    }
    *total = sum;
}

static void add_run(const summing *task, int level, int64_t start, int64_t stop,
                    bs_summary *total) {
    int64_t first = bs_divide_up(start, FANOUT);
    int64_t last = stop / FANOUT;
    if (level + 1 == task->level_count || first >= last) {
        add_items(task, level, start, stop, total);
        return;
    }
    add_items(task, level, start, first * FANOUT, total);
    add_run(task, level + 1, first, last, total);
    add_items(task, level, last * FANOUT, stop, total);
}

static void build_level(void *context, int64_t start, int64_t stop) {
    const summing *task = context;
    for (int64_t i = start; i < stop; i++) {
        task->levels[task->building][i] = (bs_summary){0};
        add_items(task, task->building - 1, i * FANOUT, (i + 1) * FANOUT,
                  &task->levels[task->building][i]);
    }
}

static void sum_windows(void *context, int64_t start, int64_t stop) {
    enum { AHEAD = 8 };
    const summing *task = context;
    const bs_windows *windows = task->windows;
    for (int64_t i = start; i < stop; i++) {
        int64_t next = windows->starts[bs_min(i + AHEAD, stop - 1)];
        if (next >= 0 && next < windows->column->rows) {
            bs_fetch(bs_row_address(bs_chunk_of(windows->column, next), next),
                     3 * (int64_t)BS_CACHE_LINE);
        }
        if (windows->starts[i] < 0 || windows->stops[i] > windows->column->rows) {
            bs_abort(BS_NO_SUCH_ROW);
        }
        windows->summaries[i] = (bs_summary){0};
        add_run(task, 0, windows->starts[i], windows->stops[i], &windows->summaries[i]);
    }
}

bs_status bs_sum_up(const bs_windows *windows, const bs_runner *runner) {
    int64_t rows = windows->column->rows;
    double visits = 0;
    for (int64_t i = 0; i < windows->count; i++) {
        visits += (double)windows->stops[i] - (double)windows->starts[i];
    }
    double visits_each = visits / (double)bs_max(windows->count, 1);
    bool shares_blocks = visits > 2.0 * (double)rows && visits_each > 2 * FANOUT;
    int64_t bytes = shares_blocks ? (rows / (FANOUT - 1) + 1) * (int64_t)sizeof(bs_summary) : 0;
    bs_summary *room = bs_allocate(bytes);
    summing task = {windows, .level_count = 1};
    bs_status status = room ? BS_OK : BS_NO_MEMORY;
    for (int64_t items = rows / FANOUT, used = 0; shares_blocks && items && status == BS_OK;
         used += items, items /= FANOUT) {
        task.building = task.level_count++;
        task.levels[task.building] = room + used;
        status = bs_run(
            runner, &(bs_job){build_level, &task, items, SLICE_ROWS / FANOUT, SLICE_ROWS / FANOUT});
    }
    int64_t slice =
        1 + (int64_t)(SLICE_ROWS / (4 + (shares_blocks ? 4 * FANOUT : fmax(visits_each, 0))));
    if (status == BS_OK) {
        status = bs_run(runner, &(bs_job){sum_windows, &task, windows->count, slice, slice});
    }
    bs_release(room, bytes);
    return status;
}
