#include "binlog/rows.h"

enum { NO_FOREIGN_KEY_CHECKS = 2, LOGS_CASCADES = 16 }; /* flags of rows */
enum { IS_REFERRED_TO = 2 };                            /* and of a table map */

typedef struct {
    int64_t id;
    const bl_shape *shape;
    bool is_referred_to, has_rows;
} mapped;

static mapped *find_mapped(const bl_reader *reader, int64_t id) {
    mapped *maps = (mapped *)reader->current.bytes;
    for (int64_t i = reader->current.size / (int64_t)sizeof *maps - 1; i >= 0; i--) {
        if (maps[i].id == id) {
            return &maps[i];
        }
    }
    return NULL;
}

static void take_map(bl_reader *reader, bs_span body) {
    bl_cursor *cursor = &reader->decoder.cursor;
    int64_t id = bl_number(&body, cursor->table_id_bytes);
    int64_t epoch = reader->items[reader->item].epoch;
    bl_map *map = &reader->known[id % BL_KNOWN_MAPS];
    int64_t flags = bl_number(&body, 2);
    bs_text text = bl_text_of(body);
    if (!map->body.size || map->epoch != epoch || map->body.size != text.size ||
        memcmp(map->body.bytes, text.bytes, (size_t)text.size) != 0) {
        map->body.size = 0;
        bs_put(&map->body, text.bytes, text.size);
        map->epoch = epoch;
        map->noted = 0;
        map->shape = cursor->host.resolve(cursor->host.context,
                                          (bs_text){map->body.bytes, text.size}, epoch);
    }
    mapped *entry = find_mapped(reader, id);
    entry = entry ? entry : (mapped *)bs_extend(&reader->current, sizeof *entry);
    *entry = (mapped){id, map->shape, flags & IS_REFERRED_TO, false};
    if (!reader->statement.is_begun) {
        reader->statement = (bl_statement){.first_id = id, .is_begun = true};
    }
    reader->statement.maps++;
    reader->statement.idle_maps++;
}

typedef struct {
    bs_text present;
    int64_t count;
} image_layout;

static image_layout read_layout(const bl_reader *reader, bs_span *body, bs_text present,
                                int64_t columns) {
    image_layout layout = {present, 0};
    for (int64_t i = 0; i < columns; i++) {
        layout.count += bl_bit(present, i);
    }
    if (reader->needs_full_images && layout.count < columns) {
        bl_refuse(body, "a row image is partial, so the change cannot be undone, nor its row "
                        "overwritten; the server needs "
                        "binlog_row_image=FULL");
    }
    return layout;
}

/* Before a partial update's new image: which of the table's JSON columns hold edits. */
static bs_text read_edited(bs_span *body, const bl_shape *shape) {
    int64_t documents = 0;
    for (int64_t i = 0; i < shape->count; i++) {
        documents += shape->columns[i].storage == BL_AS_JSON;
    }
    return bl_take(body, bl_packed(body) & 1 ? (documents + 7) / 8 : 0);
}

BS_INLINE void read_image(bs_span *rest, const bl_shape *shape, image_layout layout, bs_text edited,
                          bl_cell *restrict cells) {
    bs_span body = *rest;
    bs_text nulls = bl_take(&body, (layout.count + 7) / 8);
    for (int64_t i = 0, seen = 0, documents = 0; i < shape->count; i++) {
        const bl_column *column = &shape->columns[i];
        bool is_edited =
            edited.size && column->storage == BL_AS_JSON && bl_bit(edited, documents++);
        if (!bl_bit(layout.present, i)) {
            cells[i].state = BL_CELL_ABSENT;
        } else if (bl_bit(nulls, seen++)) {
            cells[i].state = BL_CELL_NULL;
        } else {
            int64_t size =
                column->storage < BL_AS_STRING ? column->width : bl_number(&body, column->width);
            cells[i] = (bl_cell){is_edited ? BL_CELL_EDITS : BL_CELL_VALUE, bl_take(&body, size)};
        }
    }
    *rest = body;
}

static bool is_skipped(const bl_reader *reader) {
    int64_t start = reader->items[reader->item].transaction.start;
    for (const bl_skip *skip = reader->skips; skip < reader->skips + reader->skip_count; skip++) {
        if (skip->start == start && skip->first <= reader->ordinal &&
            reader->ordinal < skip->stop) {
            return true;
        }
    }
    return false;
}

