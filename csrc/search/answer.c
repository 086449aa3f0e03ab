#include "search/answer.h"

#include "os/memory.h"
#include "search/asof.h"
#include "search/compare.h"
#include "search/gather.h"
#include "search/hashed.h"

#define SLICE_KEYS (INT64_C(32) * BS_BATCH)
#define READ_AHEAD_BYTES (64 << 10) /* with keys closer than this, reading it all is faster */

typedef struct {
    const bs_index *index;
    const bs_request *request;
    const bs_keys *keys;
    bool cold;
    uint8_t *answers;
    bs_hashed hashed;
    bool is_current;
} work;

BS_INLINE int64_t answer_width(const bs_request *request) {
    return request->question == BS_LOOKUP     ? request->column->width
           : request->question == BS_CONTAINS ? (int64_t)sizeof(bool)
                                              : (int64_t)sizeof(int64_t);
}

BS_INLINE void match(const bs_probe *probe, const bs_hashed *hashed) {
    if (hashed && hashed->slots) {
        bs_locate_hashed(hashed, probe);
    } else {
        bs_locate(probe);
    }
}

BS_INLINE void find_rows(bs_probe *probe, const bs_hashed *hashed, int64_t missing,
                         int64_t *restrict rows) {
    bool matched[BS_BATCH];
    probe->positions = rows;
    probe->matched = matched;
    match(probe, hashed);
    probe->matched = NULL;
    int64_t after = probe->after;
    for (int64_t i = 0, count = probe->count; i < count; i++) {
        rows[i] = missing ^ ((missing ^ (rows[i] - after)) & -(int64_t)matched[i]);
    }
}

/* Where keys are unique, a look at the next row saves the second search. */
static void find_ranges(bs_probe probe, int64_t *restrict starts, int64_t *restrict stops) {
    bool matched[BS_BATCH];
    probe.positions = starts;
    probe.matched = matched;
    bs_locate(&probe);
    int64_t next_rows[BS_BATCH];
    int64_t keys[BS_BATCH];
    int64_t count = 0;
    for (int64_t i = 0, stop = probe.index->plan.stop; i < probe.count; i++) {
        next_rows[count] = stops[i] = starts[i] + matched[i];
        keys[count] = i;
        count += matched[i] & (stops[i] < stop);
    }
    int64_t orders[BS_BATCH];
    bs_compare_rows(&probe, probe.part_count, (bs_pairs){next_rows, keys, count, 0}, orders);
    bool any_repeat = false;
    for (int64_t i = 0; i < count; i++) {
        any_repeat |= orders[i] <= 0;
    }
    if (any_repeat) {
        probe.after = true;
        probe.positions = stops;
        probe.matched = NULL;
        bs_locate(&probe);
    }
}

BS_INLINE void answer_batch(bs_probe probe, const bs_hashed *hashed, const bs_request *request,
                            void *answers) {
    int64_t rows[BS_BATCH];
    switch (request->question) {
    case BS_POSITION:
        probe.positions = answers;
        bs_locate(&probe);
        break;
    case BS_FIND:
        find_rows(&probe, hashed, request->missing, answers);
        break;
    case BS_CONTAINS:
        probe.positions = rows;
        probe.matched = answers;
        match(&probe, hashed);
        break;
    case BS_RANGE:
        find_ranges(probe, answers, (int64_t *)answers + probe.all_keys);
        break;
    case BS_LOOKUP:
        probe.values = request->column;
        find_rows(&probe, hashed, -1, rows);
        bs_gather_plain(request->column, rows, probe.count, request->fill, probe.cold, answers);
        break;
    case BS_ASOF:
        bs_find_asof(&probe, request, answers);
        break;
    case BS_INTERVAL:
        bs_find_intervals(&probe, request, answers);
        break;
    }
}

