#include "search/gather.h"

#include "os/memory.h"
#include "search/keys.h"

#define SLICE_ROWS (INT64_C(32) * BS_BATCH)

#define NEAR_BYTES (256 << 10) /* a column this small is in the cache */

/* From where the sources say, or with none, from the chunk's rows. */
BS_INLINE void copy_values(const uint8_t *const *sources, bs_chunk chunk, const int64_t *rows,
                           int64_t count, size_t width, uint8_t *restrict values) {
    if (sources) {
        for (int64_t i = 0; i < count; i++) {
            // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): each is a row or the fill
            memcpy(values + (size_t)i * width, sources[i], width);
        }
        return;
    }
    BS_UNROLL(4)
    for (int64_t i = 0; i < count; i++) {
        memcpy(values + (size_t)i * width, chunk.data + rows[i] * chunk.stride, width);
    }
}

static void find_sources(const bs_column *column, const int64_t *rows, int64_t count,
                         const uint8_t *fill, const uint8_t **restrict sources) {
    const bs_column own = *column;
    for (int64_t i = 0; i < count; i++) {
        int64_t missing = bs_mask_if(rows[i] < 0);
        int64_t row = rows[i] & ~missing;
        uintptr_t found = own.rows ? (uintptr_t)bs_row_address(bs_chunk_of(&own, row), row) : 0;
        sources[i] = (const uint8_t *)(found ^ ((found ^ (uintptr_t)fill) & (uintptr_t)missing));
        BS_PREFETCH(sources[i]);
    }
}

void bs_gather_plain(const bs_column *column, const int64_t *rows, int64_t count,
                     const uint8_t *fill, bool cold, uint8_t *values) {
    const uint8_t *room[BS_BATCH];
    const uint8_t **sources = NULL;
    int64_t signs = 0;
    for (int64_t i = 0; i < count; i++) {
        signs |= rows[i];
    }
    if (signs < 0 && !fill) {
        bs_abort(BS_NO_SUCH_ROW);
    }
    if (signs < 0 || cold || column->chunk_count != 1 ||
        column->rows > NEAR_BYTES / column->width) {
        find_sources(column, rows, count, fill, sources = room);
    }
    for (int64_t i = 0; cold && i < count; i++) {
        bs_announce(sources[i], column->width);
    }
    if (column->width == 8) { /* a constant width makes each copy one move */
        copy_values(sources, *column->chunks, rows, count, 8, values);
    } else if (column->width == 4) {
        copy_values(sources, *column->chunks, rows, count, 4, values);
    } else if (column->width == 2) {
        copy_values(sources, *column->chunks, rows, count, 2, values);
    } else if (column->width == 1) {
        copy_values(sources, *column->chunks, rows, count, 1, values);
    } else {
        copy_values(sources, *column->chunks, rows, count, (size_t)column->width, values);
    }
}

typedef struct {
    const bs_selection *selection;
    uint8_t *bytes;
    bs_text *texts;
    int64_t *offsets;
} gathering;

/* Finds a batch of cells, and has their bytes on the way. Returns how many. */
static int64_t find_cells(const bs_selection *selection, int64_t first, int64_t stop,
                          bs_cell *cells) {
    int64_t count = bs_min(BS_BATCH, stop - first);
    for (int64_t i = 0; i < count; i++) {
        int64_t row = selection->rows ? selection->rows[first + i] : selection->first + first + i;
        if (row >= selection->column->rows) {
            bs_abort(BS_NO_SUCH_ROW);
        }
        bool valid = row >= 0 && bs_find_cell(selection->column, row, &cells[i]);
        if (selection->valid) {
            selection->valid[first + i] = valid;
        }
        if (valid) {
            BS_PREFETCH(bs_row_address(cells[i].chunk, cells[i].row));
        } else {
            cells[i].column = NULL;
        }
    }
    return count;
}

static void copy_runs(const bs_column *column, int64_t row, int64_t stop, uint8_t *values) {
    while (row < stop) {
        const bs_chunk *chunk = bs_chunk_of(column, row);
        int64_t run = bs_min(chunk->stop, stop) - row;
        memcpy(values, bs_row_address(chunk, row), (size_t)(run * column->width));
        values += run * column->width;
        row += run;
    }
}

