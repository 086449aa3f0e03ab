#include "parquet/reading.h"

#include <stdatomic.h>

#include "os/guard.h"

#define TASK_BYTES (96 << 10) /* of pages as they are stored; fewer do not pay for a thread */
#define PAGE_OVERHEAD 4096    /* bytes that are decoded in the time that a page takes anyway */

/* The page of a row. The last one serves again if it can. */
static pq_want *want_page(pq_reading *reading, int64_t row) {
    const pq_column *column = reading->column;
    int64_t count;
    pq_want *wants = pq_wants(reading, &count);
    pq_place last = count ? pq_place_of(&wants[count - 1]) : (pq_place){0};
    if (row >= last.first_row && row < last.first_row + last.rows) {
        return &wants[count - 1];
    }
    const pq_group *group = column->group_count ? &column->groups[pq_group_of(column, row)] : NULL;
    if (!group || row < 0 || row >= group->first_row + group->rows) {
        bs_abort(BS_NO_SUCH_ROW);
    }
    pq_chunk *chunk = pq_chunk_at(column, group - column->groups, &reading->finder);
    pq_want *want = (pq_want *)bs_extend(&reading->wants, sizeof *want);
    *want = (pq_want){chunk, pq_page_of(chunk->pages, chunk->page_count, row),
                      .first_pick = reading->picks.size / (int64_t)sizeof(uint32_t)};
    if (pq_place_of(want).rows * reading->type->width > PQ_MOST_PAGE_BYTES) {
        reading->finder.problem =
            (bs_problem){"a page decodes to over 2 GiB", pq_place_of(want).start};
        bs_abort(BS_CORRUPT);
    }
    if (chunk->codec < 0 || chunk->codec >= PQ_CODEC_COUNT || chunk->codec == PQ_LZO) {
        bs_abort(BS_UNSUPPORTED);
    }
    return want;
}

void pq_want_run(pq_reading *reading, int64_t start, int64_t stop) {
    while (start < stop) {
        pq_want *want = want_page(reading, start);
        pq_place page = pq_place_of(want);
        pq_cut cut = {want - (pq_want *)reading->wants.bytes, start - page.first_row,
                      bs_min(stop, page.first_row + page.rows) - start};
        bs_put(&reading->cuts, &cut, sizeof cut);
        want->reach = bs_max(want->reach, cut.offset + cut.rows);
        want->cut_rows += cut.rows;
        start += cut.rows;
    }
}

BS_INLINE int64_t in_order(const int64_t *order, int64_t i) { return order ? order[i] : i; }

void pq_want_rows(pq_reading *reading, const int64_t *rows, const int64_t *order, int64_t count) {
    pq_want *want = NULL;
    pq_place page = {0};
    for (int64_t i = 0, last = -1; i < count; i++) {
        int64_t row = rows[in_order(order, i)];
        if (row <= last) {
            continue;
        }
        if (!want || row >= page.first_row + page.rows) {
            want = want_page(reading, row);
            page = pq_place_of(want);
        }
        uint32_t pick = (uint32_t)(row - page.first_row);
        bs_put(&reading->picks, &pick, sizeof pick);
        want->pick_count++;
        want->reach = pick + 1;
        last = row;
    }
}

void pq_place_rows(const pq_reading *reading, const int64_t *rows, const int64_t *order,
                   int64_t count, int64_t *places) {
    int64_t want_count;
    const pq_want *wants = pq_wants(reading, &want_count);
    const uint32_t *picks = (const uint32_t *)reading->picks.bytes;
    memset(places, 0xFF, (size_t)count * sizeof *places);
    for (int64_t w = 0, i = 0, base = 0; w < want_count; base += wants[w++].piece.rows) {
        pq_place page = pq_place_of(&wants[w]);
        for (int64_t rank = 0; rank < wants[w].pick_count; rank++) {
            int64_t pick = picks[wants[w].first_pick + rank];
            for (; i < count && rows[in_order(order, i)] <= page.first_row + pick; i++) {
                if (rows[in_order(order, i)] >= 0) {
                    places[in_order(order, i)] = base + (wants[w].is_picked ? rank : pick);
                }
            }
        }
    }
}

typedef struct {
    _Atomic bool is_taken;
    pq_decoder *decoder;
} seat;

typedef struct {
    pq_reading *reading;
    int64_t *task_starts; /* in the wants */
    seat *seats;
    int64_t seat_count; /* one for each thread */
} decoding;

