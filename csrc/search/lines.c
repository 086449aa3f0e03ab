#include "search/lines.h"

#include "os/memory.h"
#include "search/kernels.h"

#define NODE_LINES (BS_LINE_FENCES + 1)
#define LEAST_MEAN_LINES 15 /* in a node, which keeps the index within 8% of the key */
#define LEAST_ROWS 32768    /* fewer stay in the cache, where exact fences are as quick */
#define LEAST_CHUNK_ROWS 2048
#define MOST_LINE_BYTES 320 /* between records, all of which a key has to fetch */
#define MOST_TIES 1

/* Where the nodes of the rows from this one on begin in the draft. */
static int64_t room_before(const bs_line_draft *draft, int64_t row) {
    const bs_index *index = draft->index;
    const bs_column *column = &index->numbers;
    int64_t offset = row - index->plan.first;
    int64_t cuts = row < index->plan.stop
                       ? offset / draft->slice_rows + (bs_chunk_of(column, row) - column->chunks)
                       : draft->slices + column->chunk_count;
    return offset / index->plan.block / LEAST_MEAN_LINES + 2 * cuts;
}

bs_status bs_line_draft_begin(bs_line_draft *draft, bs_index *index, int64_t slice_rows) {
    *draft = (bs_line_draft){index, slice_rows,
                             bs_divide_up(index->plan.stop - index->plan.first, slice_rows)};
    draft->room = room_before(draft, index->plan.stop);
    draft->nodes = bs_allocate(draft->room * BS_CACHE_LINE);
    draft->bounds = bs_allocate(draft->room * (int64_t)sizeof(uint64_t));
    draft->counts = calloc((size_t)draft->slices + 1, sizeof(int64_t));
    return draft->nodes && draft->bounds && draft->counts ? BS_OK : BS_NO_MEMORY;
}

void bs_line_draft_clear(bs_line_draft *draft) {
    bs_release(draft->nodes, draft->room * BS_CACHE_LINE);
    bs_release(draft->bounds, draft->room * (int64_t)sizeof(uint64_t));
    free(draft->counts);
}

/* Given the code of each line's last row. Returns how many fences tie where the codes do not. */
static int64_t encode(const uint64_t *codes, int64_t lines, bs_line_node *node) {
    uint64_t span = codes[bs_max(lines - 2, 0)] - codes[0];
    int shift = (int)bs_max(48 - __builtin_clzll(span | 1), 0);
    shift += span >> shift > BS_MOST_STEPS - 1024;
    uint64_t margin = (UINT64_C(1) << shift) + 256; /* so that lower codes get a lower fence */
    node->base = (codes[0] > margin ? (codes[0] - margin) & ~UINT64_C(255) : 0) | (uint64_t)shift;
    int64_t ties = 0;
    for (int64_t i = 0; i < BS_LINE_FENCES; i++) {
        node->fences[i] = INT16_MAX;
    }
    for (int64_t i = 0; i < lines - 1; i++) {
        node->fences[i] = bs_line_fence(node->base, codes[i]);
    }
    for (int64_t i = 1; i < lines - 1; i++) {
        ties += (node->fences[i] == node->fences[i - 1]) & (codes[i] != codes[i - 1]);
    }
    return ties;
}

/* Ends the node with the line that holds its widest gap, so that a cluster keeps its precision. */
static int64_t lines_to_gap(const uint64_t *codes, int64_t lines) {
    int64_t widest = 1;
    for (int64_t i = 2; i < lines - 1; i++) {
        widest = codes[i] - codes[i - 1] > codes[widest] - codes[widest - 1] ? i : widest;
    }
    return widest + 1;
}

/* Whether nodes would have to be too short to keep their fences apart, going by a sample. */
static bool has_gaps_everywhere(const bs_index *index) {
    enum { SAMPLES = 32 };
    const bs_plan *plan = &index->plan;
    int64_t spacing = (plan->stop - plan->first) / SAMPLES;
    int64_t total = 0;
    for (int64_t sample = 0; sample < SAMPLES; sample++) {
        uint64_t codes[NODE_LINES];
        for (int64_t i = 0; i < NODE_LINES; i++) {
            int64_t row = plan->first + sample * spacing + i * plan->block;
            bs_read_codes(&index->numbers, plan->descending, row, 1, &codes[i]);
        }
        bs_line_node node;
        int64_t lines = NODE_LINES;
        while (encode(codes, lines, &node) > MOST_TIES) {
            lines = lines_to_gap(codes, lines);
        }
        total += lines;
    }
    return total < (int64_t)SAMPLES * LEAST_MEAN_LINES;
}

void bs_plan_lines(bs_index *index, int64_t most_fences) {
    const bs_column *column = index->parts[0];
    const bs_plan exact = index->plan;
    int64_t rows = exact.stop - exact.first;
    int64_t line_rows = column->width == 4 ? 16 : 8;
    int64_t most_bytes = rows / line_rows / LEAST_MEAN_LINES * (BS_CACHE_LINE + BS_FANOUT);
    if (column->width < 4 || exact.words > 1 || exact.skip || rows / line_rows > most_fences ||
        rows < bs_max(LEAST_ROWS, LEAST_CHUNK_ROWS * column->chunk_count) ||
        exact.stop > INT32_MAX || most_bytes > BS_MAX_INDEX_BYTES - (1 << 22) ||
        llabs(column->chunks->stride) > MOST_LINE_BYTES / line_rows) {
        return;
    }
    index->plan.block = line_rows;
    index->plan.line_nodes = 1;
    if (!bs_index_lay_out(index) || has_gaps_everywhere(index)) {
        index->plan = exact;
    }
}

