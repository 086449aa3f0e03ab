#include "parquet/pages.h"

#include <stdatomic.h>

#include "os/guard.h"
#include "parquet/encodings.h"

#define PLACE_ITEMS ((int64_t)(sizeof(pq_place) / sizeof(int64_t)))

#define USUAL_HEADER_BYTES 1024
#define MOST_HEADER_BYTES (16 << 20)

enum { OTHER_FILE, METADATA = 2, INDEX_START, INDEX_SIZE, CHUNK_ITEMS }; /* ColumnChunk */
enum {
    TYPE,
    CODEC = 3,
    VALUES,
    STORED_SIZE = 6,
    DATA_START = 8,
    DICTIONARY_START = 10,
    STATISTICS,
    ENCODING_COUNTS,
    META_ITEMS
}; /* its metadata */

static bool is_size(int64_t number) { return number >= 0 && number <= INT32_MAX; }

pq_header pq_read_header(pq_cursor *cursor) {
    int64_t own[8];
    pq_read_struct(cursor, "iiiis?ss", own);
    pq_header header = {own[0], own[1], own[2], own[3], .is_compressed = true};
    pq_require(cursor, is_size(header.size) && is_size(header.stored_size),
               "its header gives no size");
    bool is_v2 = header.type == PQ_DATA_PAGE_V2;
    if (!is_v2 && header.type != PQ_DATA_PAGE && header.type != PQ_DICTIONARY_PAGE) {
        return header;
    }
    pq_cursor inner = pq_moved(cursor, own[is_v2 ? 7 : header.type == PQ_DATA_PAGE ? 4 : 6]);
    pq_require(cursor, inner.at != PQ_ABSENT, "its header does not match its type");
    pq_read_struct(&inner, "iiiiiii", own);
    header.values = own[0];
    header.encoding = own[is_v2 ? 3 : 1];
    header.level_encoding = own[2];
    if (is_v2) {
        header.level_bytes[0] = own[5];
        header.level_bytes[1] = own[4];
        header.is_compressed = own[6] != 0;
    }
    const int64_t *levels = header.level_bytes;
    pq_require(cursor,
               is_size(header.values) && is_size(levels[0]) && is_size(levels[1]) &&
                   levels[0] + levels[1] <= bs_min(header.size, header.stored_size),
               "its header has a count that the page cannot hold");
    return header;
}

int64_t pq_page_of(const pq_place *pages, int64_t count, int64_t row) {
    int64_t low = 0;
    for (; count > 1; count -= count / 2) {
        low += pages[low + count / 2].first_row <= row ? count / 2 : 0;
    }
    return low;
}

int64_t pq_group_of(const pq_column *column, int64_t row) {
    int64_t low = 0;
    for (int64_t count = column->group_count; count > 1; count -= count / 2) {
        low += column->groups[low + count / 2].first_row <= row ? count / 2 : 0;
    }
    return low;
}

typedef struct {
    const pq_column *column;
    const pq_group *group;
    pq_finder *finder;
    bs_list *found;
    bs_span file;
    pq_cursor footer;
    int64_t meta[META_ITEMS];
    int64_t start;
    bs_span index; /* empty where there is none */
} search;

static bs_span fetch(const search *task, int64_t position, int64_t size) {
    return bs_at_hand(&task->file, task->finder->remote, &task->finder->fetched, position, size,
                      "it ends too early");
}

typedef struct {
    pq_cursor cursor;
    pq_header header;
} header_reading;

static void read_header(void *context) {
    header_reading *own = context;
    own->header = pq_read_header(&own->cursor);
}

/* Nothing tells a header's size, so that of a remote file is tried with ever more bytes. */
static header_reading header_at(const search *task, int64_t start) {
    header_reading own = {.cursor = {task->file, start}};
    for (int64_t size = USUAL_HEADER_BYTES; task->finder->remote; size *= 4) {
        own.cursor = (pq_cursor){fetch(task, start, bs_min(size, task->file.stop - start)), start};
        if (size == MOST_HEADER_BYTES || own.cursor.span.stop == task->file.stop) {
            break;
        }
        if (bs_guarded(read_header, &own) == BS_OK) {
            return own;
        }
    }
    read_header(&own);
    return own;
}

static void walk_headers(const search *task) {
    for (int64_t row = 0, start = task->start; row < task->group->rows;) {
        header_reading own = header_at(task, start);
        pq_header header = own.header;
        int64_t stop =
            bs_subspan(&task->file, own.cursor.at, header.stored_size, "it ends too early").stop;
        if ((header.type == PQ_DATA_PAGE || header.type == PQ_DATA_PAGE_V2) && header.values) {
            BS_APPEND(task->found, task->group->first_row + row, header.values, start,
                      stop - start);
            row += header.values;
        }
        start = stop;
    }
}

