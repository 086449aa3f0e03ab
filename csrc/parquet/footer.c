#include "parquet/footer.h"

#include "base/status.h"
#include "parquet/thrift.h"

#define TRAILER_BYTES 8
#define MOST_ROWS (INT64_C(1) << 56)
#define GROUP_ITEMS ((int64_t)(sizeof(pq_group) / sizeof(int64_t)))

enum { SCHEMA = 2, ROW_GROUPS = 4, PAIRS = 5, ENCRYPTION = 8 }; /* of FileMetaData */
enum { CHUNKS = 1, GROUP_ROWS = 3 };                            /* of RowGroup */
enum { TYPE, LENGTH, REPETITION, NAME, CHILDREN, CONVERTED, SCALE, PRECISION, ID, LOGICAL, ITEMS };
enum { REQUIRED, OPTIONAL };
enum { LOGICAL_TIME = 7, LOGICAL_TIMESTAMP };

static int64_t or_none(int64_t value) { return value == PQ_ABSENT ? -1 : value; }

/* Which member a union has. The cursor comes to stand at that member's struct. */
static int64_t enter_union(pq_cursor *cursor) {
    pq_field field = {0};
    return pq_next_field(cursor, &field) && pq_kind_of(&field) == 's' ? field.id : -1;
}

static void add_logical_type(const pq_cursor *footer, int64_t position, bs_list *columns) {
    pq_cursor cursor = pq_moved(footer, position);
    int64_t type = position == PQ_ABSENT ? -1 : enter_union(&cursor);
    int64_t parameters[2] = {-1, -1};
    bool has_unit = type == LOGICAL_TIME || type == LOGICAL_TIMESTAMP;
    if (type >= 0) {
        pq_read_struct(&cursor, has_unit ? "is" : "ii", parameters);
    }
    if (has_unit && parameters[1] != PQ_ABSENT) {
        cursor.at = parameters[1];
        parameters[1] = enter_union(&cursor);
    }
    BS_APPEND(columns, type, or_none(parameters[0]), or_none(parameters[1]));
}

/* Reads the next element, and gives the number of its children. */
static int64_t read_element(pq_cursor *cursor, int64_t *left, int64_t element[ITEMS]) {
    pq_require(cursor, --*left >= 0, "the schema lacks some of its columns");
    pq_read_struct(cursor, "iiibiiiiis", element);
    pq_require(cursor, element[CHILDREN] <= *left, "the schema lacks some of its columns");
    return bs_max(element[CHILDREN], 0);
}

/* Gives the number of leaves. */
static int64_t walk_schema(pq_cursor *cursor, bs_list *columns) {
    int64_t left = pq_begin_structs(cursor);
    int64_t leaves = 0;
    int64_t top[ITEMS];
    for (int64_t count = read_element(cursor, &left, top); count; count--) {
        int64_t below = read_element(cursor, &left, top);
        bool is_leaf = !below && top[TYPE] != PQ_ABSENT;
        bool is_flat = is_leaf && (top[REPETITION] == REQUIRED || top[REPETITION] == OPTIONAL);
        bool has_int96 = is_leaf && top[TYPE] == PQ_INT96;
        int64_t first_leaf = leaves;
        for (leaves += is_leaf; below; below--) {
            int64_t inner[ITEMS];
            int64_t children = read_element(cursor, &left, inner);
            below += children;
            leaves += !children && inner[TYPE] != PQ_ABSENT;
            has_int96 |= inner[TYPE] == PQ_INT96;
        }
        bs_span name = pq_bytes_at(cursor, top[NAME]);
        BS_APPEND(columns, name.start, name.stop - name.start, first_leaf, is_flat, has_int96,
                  top[REPETITION] == REQUIRED, or_none(top[ID]), or_none(top[TYPE]),
                  or_none(top[LENGTH]), or_none(top[CONVERTED]), or_none(top[SCALE]),
                  or_none(top[PRECISION]));
        add_logical_type(cursor, top[LOGICAL], columns);
    }
    pq_require(cursor, !left, "the schema has elements that belong to no column");
    return leaves;
}