static bool copy_rows(const bs_column *column, const int64_t *given, int64_t count,
                      uint8_t *values) {
    int64_t rows[BS_BATCH]; /* a copy, which no other thread can change once it is checked */
    memcpy(rows, given, (size_t)count * sizeof *rows);
    bool are_rows = bs_are_rows(rows, count, column->rows);
    if (are_rows) {
        bs_gather_plain(column, rows, count, NULL, false, values);
    }
    return are_rows;
}

/* False, with no value copied, unless every row is there and holds its own bytes. */
static bool gather_present(const bs_selection *selection, int64_t first, int64_t count,
                           uint8_t *values) {
    const bs_column *column = selection->column;
    if (column->nullable || column->dictionary || column->layout == BS_BIT || !column->width ||
        !(selection->rows ? copy_rows(column, selection->rows + first, count, values)
                          : column->dense)) {
        return false;
    }
    if (!selection->rows) {
        copy_runs(column, selection->first + first, selection->first + first + count, values);
    }
    if (selection->valid) {
        memset(selection->valid + first, true, (size_t)count);
    }
    return true;
}

static void gather_fixed(void *context, int64_t start, int64_t stop) {
    const gathering *task = context;
    size_t width = (size_t)bs_values_of(task->selection->column)->width;
    for (int64_t first = start; first < stop; first += BS_BATCH) {
        uint8_t *value = task->bytes + (size_t)first * width;
        if (gather_present(task->selection, first, bs_min(BS_BATCH, stop - first), value)) {
            continue;
        }
        bs_cell cells[BS_BATCH];
        int64_t count = find_cells(task->selection, first, stop, cells);
        for (const bs_cell *cell = cells; cell < cells + count; cell++, value += width) {
            if (!cell->column) {
                memset(value, 0, width);
            } else if (cell->column->layout == BS_BIT) {
                *value = bs_row_bit(cell->chunk, cell->chunk->data, cell->row);
            } else if (width == 8) {
                memcpy(value, bs_row_address(cell->chunk, cell->row), 8);
            } else if (width) {
                memcpy(value, bs_row_address(cell->chunk, cell->row), width);
            }
        }
    }
}

/* Whether each chunk's texts lie end to end, so that they can be copied at once. */
static bool is_run_of_texts(const bs_selection *selection) {
    const bs_column *column = selection->column;
    return !selection->rows && column->layout == BS_OFFSETS && !column->nullable && column->dense;
}

BS_INLINE int64_t offset_at(const bs_column *column, const bs_chunk *chunk, int64_t row) {
    const uint8_t *at = bs_row_address(chunk, row);
    return column->width == 4 ? bs_load_signed(at, 4, column->swap)
                              : bs_load_signed(at, 8, column->swap);
}

/* Checks the offsets of rows in one chunk, and writes their lengths if there is room for them. */
static void measure_run(const bs_column *column, const bs_chunk *chunk, int64_t row, int64_t stop,
                        int64_t *lengths) {
    const bs_column shape = {.width = column->width, .swap = column->swap};
    const bs_chunk own = *chunk; /* copies, which the stores cannot touch */
    int64_t before = offset_at(&shape, &own, row);
    bool falls = before < 0;
    for (int64_t i = 0; i < stop - row; i++) {
        int64_t after = offset_at(&shape, &own, row + i + 1);
        falls |= after < before;
        if (lengths) {
            lengths[i] = (int64_t)((uint64_t)after - (uint64_t)before);
        }
        before = after;
    }
    if (falls || before > own.heap_size) {
        bs_abort(BS_CORRUPT);
    }
}

/* Measures such texts, or where there is a heap for them, copies them. */
static void gather_run_of_texts(void *context, int64_t start, int64_t stop) {
    const gathering *task = context;
    const bs_selection *selection = task->selection;
    for (int64_t count = 0; start < stop; start += count) {
        int64_t row = selection->first + start;
        const bs_chunk *chunk = bs_chunk_of(selection->column, row);
        count = bs_min(chunk->stop - row, stop - start);
        if (!task->bytes) {
            measure_run(selection->column, chunk, row, row + count, task->offsets + start + 1);
            memset(selection->valid + start, true, (size_t)count);
        } else if (task->offsets[start + count] > task->offsets[start]) {
            uint64_t size = (uint64_t)(task->offsets[start + count] - task->offsets[start]);
            int64_t first = offset_at(selection->column, chunk, row);
            bs_text all = bs_text_in_heap(chunk->heap, chunk->heap_size, first,
                                          (int64_t)((uint64_t)first + size));
            memcpy(task->bytes + task->offsets[start], all.bytes, size);
        }
    }
}