/* A large file has millions of these fields. Writers store them in turn, each with this head. */
BS_INLINE int64_t next_number(pq_cursor *cursor, uint8_t head, int64_t most) {
    pq_require(cursor, *pq_take(cursor, 1) == head, "an unusual field");
    int64_t number = pq_zigzag(cursor);
    pq_require(cursor, number >= 0 && number <= most, "no such page");
    return number;
}

static void read_offset_index(void *context) {
    enum { NEXT_I32 = 0x15, NEXT_I64 = 0x16 };
    const search *task = context;
    const pq_group group = *task->group;
    pq_cursor list = {task->index, task->index.start};
    pq_field field = {0};
    pq_require(&list, pq_next_field(&list, &field) && field.id == 1, "no list of pages");
    int64_t count = pq_begin_structs(&list);
    pq_require(&list, count <= bs_min(group.rows, (list.span.stop - list.at) / 7),
               "too many pages");
    pq_place *pages = (pq_place *)bs_list_grow(task->found, count * PLACE_ITEMS);
    pq_cursor cursor = list; /* which stays in registers */
    for (int64_t i = 0; i < count; i++) {
        int64_t start = next_number(&cursor, NEXT_I64, group.file_stop);
        int64_t size = next_number(&cursor, NEXT_I32, INT32_MAX);
        int64_t row = next_number(&cursor, NEXT_I64, group.rows - 1);
        pq_require(&cursor, !*pq_take(&cursor, 1), "an unusual field");
        pages[i] =
            (pq_place){group.first_row + row, group.rows - row, group.file_start + start, size};
        if (i) {
            pages[i - 1].rows -= pages[i].rows;
        }
    }
}

static void copy_known(const search *task) {
    const pq_column *column = task->column;
    int64_t last_row = task->group->first_row + task->group->rows - 1;
    int64_t first = pq_page_of(column->known, column->known_count, task->group->first_row);
    int64_t last = pq_page_of(column->known, column->known_count, last_row);
    bs_list_extend(task->found, &column->known[first].first_row, (last + 1 - first) * PLACE_ITEMS);
}

/* Whether the pages follow one another in the file, and hold just the group's rows. */
static bool are_sound(const search *task) {
    const pq_place *pages = (const pq_place *)task->found->items;
    int64_t row = task->group->first_row;
    int64_t free_from = task->start;
    for (int64_t i = 0; i < task->found->count / PLACE_ITEMS; i++) {
        if (pages[i].first_row != row || pages[i].rows < 1 || !is_size(pages[i].rows) ||
            pages[i].start < free_from ||
            !bs_span_holds(&task->file, pages[i].start, pages[i].size)) {
            return false;
        }
        row += pages[i].rows;
        free_from = pages[i].start + pages[i].size;
    }
    return row == task->group->first_row + task->group->rows;
}

/* Gives whether the file's index has told. One that is damaged only costs the walk. */
static bool find_pages(search *task) {
    task->found->count = 0;
    if (task->column->known_count) {
        copy_known(task);
    }
    if (are_sound(task)) {
        return false;
    }
    task->found->count = 0;
    if (task->index.start < task->index.stop) {
        task->index = fetch(task, task->index.start, task->index.stop - task->index.start);
        if (bs_guarded(read_offset_index, task) == BS_OK && are_sound(task)) {
            return true;
        }
    }
    task->found->count = 0;
    walk_headers(task);
    if (!are_sound(task)) {
        bs_refuse(&task->file, task->start, "its pages and its row group differ in rows");
    }
    return false;
}