static void walk_group(pq_cursor *cursor, int64_t leaves, bs_list *lists) {
    int64_t rows = -1;
    int64_t before = lists[PQ_CHUNKS].count;
    for (pq_field field = {0}; pq_next_field(cursor, &field);) {
        if (field.id == CHUNKS && pq_kind_of(&field) == 'l') {
            for (int64_t count = pq_begin_structs(cursor); count; count--) {
                BS_APPEND(&lists[PQ_CHUNKS], cursor->at);
                pq_skip_struct(cursor);
            }
        } else if (field.id == GROUP_ROWS) {
            rows = pq_zigzag(cursor);
        } else {
            pq_skip_field(cursor, &field);
        }
    }
    bs_list *groups = &lists[PQ_GROUPS];
    const int64_t *last = groups->count ? groups->items + groups->count - GROUP_ITEMS : NULL;
    int64_t first_row = last ? last[0] + last[1] : 0;
    pq_require(cursor, rows >= 0 && rows < MOST_ROWS - first_row,
               "a row group's row count is absurd");
    pq_require(cursor, lists[PQ_CHUNKS].count - before == leaves,
               "a row group's columns do not match the schema");
    BS_APPEND(groups, first_row, rows, cursor->span.start, cursor->span.stop);
}

static void walk_pairs(pq_cursor cursor, bs_list *pairs) {
    for (int64_t count = pq_begin_structs(&cursor); count; count--) {
        int64_t pair[2];
        pq_read_struct(&cursor, "bb", pair);
        for (int i = 0; i < 2; i++) {
            bs_span text = pq_bytes_at(&cursor, pair[i]);
            BS_APPEND(pairs, text.start, text.stop - text.start);
        }
    }
}

static void require_same(const bs_span *file, const int64_t *first, const int64_t *other) {
    if (first[1] - first[0] != other[1] - other[0] ||
        memcmp(file->base + first[0], file->base + other[0], (size_t)(first[1] - first[0])) != 0) {
        bs_abort(BS_UNSUPPORTED);
    }
}

static pq_cursor find_footer(const bs_span *file) {
    pq_cursor cursor = {*file, bs_max(file->stop - TRAILER_BYTES, file->start)};
    const uint8_t *trailer = pq_take(&cursor, TRAILER_BYTES);
    pq_require(&cursor, memcmp(trailer + 4, "PARE", 4) != 0, "it is encrypted; decrypt it first");
    pq_require(&cursor, memcmp(trailer + 4, "PAR1", 4) == 0, "its footer is missing");
    cursor.at -= TRAILER_BYTES + (int64_t)bs_load(trailer, 4, BS_BIG_ENDIAN);
    pq_require(&cursor, cursor.at >= file->start + 4, "its footer is larger than the file");
    return cursor;
}

void pq_walk_footer(const bs_span *file, bs_list lists[BS_FORMAT_LISTS]) {
    pq_cursor cursor = find_footer(file);
    const int64_t *first = lists[PQ_FILE].count ? lists[PQ_FILE].items : NULL;
    int64_t leaves = -1;
    int64_t schema[2] = {0};
    int64_t pairs[2] = {0};
    int group_lists = 0;
    for (pq_field field = {0}; pq_next_field(&cursor, &field);) {
        int64_t id = pq_kind_of(&field) == 'l' ? field.id : 0;
        int64_t start = cursor.at;
        pq_require(&cursor, field.id != ENCRYPTION, "it is encrypted; decrypt it first");
        if (id == SCHEMA && !first && leaves < 0) {
            leaves = walk_schema(&cursor, &lists[PQ_COLUMNS]);
        } else if (id == ROW_GROUPS) {
            pq_require(&cursor, leaves >= 0 && !group_lists++, "its row groups are out of place");
            for (int64_t count = pq_begin_structs(&cursor); count; count--) {
                walk_group(&cursor, leaves, lists);
            }
        } else {
            pq_skip_field(&cursor, &field);
            leaves = id == SCHEMA && first ? first[0] : leaves;
        }
        int64_t *span = id == SCHEMA ? schema : id == PAIRS ? pairs : NULL;
        if (span) {
            span[0] = start;
            span[1] = cursor.at;
        }
    }
    pq_require(&cursor, leaves >= 0 && group_lists, "its footer lacks the schema or the rows");
    if (first) {
        require_same(file, first + 1, schema);
        require_same(file, first + 3, pairs);
        return;
    }
    if (pairs[0]) {
        walk_pairs(pq_moved(&cursor, pairs[0]), &lists[PQ_PAIRS]);
    }
    BS_APPEND(&lists[PQ_FILE], leaves, schema[0], schema[1], pairs[0], pairs[1]);
}