static void answer_slice(void *context, int64_t start, int64_t stop) {
    const work *task = context;
    const bs_index *index = task->index;
    const bs_request *request = task->request;
    const bs_keys *keys = task->keys;
    int source_count = keys->part_count + (request->question == BS_INTERVAL);
    /* Room for all that there may be would fill a small stack. */
    _Alignas(BS_CACHE_LINE) bs_key_room rooms[source_count];
    bs_values parts[BS_MAX_PARTS + 1];
    for (int64_t first = start; first < stop; first += BS_BATCH) {
        int64_t count = bs_min(BS_BATCH, stop - first);
        for (int part = 0; part < source_count; part++) {
            const bs_column *target =
                part < keys->part_count ? index->parts[part] : request->column;
            parts[part] = bs_read_keys(&keys->sources[part], target, index->plan.descending,
                                       keys->subset, first, count, &rooms[part]);
        }
        bs_probe probe = {index, parts, keys->part_count, count, request->after,  task->cold,
                          0,     0,     keys->count,      NULL,  task->is_current};
        answer_batch(probe, &task->hashed, request, task->answers + first * answer_width(request));
    }
}

static void check_index(void *context) {
    work *task = context;
    task->is_current = bs_index_is_current(task->index);
}

bs_status bs_answer(const bs_index *index, const bs_request *request, const bs_keys *keys,
                    bool cold, const bs_runner *runner, void *answers) {
    work task = {index, request, keys, cold, answers, {0}, false};
    bs_question question = request->question;
    bs_guard_renew();
    bs_status status = keys->count > index->fences / 2 ? bs_guarded(check_index, &task) : BS_OK;
    if (status == BS_OK &&
        (question == BS_FIND || question == BS_CONTAINS || question == BS_LOOKUP)) {
        status = bs_hash_rows(index, keys->part_count, request->after, keys->count, &task.hashed);
    }
    /* Comparing is slower than the kernels, and waiting for a disk slower still. */
    int64_t slice = cold ? BS_BATCH : index->roomy ? SLICE_KEYS : SLICE_KEYS / 8;
    bs_job job = {answer_slice, &task, keys->count, slice, cold ? slice : 4 * slice};
    status = status == BS_OK ? bs_run(runner, &job) : status;
    free(task.hashed.slots);
    return status;
}

typedef struct {
    const bs_index *index;
    const bs_request *request;
    const bs_values *parts;
    int part_count;
    void *answer;
} one_key;

static void answer_one(void *context) {
    const one_key *task = context;
    const bs_request *request = task->request;
    bs_probe probe = {task->index, task->parts, task->part_count, 1, request->after, false, 0, 0, 1,
                      NULL,        false};
    answer_batch(probe, NULL, request, task->answer);
}

bs_status bs_answer_one(const bs_index *index, const bs_request *request, const bs_values *parts,
                        int part_count, void *answer) {
    one_key task = {index, request, parts, part_count, answer};
    return bs_guarded(answer_one, &task);
}

bool bs_is_cold(const bs_index *index, int64_t key_count) {
    enum { SAMPLES = 3 };
    const bs_column *column = index->parts[0];
    if (key_count < 4 || key_count > column->rows / READ_AHEAD_BYTES * column->width) {
        return false;
    }
    for (int64_t sample = 0; sample < SAMPLES; sample++) {
        int64_t row = column->rows / (SAMPLES + 1) * sample + column->rows / 7;
        if (!bs_is_resident(bs_row_address(bs_chunk_of(column, row), row))) {
            return true;
        }
    }
    return false;
}

static void search_run(void *context) {
    bs_run_search *search = context;
    const bs_column *type = search->type;
    const bs_coding *coding = &type->coding[0];
    int64_t position =
        search->after && search->code == UINT64_MAX
            ? search->rows
            : bs_kernels->forms[type->form].count_below(search->data, search->stride, search->rows,
                                                        coding, search->code + search->after);
    int64_t row = position - search->after;
    search->position = position;
    search->matched =
        row >= 0 && row < search->rows &&
        bs_code_at(search->data + row * search->stride, bs_form_of(type), *coding) == search->code;
}

bs_status bs_search_run(bs_run_search *search) { return bs_guarded(search_run, search); }
