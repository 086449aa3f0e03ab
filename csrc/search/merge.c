#include "search/merge.h"

#define TILE_ROWS 1024

static int compare_part(const bs_column *column, int64_t left_row, int64_t right_row) {
    bs_cell left;
    bs_cell right;
    bool has_left = bs_find_cell(column, left_row, &left);
    bool has_right = bs_find_cell(column, right_row, &right);
    if (!has_left || !has_right) {
        return has_right - has_left;
    }
    if (bs_is_number(column)) {
        return bs_compare_codes(bs_cell_code(left, false), bs_cell_code(right, false));
    }
    return bs_compare_texts(bs_cell_text(left), column->encoding, bs_cell_text(right),
                            column->encoding);
}

static int compare_rows(bs_sort_key key, int64_t left, int64_t right) {
    int order = 0;
    for (int part = 0; !order && part < key.part_count; part++) {
        order = compare_part(key.parts[part], left, right);
    }
    return order;
}

static bool comes_before(bs_sort_key key, int64_t left, int64_t right) {
    int order = compare_rows(key, left, right);
    return order ? order < 0 : left < right;
}

void bs_place_rows(bs_sort_key key, bs_row_run sorted, const int64_t *rows, int64_t count,
                   int64_t *places) {
    int64_t usual_gap = (sorted.stop - sorted.start) / bs_max(count, 1) + 1;
    int64_t low = sorted.start;
    for (int64_t i = 0; i < count; i++) {
        int64_t high = low + usual_gap - 1;
        for (int64_t gap = usual_gap; high < sorted.stop && comes_before(key, high, rows[i]);
             gap *= 2) {
            low = high + 1;
            high += gap;
        }
        for (high = bs_min(high, sorted.stop); low < high;) {
            int64_t middle = low + (high - low) / 2;
            bool is_before = comes_before(key, middle, rows[i]);
            low = is_before ? middle + 1 : low;
            high = is_before ? high : middle;
        }
        places[i] = low;
    }
}

/* Whether each of the rows from first + 1 to first + count has the key of the row before. */
static void find_ties(bs_sort_key key, int64_t first, int64_t count, uint8_t *ties) {
    memset(ties, 1, (size_t)count);
    for (int part = key.part_count - 1; part >= 0; part--) { /* the last differs most often */
        const bs_column *column = key.parts[part];
        if (bs_is_number(column) && !column->nullable) {
            _Alignas(BS_CACHE_LINE) uint64_t codes[TILE_ROWS + 1];
            bs_read_codes(column, false, first, count + 1, codes);
            for (int64_t i = 0; i < count; i++) {
                ties[i] &= codes[i] == codes[i + 1];
            }
            continue;
        }
        for (int64_t i = 0; i < count; i++) {
            ties[i] = ties[i] && !compare_part(column, first + i, first + i + 1);
        }
    }
}

static void add_run(bs_list *kept, int64_t start, int64_t stop) {
    if (start < stop) {
        BS_APPEND(kept, start, stop);
    }
}

void bs_distinct_runs(bs_sort_key key, bs_row_runs runs, bool keeps_last, bs_list *kept) {
    bool follows_tie = false;
    for (const bs_row_run *run = runs.items; run < runs.items + runs.count; run++) {
        bool ends_in_tie =
            run + 1 < runs.items + runs.count && !compare_rows(key, run->stop - 1, run[1].start);
        int64_t start = run->start + (follows_tie && !keeps_last);
        for (int64_t first = run->start; first < run->stop - 1; first += TILE_ROWS) {
            uint8_t ties[TILE_ROWS];
            int64_t count = bs_min(TILE_ROWS, run->stop - 1 - first);
            find_ties(key, first, count, ties);
            for (const uint8_t *tie = ties; (tie = memchr(tie, 1, (size_t)(ties + count - tie)));
                 tie++) {
                int64_t dropped = first + (tie - ties) + !keeps_last;
                add_run(kept, start, dropped);
                start = dropped + 1;
            }
        }
        add_run(kept, start, run->stop - (ends_in_tie && keeps_last));
        follows_tie = ends_in_tie;
    }
}

/* Rows of one chunk. */
typedef struct {
    const bs_chunk *chunk;
    int64_t row, count;
} stretch;

BS_INLINE stretch stretch_at(const bs_column *column, int64_t row, int64_t stop) {
    const bs_chunk *chunk = bs_chunk_of(column, row);
    return (stretch){chunk, row, bs_min(chunk->stop, stop) - row};
}