static search begin_search(const pq_column *column, int64_t number, pq_finder *finder) {
    const pq_group *group = &column->groups[number];
    search task = {column, group, finder, &finder->found,
                   .file = {column->bytes, group->file_start, group->file_stop, &finder->problem}};
    pq_cursor cursor = {{column->bytes, 0, column->size, &finder->problem},
                        column->metadata[number]};
    int64_t own[CHUNK_ITEMS];
    const int64_t *meta = task.meta;
    pq_read_struct(&cursor, "b?sii", own);
    bs_span other_file = pq_bytes_at(&cursor, own[OTHER_FILE]);
    pq_require(&cursor, other_file.start == other_file.stop, "its values lie in another file");
    pq_require(&cursor, own[METADATA] != PQ_ABSENT, "a row group does not describe it");
    cursor.at = own[METADATA];
    pq_read_struct(&cursor, "i??ii?i?i?isl", task.meta);
    pq_require(&cursor, meta[TYPE] == column->physical, "a row group gives it another type");
    pq_require(&cursor, meta[VALUES] == group->rows, "it and its row group differ in rows");
    int64_t start = meta[DICTIONARY_START] > 0 && meta[DICTIONARY_START] < meta[DATA_START]
                        ? meta[DICTIONARY_START]
                        : meta[DATA_START];
    pq_require(&cursor, start >= 0 && start <= group->file_stop, "it lies outside the file");
    task.footer = cursor;
    task.start = group->file_start + start;
    if (own[INDEX_START] > 0 && own[INDEX_START] < group->file_stop &&
        bs_span_holds(&task.file, group->file_start + own[INDEX_START], own[INDEX_SIZE])) {
        task.index.start = group->file_start + own[INDEX_START];
        task.index.stop = task.index.start + own[INDEX_SIZE];
    }
    return task;
}

void pq_describe_chunk(const pq_column *column, int64_t group, pq_finder *finder) {
    enum { MOST = 4, LEAST, ITEMS }; /* of Statistics; the older pair may be in another order */
    search task = begin_search(column, group, finder);
    BS_APPEND(task.found, task.start, bs_max(task.meta[STORED_SIZE], 0), task.index.start,
              task.index.stop - task.index.start);
    int64_t stated[ITEMS] = {[MOST] = PQ_ABSENT, [LEAST] = PQ_ABSENT};
    pq_cursor cursor = pq_moved(&task.footer, task.meta[STATISTICS]);
    if (cursor.at != PQ_ABSENT) {
        pq_read_struct(&cursor, "????bb", stated);
    }
    for (int end = LEAST; end >= MOST; end--) {
        bs_span value = pq_bytes_at(&task.footer, stated[end]);
        BS_APPEND(task.found, stated[end] == PQ_ABSENT ? -1 : value.start,
                  value.stop - value.start);
    }
}

/* A writer that gives a dictionary up does not come back to it. */
static int64_t count_coded_pages(const search *task) {
    enum { PAGE_TYPE, ENCODING, COUNT, ITEMS }; /* of PageEncodingStats */
    pq_cursor cursor = pq_moved(&task->footer, task->meta[ENCODING_COUNTS]);
    int64_t pages = cursor.at == PQ_ABSENT ? INT32_MAX : 0;
    for (int64_t left = pages ? 0 : pq_begin_structs(&cursor); left; left--) {
        int64_t own[ITEMS];
        pq_read_struct(&cursor, "iii", own);
        if (own[PAGE_TYPE] != PQ_DICTIONARY_PAGE && is_size(own[COUNT]) &&
            (own[ENCODING] == PQ_PLAIN_DICTIONARY || own[ENCODING] == PQ_RLE_DICTIONARY)) {
            pages += own[COUNT];
        }
    }
    return pages;
}

static pq_chunk *load_chunk(const pq_column *column, int64_t number, pq_finder *finder) {
    search task = begin_search(column, number, finder);
    const pq_group *group = task.group;
    const bs_list *found = task.found;
    int64_t coded_pages = finder->remote ? count_coded_pages(&task) : 0;
    bool is_indexed = group->rows && find_pages(&task);
    int64_t count = group->rows ? found->count / PLACE_ITEMS : 0;
    pq_chunk *chunk = calloc(1, sizeof *chunk + (size_t)count * (sizeof(pq_place) + 1));
    if (!chunk) {
        bs_abort(BS_NO_MEMORY);
    }
    *chunk = (pq_chunk){number,
                        task.meta[CODEC],
                        is_indexed,
                        .page_count = count,
                        .coded_pages = coded_pages,
                        .is_used = (_Atomic bool *)(chunk->pages + count)};
    if (count) {
        memcpy(chunk->pages, found->items, (size_t)count * sizeof(pq_place));
        chunk->dictionary = (pq_place){-1, 0, task.start, chunk->pages[0].start - task.start};
    }
    return chunk;
}

pq_chunk *pq_chunk_at(const pq_column *column, int64_t group, pq_finder *finder) {
    pq_chunk *known = column->chunks[group];
    if (known) {
        return known;
    }
    pq_chunk *chunk = load_chunk(column, group, finder);
    if (atomic_compare_exchange_strong(&column->chunks[group], &known, chunk)) {
        return chunk;
    }
    free(chunk);
    return known;
}
