/* A radix sort of 64-bit codes, most significant digit first. Rows whose codes tie are sorted again
 * by the next bytes of their text, or by the next part of the key. */
#include "search/sort.h"

#include "os/memory.h"

#define FEW_ITEMS 24
#define DIGIT_BITS 10
#define BUCKETS (1 << DIGIT_BITS)
#define ROWS_PER_THREAD 32768
/* A text's code is this many of its bytes, and then how many it had left, up to one more. */
#define CODE_BYTES 7

typedef struct {
    uint64_t code;
    int64_t row;
} item;

typedef struct {
    int64_t start, stop;
} range;

/* How much of the key the rows of a range are known to share. */
typedef struct {
    int part;
    int64_t bytes;
} prefix;

typedef struct {
    const bs_column *const *parts;
    int part_count;
    item *items, *spare;
    int64_t *order;
    /* The first split, whose buckets the threads share out. The nulls are the last bucket. */
    prefix shared;
    int64_t bucket_count;
    int64_t edges[BUCKETS + 2];
} sorter;

BS_INLINE uint64_t text_code(bs_cell cell, int64_t skip) {
    uint8_t room[16];
    bs_text text =
        bs_text_bytes(bs_cell_text(cell), cell.column->encoding, skip, room, CODE_BYTES + 1);
    int64_t size = bs_min(text.size, CODE_BYTES + 1);
    return (bs_leading_word(text.bytes, size) & ~UINT64_C(0xFF)) | (uint64_t)size;
}

/* Moves the nulls to the end of the range, and returns where they begin. */
static int64_t load_codes(const sorter *self, range rows, prefix shared) {
    const bs_column *column = self->parts[shared.part];
    bool is_number = bs_is_number(column);
    item *nulls = self->spare + rows.start;
    int64_t stop = rows.start;
    for (int64_t i = rows.start; i < rows.stop; i++) {
        int64_t row = self->items[i].row;
        bs_cell cell;
        if (bs_find_cell(column, row, &cell)) {
            uint64_t code = is_number ? bs_cell_code(cell, false) : text_code(cell, shared.bytes);
            self->items[stop++] = (item){code, row};
        } else {
            nulls[i - stop] = (item){0, row};
        }
    }
    memcpy(self->items + stop, nulls, (size_t)(rows.stop - stop) * sizeof(item));
    return stop;
}

/* Orders the range by the leading digit in which its codes differ, and gives the edges of the
 * buckets. Returns how many there are: 0 if the range was in order already. */
static int64_t split(const sorter *self, range rows, int64_t *edges) {
    item *items = self->items;
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    bool is_sorted = true;
    for (int64_t i = rows.start; i < rows.stop; i++) {
        is_sorted &= items[i].code >= most;
        least = items[i].code < least ? items[i].code : least;
        most = items[i].code > most ? items[i].code : most;
    }
    if (is_sorted) {
        return 0;
    }
    int64_t bits = bs_min(DIGIT_BITS, 64 - __builtin_clzll((uint64_t)(rows.stop - rows.start)));
    int64_t shift = bs_max(64 - __builtin_clzll(most - least) - bits, 0);
    int64_t count = (int64_t)((most - least) >> shift) + 1;
    memset(edges, 0, (size_t)(count + 1) * sizeof *edges);
    for (int64_t i = rows.start; i < rows.stop; i++) {
        edges[((items[i].code - least) >> shift) + 1]++;
    }
    edges[0] = rows.start;
    for (int64_t bucket = 1, start = rows.start; bucket <= count; bucket++) {
        int64_t size = edges[bucket];
        edges[bucket] = start; /* filling the bucket moves this on to its end */
        start += size;
    }
    for (int64_t i = rows.start; i < rows.stop; i++) {
        self->spare[edges[((items[i].code - least) >> shift) + 1]++] = items[i];
    }
    memcpy(items + rows.start, self->spare + rows.start,
           (size_t)(rows.stop - rows.start) * sizeof(item));
    return count;
}

static void insertion_sort(item *items, range rows) {
    for (int64_t i = rows.start + 1; i < rows.stop; i++) {
        item next = items[i];
        int64_t at = i;
        for (; at > rows.start && items[at - 1].code > next.code; at--) {
            items[at] = items[at - 1];
        }
        items[at] = next;
    }
}