static void measure_texts(void *context, int64_t start, int64_t stop) {
    const gathering *task = context;
    for (int64_t first = start; first < stop; first += BS_BATCH) {
        bs_cell cells[BS_BATCH];
        int64_t count = find_cells(task->selection, first, stop, cells);
        for (int64_t i = 0; i < count; i++) {
            bs_text text = cells[i].column ? bs_cell_text(cells[i]) : (bs_text){0};
            task->texts[first + i] = text;
            task->offsets[first + i + 1] = bs_text_length(text, task->selection->column->encoding);
        }
    }
}

static void copy_texts(void *context, int64_t start, int64_t stop) {
    enum { AHEAD = 16 };
    const gathering *task = context;
    for (int64_t i = start; i < stop; i++) {
        BS_PREFETCH(task->texts[bs_min(i + AHEAD, stop - 1)].bytes);
        bs_text_read(task->texts[i], task->selection->column->encoding, 0,
                     task->bytes + task->offsets[i], task->offsets[i + 1] - task->offsets[i]);
    }
}

static bs_status run(void (*work)(void *, int64_t, int64_t), gathering task,
                     const bs_runner *runner) {
    bs_job job = {work, &task, task.selection->count, SLICE_ROWS, 4 * SLICE_ROWS};
    return bs_run(runner, &job);
}

bs_status bs_gather_fixed(const bs_selection *selection, const bs_runner *runner, uint8_t *values) {
    return run(gather_fixed, (gathering){selection, values, NULL, NULL}, runner);
}

bs_status bs_measure_texts(const bs_selection *selection, const bs_runner *runner, bs_text *texts,
                           int64_t *offsets) {
    bs_status status = run(is_run_of_texts(selection) ? gather_run_of_texts : measure_texts,
                           (gathering){selection, NULL, texts, offsets}, runner);
    offsets[0] = 0;
    for (int64_t i = 0; status == BS_OK && i < selection->count; i++) {
        if (__builtin_add_overflow(offsets[i], offsets[i + 1], &offsets[i + 1])) {
            return BS_NO_MEMORY;
        }
    }
    return status;
}

bs_status bs_copy_texts(const bs_selection *selection, const bs_runner *runner,
                        const bs_text *texts, const int64_t *offsets, uint8_t *heap) {
    return run(is_run_of_texts(selection) ? gather_run_of_texts : copy_texts,
               (gathering){selection, heap, (bs_text *)texts, (int64_t *)offsets}, runner);
}

static void copy_cell(void *context) {
    bs_cell_copy *copy = context;
    bs_cell cell;
    if (!bs_find_cell(copy->column, copy->row, &cell)) {
        return;
    }
    const bs_column *column = cell.column;
    copy->size = column->width;
    if (column->layout == BS_BIT) {
        *copy->bytes = bs_row_bit(cell.chunk, cell.chunk->data, cell.row);
    } else if (column->layout < BS_BIT && column->width == 8) {
        memcpy(copy->bytes, bs_row_address(cell.chunk, cell.row), 8);
    } else {
        copy->size =
            bs_text_read(bs_cell_text(cell), column->encoding, 0, copy->bytes, copy->capacity);
    }
}

bs_status bs_copy_cell(bs_cell_copy *copy) { return bs_guarded(copy_cell, copy); }

static void check_cells(void *context, int64_t start, int64_t stop) {
    const bs_column *column = context;
    while (column->layout == BS_OFFSETS && column->dense && start < stop) {
        const bs_chunk *chunk = bs_chunk_of(column, start);
        measure_run(column, chunk, start, bs_min(chunk->stop, stop), NULL);
        start = chunk->stop;
    }
    for (int64_t row = start; row < stop; row++) {
        bs_cell cell;
        bool valid = bs_find_cell(column, row, &cell);
        /* Even a null has offsets, which a reader may follow. */
        if (cell.column->layout == BS_OFFSETS || (valid && cell.column->layout == BS_VIEWS)) {
            (void)bs_cell_text(cell);
        }
    }
}

bs_status bs_check_column(const bs_column *column, const bs_runner *runner) {
    bs_job job = {check_cells, (void *)column, column->rows, 8 * SLICE_ROWS, 32 * SLICE_ROWS};
    return bs_run(runner, &job);
}