/* Ends the node where a run of equal rows begins, so that the tree tells exactly which keys pass
 * the run. Only a run that lasts until line `least` is worth a node. */
static int64_t lines_to_run(const uint64_t *codes, int64_t lines, int64_t least) {
    for (int64_t i = bs_max(least, 2); i < lines - 1; i++) {
        if (codes[i] == codes[i - 2]) {
            while (i && codes[i] == codes[i - 1]) {
                i--;
            }
            return i + 1;
        }
    }
    return lines;
}

/* For rows of one chunk, in at most `room` nodes. Returns how many it made. */
static int64_t fill_nodes(const bs_index *index, int64_t row, int64_t stop, int64_t room,
                          bs_line_node *nodes, uint64_t *bounds) {
    const bs_column *column = &index->numbers;
    const bs_chunk *chunk = bs_chunk_of(column, row);
    const int64_t line_rows = index->plan.block;
    const bool descending = index->plan.descending;
    const bool follows_rows = row > index->plan.first;
    uint64_t last_code = 0;
    bs_read_codes(column, descending, row - follows_rows, follows_rows, &last_code);
    if (chunk->stride == column->width) {
        row -= (int64_t)((uintptr_t)bs_row_address(chunk, row) % BS_CACHE_LINE) / column->width;
    }
    const int64_t total = bs_divide_up(stop - row, line_rows);
    int64_t count = 0;
    for (int64_t done = 0; done < total;) {
        uint64_t codes[NODE_LINES];
        int64_t left = total - done;
        int64_t lines = bs_min(left, NODE_LINES);
        int64_t whole = lines - (lines == left);
        bs_kernels->forms[column->form].decode(
            bs_row_address(chunk, row + (done + 1) * line_rows - 1), chunk->stride * line_rows,
            whole, &column->coding[descending], codes);
        bs_read_codes(column, descending, stop - 1, lines - whole, codes + whole);
        int64_t repeats = 0;
        while ((count || follows_rows) && repeats < whole && codes[repeats] == last_code) {
            repeats++;
        }
        if (repeats) {
            done += repeats;
            continue;
        }
        int64_t fewest = left - (room - count - 1) * NODE_LINES; /* or the rest would not fit */
        int64_t fewer = lines_to_run(codes, lines, (count + 1) * LEAST_MEAN_LINES - done);
        lines = fewer >= fewest ? fewer : lines;
        while (encode(codes, lines, &nodes[count]) > MOST_TIES &&
               (fewer = lines_to_gap(codes, lines)) >= fewest) {
            lines = fewer;
        }
        nodes[count].first_row = (int32_t)(row + done * line_rows);
        bounds[count++] = last_code = codes[lines - 1];
        done += lines;
    }
    return count;
}

void bs_line_draft_fill(void *context, int64_t start, int64_t stop) {
    bs_line_draft *draft = context;
    const bs_index *index = draft->index;
    int64_t row = index->plan.first + start;
    const int64_t first = room_before(draft, row);
    int64_t used = first;
    while (row < index->plan.first + stop) {
        int64_t end = bs_min(bs_chunk_of(&index->numbers, row)->stop, index->plan.first + stop);
        used += fill_nodes(index, row, end, room_before(draft, end) - used, draft->nodes + used,
                           draft->bounds + used);
        row = end;
    }
    draft->counts[start / draft->slice_rows + 1] = used - first;
}

/* By now the counts are running totals. */
static void copy_slices(void *context, int64_t start, int64_t stop) {
    const bs_line_draft *draft = context;
    const bs_index *index = draft->index;
    for (int64_t slice = start; slice < stop; slice++) {
        int64_t from = room_before(draft, index->plan.first + slice * draft->slice_rows);
        int64_t to = draft->counts[slice];
        int64_t count = draft->counts[slice + 1] - to;
        memcpy(bs_line_nodes(index) + to, draft->nodes + from, (size_t)count * BS_CACHE_LINE);
        for (int64_t i = 0; i < bs_min(count, index->fences - to); i++) {
            *bs_fence(index, to + i) = draft->bounds[from + i];
        }
    }
}

bs_status bs_line_draft_finish(bs_line_draft *draft, const bs_runner *runner) {
    enum { SLICES_AT_A_TIME = 64 };
    bs_index *index = draft->index;
    for (int64_t slice = 0; slice < draft->slices; slice++) {
        draft->counts[slice + 1] += draft->counts[slice];
    }
    index->plan.line_nodes = draft->counts[draft->slices];
    if (!bs_index_lay_out(index)) {
        return BS_CORRUPT;
    }
    if (!(index->nodes = bs_allocate(index->bytes))) {
        return BS_NO_MEMORY;
    }
    bs_runner quiet = {.threads = runner->threads};
    return bs_run(&quiet,
                  &(bs_job){copy_slices, draft, draft->slices, SLICES_AT_A_TIME, SLICES_AT_A_TIME});
}