/* Leaves each item within FEW_ITEMS of its place. Each level takes at least 5 of the 64 bits. */
static void split_fully(const sorter *self, range rows) {
    int64_t edges[BUCKETS + 1];
    int64_t count = split(self, rows, edges);
    for (int64_t bucket = 0; bucket < count; bucket++) {
        if (edges[bucket + 1] - edges[bucket] > FEW_ITEMS) {
            split_fully(self, (range){edges[bucket], edges[bucket + 1]});
        }
    }
}

static prefix after_tie(const sorter *self, prefix shared, uint64_t code) {
    bool has_more = !bs_is_number(self->parts[shared.part]) && (code & 0xFF) > CODE_BYTES;
    return has_more ? (prefix){shared.part, shared.bytes + CODE_BYTES}
                    : (prefix){shared.part + 1, 0};
}

static void sort_range(const sorter *self, range rows, prefix shared);

/* Sorts by the loaded codes, and then each run of ties but one that holds most of the rows. That
 * one is returned, so that long shared prefixes cannot deepen the stack. */
static range sort_loaded(const sorter *self, range rows, prefix *shared) {
    const prefix loaded = *shared;
    if (rows.stop - rows.start > FEW_ITEMS) {
        split_fully(self, rows);
    }
    insertion_sort(self->items, rows);
    range left = {0, 0};
    for (range ties = {rows.start, rows.start}; ties.start < rows.stop; ties.start = ties.stop) {
        uint64_t code = self->items[ties.start].code;
        while (ties.stop < rows.stop && self->items[ties.stop].code == code) {
            ties.stop++;
        }
        if (2 * (ties.stop - ties.start) > rows.stop - rows.start) {
            left = ties;
            *shared = after_tie(self, loaded, code);
        } else if (ties.stop - ties.start > 1) {
            sort_range(self, ties, after_tie(self, loaded, code));
        }
    }
    return left;
}

static void sort_range(const sorter *self, range rows, prefix shared) {
    while (rows.stop - rows.start > 1 && shared.part < self->part_count) {
        int64_t nulls = load_codes(self, rows, shared);
        sort_range(self, (range){nulls, rows.stop}, (prefix){shared.part + 1, 0});
        rows = sort_loaded(self, (range){rows.start, nulls}, &shared);
    }
}

static bool is_one_tie(const item *items, int64_t count) {
    return count > 1 && items[0].code == items[count - 1].code;
}

static void split_first(void *context, int64_t start, int64_t stop) {
    sorter *self = context;
    for (int64_t row = start; row < stop; row++) {
        self->items[row].row = row;
    }
    int64_t nulls = load_codes(self, (range){start, stop}, self->shared);
    range values = {start, nulls};
    while (!(self->bucket_count = split(self, values, self->edges)) &&
           is_one_tie(self->items, nulls) &&
           after_tie(self, self->shared, self->items->code).part == 0) {
        self->shared.bytes += CODE_BYTES;
        values.stop = load_codes(self, values, self->shared);
    }
    self->bucket_count = bs_max(self->bucket_count, 1) + 1;
    self->edges[self->bucket_count - 1] = values.stop;
    self->edges[self->bucket_count] = stop;
}

static void sort_buckets(void *context, int64_t start, int64_t stop) {
    const sorter *self = context;
    for (int64_t bucket = start; bucket < stop; bucket++) {
        range rows = {self->edges[bucket], self->edges[bucket + 1]};
        prefix shared = self->shared;
        if (bucket + 1 < self->bucket_count) {
            range ties = sort_loaded(self, rows, &shared);
            sort_range(self, ties, shared);
        } else {
            sort_range(self, rows, (prefix){1, 0});
        }
        for (int64_t i = rows.start; i < rows.stop; i++) {
            self->order[i] = self->items[i].row;
        }
    }
}

bs_status bs_sort(const bs_column *const *parts, int part_count, const bs_runner *runner,
                  int64_t *order) {
    int64_t rows = parts[0]->rows;
    if (!rows) {
        return BS_OK;
    }
    int64_t bytes = 2 * rows * (int64_t)sizeof(item);
    sorter self = {.parts = parts, .part_count = part_count, .items = bs_allocate(bytes)};
    if (!self.items) {
        return BS_NO_MEMORY;
    }
    self.spare = self.items + rows;
    self.order = order;
    bs_status status = bs_run(runner, &(bs_job){split_first, &self, rows, rows, rows});
    if (status == BS_OK) {
        int64_t per_thread = self.bucket_count * ROWS_PER_THREAD / rows + 1;
        status = bs_run(runner, &(bs_job){sort_buckets, &self, self.bucket_count, 1, per_thread});
    }
    bs_release(self.items, bytes);
    return status;
}