/* A stride of 0 repeats one text. */
BS_INLINE stretch texts_at(const bs_column *column, int64_t row, int64_t stop) {
    stretch rows = stretch_at(column, row, stop);
    rows.count = rows.chunk->stride == column->width ? rows.count : 1;
    return rows;
}

BS_INLINE bs_text bytes_of(const bs_column *column, stretch rows) {
    const uint8_t *at = bs_row_address(rows.chunk, rows.row);
    int64_t width = column->width;
    return bs_text_in_heap(rows.chunk->heap, rows.chunk->heap_size,
                           bs_load_signed(at, width, column->swap),
                           bs_load_signed(at + rows.count * width, width, column->swap));
}

void bs_measure_runs(void *copy) {
    bs_run_copy *task = copy;
    task->heap_size = 0;
    for (const bs_row_run *run = task->runs.items; run < task->runs.items + task->runs.count;
         run++) {
        for (int64_t row = run->start; row < run->stop;) {
            stretch rows = texts_at(task->column, row, run->stop);
            if (__builtin_add_overflow(task->heap_size, bytes_of(task->column, rows).size,
                                       &task->heap_size)) {
                bs_abort(BS_NO_MEMORY);
            }
            row += rows.count;
        }
    }
}

BS_INLINE void shift_offsets(const uint8_t *restrict at, int64_t count, int64_t width, bool swap,
                             uint64_t shift, int64_t *restrict offsets) {
    for (int64_t i = 1; i <= count; i++) {
        offsets[i] = (int64_t)((uint64_t)bs_load_signed(at + i * width, width, swap) + shift);
    }
}

/* The first of the offsets is set already. Whoever reads the others checks them. */
static void copy_texts(const bs_run_copy *task, stretch rows, int64_t *offsets) {
    const bs_column *column = task->column;
    bs_text all = bytes_of(column, rows);
    if (all.size > task->heap_size - offsets[0]) {
        bs_abort(BS_CORRUPT);
    }
    if (all.size) {
        memcpy(task->heap + offsets[0], all.bytes, (size_t)all.size);
    }
    const uint8_t *at = bs_row_address(rows.chunk, rows.row);
    uint64_t shift = (uint64_t)offsets[0] - (uint64_t)(all.bytes - rows.chunk->heap);
    if (column->swap) {
        shift_offsets(at, rows.count, column->width, true, shift, offsets);
    } else if (column->width == 4) {
        shift_offsets(at, rows.count, 4, false, shift, offsets);
    } else {
        shift_offsets(at, rows.count, 8, false, shift, offsets);
    }
    offsets[rows.count] = offsets[0] + all.size;
}

static void copy_fixed(int64_t width, stretch rows, uint8_t *values) {
    if (rows.chunk->stride == width) {
        memcpy(values, bs_row_address(rows.chunk, rows.row), (size_t)(rows.count * width));
        return;
    }
    for (int64_t i = 0; i < rows.count; i++) {
        memcpy(values + i * width, bs_row_address(rows.chunk, rows.row + i), (size_t)width);
    }
}

static void copy_validity(stretch rows, bool *valid) {
    const bs_chunk own = *rows.chunk;
    if (!own.validity) {
        memset(valid, true, (size_t)rows.count);
        return;
    }
    for (int64_t i = 0; i < rows.count; i++) {
        valid[i] = bs_row_bit(&own, own.validity, rows.row + i);
    }
}

void bs_copy_runs(void *copy) {
    const bs_run_copy *task = copy;
    const bs_column *column = task->column;
    bool is_text = column->layout == BS_OFFSETS;
    int64_t *offsets = (int64_t *)(void *)task->values;
    if (is_text) {
        offsets[0] = 0;
    }
    int64_t done = 0;
    for (const bs_row_run *run = task->runs.items; run < task->runs.items + task->runs.count;
         run++) {
        for (int64_t row = run->start; row < run->stop;) {
            stretch rows =
                is_text ? texts_at(column, row, run->stop) : stretch_at(column, row, run->stop);
            if (is_text) {
                copy_texts(task, rows, offsets + done);
            } else {
                copy_fixed(column->width, rows, task->values + done * column->width);
            }
            if (task->valid) {
                copy_validity(rows, task->valid + done);
            }
            row += rows.count;
            done += rows.count;
        }
    }
}