/* Small pages that lie side by side come in one read. */
static void read_ahead(pq_decoder *decoder, const pq_want *want, const pq_want *end) {
    int64_t start = pq_place_of(want).start;
    int64_t stop = start;
    if (start >= decoder->page.stored_start && start < decoder->page.stored_stop) {
        return;
    }
    for (; want < end && !want->is_at_hand && pq_place_of(want).start == stop &&
           stop - start < TASK_BYTES;
         want++) {
        stop += pq_place_of(want).size;
    }
    pq_read_ahead(&decoder->page, decoder->source, start, stop);
}

/* A thread that fails leaves its seat taken, with the problem, and starts no other task. */
static void run_task(void *context, int64_t task, int64_t stop) {
    const decoding *work = context;
    const pq_reading *reading = work->reading;
    seat *own = work->seats;
    while (atomic_exchange(&own->is_taken, true)) {
        own = work->seats + (own - work->seats + 1) % work->seat_count;
    }
    if (!own->decoder && !(own->decoder = pq_decoder_new(&reading->source, reading->type))) {
        bs_abort(BS_NO_MEMORY);
    }
    pq_decoder *decoder = own->decoder;
    for (int64_t i = work->task_starts[task]; i < work->task_starts[stop]; i++) {
        pq_want *want = (pq_want *)reading->wants.bytes + i;
        if (want->is_at_hand) {
            continue;
        }
        read_ahead(decoder, want, (pq_want *)reading->wants.bytes + work->task_starts[stop]);
        pq_picks rows = {NULL, want->piece.rows};
        if (want->is_picked) {
            rows.indices = (const uint32_t *)reading->picks.bytes + want->first_pick;
        }
        pq_decode_page(decoder, want->chunk, pq_place_of(want), rows, &want->piece);
    }
    own->is_taken = false;
}

/* A task is at least as large as a dictionary that it may share with the next. */
static int64_t plan_tasks(const pq_reading *reading, int64_t *starts) {
    int64_t count;
    const pq_want *wants = pq_wants(reading, &count);
    int64_t tasks = 0;
    int64_t bytes = INT64_MAX;
    const pq_chunk *last = NULL;
    for (int64_t i = 0; i < count; i++) {
        const pq_chunk *chunk = wants[i].chunk;
        if (wants[i].is_at_hand) {
            continue;
        }
        if (bytes >= bs_max(TASK_BYTES, last && chunk == last ? chunk->dictionary.size : 0)) {
            starts[tasks++] = i;
            bytes = 0;
        }
        bytes += pq_place_of(&wants[i]).size + pq_place_of(&wants[i]).rows + PAGE_OVERHEAD;
        last = chunk;
    }
    starts[tasks] = count;
    return tasks;
}

static void expect_wants(void *context) {
    pq_reading *reading = context;
    bs_list *ranges = &reading->finder.found;
    int64_t count;
    const pq_want *wants = pq_wants(reading, &count);
    ranges->count = 0;
    const pq_chunk *coded = NULL;
    for (const pq_want *want = wants; want < wants + count; want++) {
        const pq_chunk *chunk = want->chunk;
        if (want->is_at_hand) {
            continue;
        }
        if (want->page < chunk->coded_pages && chunk != coded) {
            BS_APPEND(ranges, chunk->dictionary.start, chunk->dictionary.size);
            coded = chunk;
        }
        BS_APPEND(ranges, pq_place_of(want).start, pq_place_of(want).size);
    }
    reading->source.remote->expect(reading->source.remote, ranges);
}

bs_status pq_decode_wants(pq_reading *reading, const bs_runner *runner) {
    bs_status expected = reading->source.remote ? bs_guarded(expect_wants, reading) : BS_OK;
    if (expected != BS_OK) {
        return expected;
    }
    int64_t count;
    pq_wants(reading, &count);
    decoding work = {reading, malloc((size_t)(count + 1) * sizeof(int64_t)), NULL, 0};
    int64_t tasks = work.task_starts ? plan_tasks(reading, work.task_starts) : 0;
    bs_runner limited = *runner;
    int threads = tasks < 2 ? 1 : runner->threads ? runner->threads : bs_usable_cores();
    work.seat_count = limited.threads = (int)bs_min(threads, bs_max(tasks, 1));
    work.seats = calloc((size_t)work.seat_count, sizeof(seat));
    bs_status status = work.task_starts && work.seats
                           ? bs_run(&limited, &(bs_job){run_task, &work, tasks, 1, 1})
                           : BS_NO_MEMORY;
    for (int64_t i = 0; work.seats && i < work.seat_count; i++) {
        pq_decoder *decoder = work.seats[i].decoder;
        if (decoder && decoder->problem.reason) {
            reading->finder.problem = (bs_problem){decoder->problem.reason, decoder->page_start};
        }
        pq_decoder_free(decoder);
    }
    free(work.seats);
    free(work.task_starts);
    return status;
}