static bl_operation operation_of(int type) {
    int first = type >= BL_PACKED_WRITE_V1 ? BL_PACKED_WRITE_V1
                : type >= BL_WRITE_V2      ? BL_WRITE_V2
                                           : BL_WRITE_V0;
    return type == BL_PARTIAL_UPDATE ? BL_UPDATED : (bl_operation)((type - first) % 3);
}

/* A column that an update's new image leaves out has kept its value. */
static bool meets_conditions(bl_decoder *decoder, const bl_change *change, const bl_cell *cells) {
    for (int64_t i = 0; cells && i < change->shape->count; i++) {
        const bl_column *column = &change->shape->columns[i];
        const bl_cell *before = change->old ? &change->old[i] : NULL;
        if (column->want &&
            !bl_is_wanted(decoder, column,
                          before && cells[i].state == BL_CELL_ABSENT ? before : &cells[i],
                          before)) {
            return false;
        }
    }
    return cells != NULL;
}

static void take_images(bl_reader *reader, const bl_sink *sink, bl_change change, bs_span body,
                        const image_layout layouts[2], bool is_partial) {
    const bl_shape *shape = change.shape;
    reader->cells.size = 0;
    bl_cell *cells =
        (bl_cell *)bs_extend(&reader->cells, 2 * shape->count * (int64_t)sizeof *cells);
    bl_cell *second = cells + shape->count;
    change.old = change.operation == BL_INSERTED ? NULL : cells;
    change.new = change.operation == BL_INSERTED  ? cells
                 : change.operation == BL_UPDATED ? second
                                                  : NULL;
    /* An image of no columns takes no bytes; it stands for one row of defaults. */
    for (int64_t left = -1;
         left != bl_left(&body) && (bl_left(&body) || (left < 0 && !layouts[0].count));) {
        left = bl_left(&body);
        read_image(&body, shape, layouts[0], (bs_text){0}, cells);
        if (change.operation == BL_UPDATED) {
            bs_text edited = is_partial ? read_edited(&body, shape) : (bs_text){0};
            read_image(&body, shape, layouts[1], edited, second);
        }
        if (!shape->has_conditions || meets_conditions(&reader->decoder, &change, change.old) ||
            meets_conditions(&reader->decoder, &change, change.new)) {
            sink->take(sink->context, &reader->decoder, &change);
        }
    }
    if (bl_left(&body)) {
        bl_refuse(&body, "rows do not fit their table map");
    }
}

static void note_deed(bl_reader *reader, int64_t id, bl_deed deed) {
    bl_map *map = &reader->known[id % BL_KNOWN_MAPS];
    unsigned bit = map->shape == deed.shape ? 1U << (3 * deed.operation + (int)deed.keys) : 0;
    if (!(map->noted & bit)) {
        bs_put(&reader->deeds, &deed, sizeof deed);
    }
    map->noted |= bit;
}

BS_INLINE bool is_wanted(const mapped *map, bl_operation operation) {
    return map->shape && map->shape->operations >> operation & 1;
}

static bl_keys keys_of(const bl_reader *reader, const mapped *map, int type, int64_t flags) {
    bool may_cascade = operation_of(type) != BL_INSERTED &&
                       (reader->statement.maps > 1 || (map && map->is_referred_to));
    return flags & NO_FOREIGN_KEY_CHECKS            ? BL_KEYS_IGNORED
           : (flags & LOGS_CASCADES) && may_cascade ? BL_KEYS_LOGGED
                                                    : BL_KEYS_FOLLOWED;
}

/* Notes the deletes that may have reached other tables. */
static void follow_statement(bl_reader *reader, mapped *map, int type, int64_t flags) {
    bl_statement *statement = &reader->statement;
    bl_keys keys = keys_of(reader, map, type, flags);
    bool may_cascade = map && operation_of(type) == BL_DELETED && is_wanted(map, BL_DELETED) &&
                       keys != BL_KEYS_IGNORED && !is_skipped(reader);
    if (may_cascade && map->is_referred_to) {
        note_deed(reader, map->id, (bl_deed){map->shape, BL_DELETED_FROM_PARENT, keys});
    } else if (may_cascade && map->id == statement->first_id && keys == BL_KEYS_FOLLOWED) {
        statement->deleted_from = map->shape;
    }
    if (map && !map->has_rows) {
        map->has_rows = true;
        statement->idle_maps--;
    }
    if ((flags & BL_ENDS_STATEMENT) && statement->deleted_from && statement->idle_maps > 0) {
        note_deed(reader, statement->first_id,
                  (bl_deed){statement->deleted_from, BL_DELETED_FROM_PARENT, BL_KEYS_FOLLOWED});
    }
}

static void take_rows(bl_reader *reader, const bl_sink *sink, const bl_event *event) {
    bl_cursor *cursor = &reader->decoder.cursor;
    bs_span body = event->body;
    int type = event->type;
    mapped *map = find_mapped(reader, bl_number(&body, cursor->table_id_bytes));
    int64_t flags = bl_number(&body, 2);
    if (!sink->take) {
        follow_statement(reader, map, type, flags);
    }
    bl_keys keys = keys_of(reader, map, type, flags);
    if (flags & BL_ENDS_STATEMENT) {
        reader->statement = (bl_statement){0};
    }
    if ((map && !is_wanted(map, operation_of(type))) || is_skipped(reader)) {
        return;
    }
    if ((type >= BL_WRITE_V2 && type <= BL_PARTIAL_UPDATE) || type >= BL_PACKED_WRITE_V2) {
        bl_take(&body, bl_number(&body, 2) - 2);
    }
    int64_t columns = bl_packed(&body);
    if (!map && bl_left(&body) <= 1) { /* the server ends some statements with an empty event */
        return;
    }
    if (!map || map->shape->count != columns) {
        bl_refuse(&body, "rows have no table map that fits them");
    }
    bl_change change = {
        &reader->items[reader->item], map->shape, operation_of(type), NULL, NULL, keys};
    bs_text present = bl_take(&body, (columns + 7) / 8);
    bool has_second = change.operation == BL_UPDATED && type >= BL_WRITE_V1;
    bs_text later = has_second ? bl_take(&body, present.size) : present;
    image_layout layouts[] = {read_layout(reader, &body, present, columns),
                              read_layout(reader, &body, later, columns)};
    if (sink->take) {
        body =
            type >= BL_PACKED_WRITE_V1 ? bl_unpack(cursor, body, BL_ZLIB, &cursor->unpacked) : body;
        take_images(reader, sink, change, body, layouts, type == BL_PARTIAL_UPDATE);
    } else {
        note_deed(reader, map->id, (bl_deed){change.shape, (int)change.operation, keys});
    }
}

static bool next_event(bl_reader *reader, bl_event *event) {
    bl_cursor *cursor = &reader->decoder.cursor;
    for (; reader->item < reader->item_count; reader->item++, reader->ordinal = -1) {
        const bl_transaction *transaction = &reader->items[reader->item].transaction;
        if (reader->ordinal < 0) {
            cursor->file.start = transaction->start;
            cursor->has_checksums = transaction->traits & BL_HAS_CHECKSUMS;
            reader->current.size = 0;
            reader->statement = (bl_statement){0};
        }
        if (bl_next(cursor, transaction->stop, event)) {
            reader->ordinal++;
            return true;
        }
    }
    return false;
}

bool bl_read_event(bl_reader *reader, const bl_sink *sink, bl_event *event) {
    bl_cursor *cursor = &reader->decoder.cursor;
    if (!next_event(reader, event)) {
        return false;
    }
    if (!(reader->items[reader->item].transaction.traits & BL_IS_VERIFIED)) {
        bl_verify(cursor, event);
    }
    if (event->type == BL_TABLE_MAP) {
        take_map(reader, event->body);
    } else if (bl_is_rows(event->type)) {
        take_rows(reader, sink, event);
    } else if (event->type == BL_PAYLOAD) {
        bl_enter_payload(cursor, event);
    }
    return true;
}

bool bl_read_more(bl_reader *reader, const bl_sink *sink, int64_t bytes) {
    for (bl_event event; bytes > 0; bytes -= BL_HEADER_BYTES + bl_left(&event.body)) {
        if (!bl_read_event(reader, sink, &event)) {
            return false;
        }
    }
    return true;
}

void bl_reader_clear(bl_reader *reader) {
    for (int i = 0; i < BL_KNOWN_MAPS; i++) {
        bs_buffer_clear(&reader->known[i].body);
    }
    bs_buffer_clear(&reader->current);
    bs_buffer_clear(&reader->cells);
    bs_buffer_clear(&reader->deeds);
    bs_buffer_clear(&reader->decoder.scratch);
    bl_close(&reader->decoder.cursor);
}
