/* Sinks that spell changes and events for the commands, as plain_values.py and json.dumps would.
 *
 * They run guarded with the GIL held, and give Python only copies. */
#include "python/binlog.h"

#include "binlog/columns.h"
#include "binlog/json.h"
#include "binlog/quoting.h"

#define SECOND INT64_C(1000000)
#define DAY (86400 * SECOND)

#define LATEST_TIME (INT64_C(1) << 57) /* as in event_reader.py */
#define SHORT_EVENT_BYTES 2048         /* such as BEGIN and table maps, which recur */

enum { TIME, POSITION, GTID, OPERATION, TABLE, OLD, NEW, CHANGE_FIELDS, EVENT_FIELDS };

typedef struct {
    bs_buffer ends, heap; /* an Arrow column of text */
} texts;

typedef struct {
    bl_reader *reader;
    long long bytes;
    PyObject *files, *spell_edits;
    const uint8_t *sources;
    int as_lines;
    texts out[EVENT_FIELDS];
    int field;                       /* the next one */
    PyObject *types, *spell_data[2]; /* for events, like the next two */
    long long first;
    bs_buffer data;
    const bl_item *item;
    bs_buffer stamp[OPERATION]; /* the item's time, position and GTID */
    PyObject *spelled;          /* kept here, since a put may leave at any time */
} speller;

static bs_text text_in(const bs_buffer *buffer) { return (bs_text){buffer->bytes, buffer->size}; }

static bs_text utf8_of(PyObject *text) {
    Py_ssize_t size;
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, &size) : NULL;
    if (!bytes) {
        bs_abort(BS_INTERRUPTED);
    }
    return (bs_text){(const uint8_t *)bytes, size};
}

static void end_text(texts *column) {
    bs_put(&column->ends, &column->heap.size, sizeof column->heap.size);
}

/* As isoformat. */
static void put_moment(bs_buffer *out, const bl_moment *moment, bl_kind kind) {
    int64_t start = out->size;
    bl_put_moment(out, moment, kind == BL_DATE ? -1 : moment->microsecond ? 6 : 0);
    uint8_t *space = memchr(out->bytes + start, ' ', (size_t)(out->size - start));
    if (space) {
        *space = 'T';
    }
    bs_put_words(out, kind == BL_TIMESTAMP ? "+00:00" : "");
}

/* As str spells a timedelta, such as "-1 day, 23:59:59". */
static void put_duration(bs_buffer *out, int64_t microseconds) {
    int64_t days = microseconds / DAY - (microseconds % DAY < 0);
    int64_t rest = microseconds - days * DAY;
    if (days) {
        bs_put_signed(out, days);
        bs_put_words(out, llabs(days) == 1 ? " day, " : " days, ");
    }
    bs_put_signed(out, rest / (3600 * SECOND));
    bs_put_char(out, ':');
    bs_put_unsigned(out, (uint64_t)(rest / (60 * SECOND) % 60), 2);
    bs_put_char(out, ':');
    bs_put_unsigned(out, (uint64_t)(rest / SECOND % 60), 2);
    if (rest % SECOND) {
        bs_put_char(out, '.');
        bs_put_unsigned(out, (uint64_t)(rest % SECOND), 6);
    }
}

/* The kinds whose text needs no escapes. */
static void put_quoted(bs_buffer *out, bl_decoder *decoder, const bl_column *column,
                       const bl_cell *cell, const bl_value *value) {
    bs_put_char(out, '"');
    if (value->kind == BL_DECIMAL) {
        bl_put_decimal(out, bl_span_of(decoder, cell->stored), column->precision, column->scale);
    } else if (value->kind == BL_BYTES) {
        bs_put_hex(out, value->text.bytes, value->text.size);
    } else if (value->kind == BL_DURATION) {
        put_duration(out, value->number);
    } else {
        put_moment(out, &value->moment, value->kind);
    }
    bs_put_char(out, '"');
}

/* Takes over the result of a call. */
static void put_spelled(speller *state, bs_buffer *out, PyObject *text) {
    Py_XSETREF(state->spelled, text);
    bs_text spelled = utf8_of(text);
    bs_put(out, spelled.bytes, spelled.size);
}

static void put_value(speller *state, bs_buffer *out, const bl_column *column, const bl_cell *cell,
                      const bl_value *value) {
    bl_decoder *decoder = &state->reader->decoder;
    switch (value->kind) {
    case BL_NULL:
        bs_put_words(out, "null");
        break;
    case BL_SIGNED:
        bs_put_signed(out, value->number);
        break;
    case BL_UNSIGNED:
        bs_put_unsigned(out, (uint64_t)value->number, 1);
        break;
    case BL_REAL:
        bs_put_double(out, value->real);
        break;
    case BL_TEXT:
    case BL_ODD_DATE:
        if (!bl_is_utf8(value->text)) {
            bl_refuse(&decoder->cursor.file, "its text is not valid in its character set");
        }
        bl_put_json_string(out, value->text);
        break;
    case BL_EDITS:
        put_spelled(state, out,
                    PyObject_CallFunction(state->spell_edits, "s#", (const char *)value->text.bytes,
                                          (Py_ssize_t)value->text.size));
        break;
    default:
        put_quoted(out, decoder, column, cell, value);
    }
}

static void put_image(speller *state, bs_buffer *out, const bl_change *change,
                      const bl_cell *cells) {
    if (!cells) {
        bs_put_words(out, "null");
        return;
    }
    bl_decoder *decoder = &state->reader->decoder;
    bs_put_char(out, '{');
    int64_t start = out->size;
    for (int64_t i = 0; i < change->shape->count; i++) {
        const bl_column *column = &change->shape->columns[i];
        bl_value value;
        bl_decode(decoder, column, &cells[i], change->old ? &change->old[i] : NULL, &value);
        if (value.kind != BL_ABSENT) {
            decoder->doubted = column;
            bs_put(out, ", ", out->size > start ? 2 : 0);
            bl_put_json_string(out, column->name);
            bs_put_words(out, ": ");
            put_value(state, out, column, &cells[i], &value);
        }
    }
    decoder->doubted = NULL;
    bs_put_char(out, '}');
}

static void stamp_item(speller *state, const bl_item *item) {
    bl_moment time = bl_moment_of(item->transaction.time);
    bs_text file = utf8_of(PyTuple_GetItem(state->files, (Py_ssize_t)item->file));
    state->stamp[TIME].size = state->stamp[POSITION].size = state->stamp[GTID].size = 0;
    put_moment(&state->stamp[TIME], &time, BL_TIMESTAMP);
    bs_put(&state->stamp[POSITION], file.bytes, file.size);
    bs_put_char(&state->stamp[POSITION], ':');
    bs_put_signed(&state->stamp[POSITION], item->position);
    bl_put_gtid(&state->stamp[GTID], state->sources, &item->transaction);
    state->item = item;
}

/* Gives the buffer for its value. */
static bs_buffer *begin_field(speller *state, const char *name) {
    if (!state->as_lines) {
        return &state->out[state->field++].heap;
    }
    bs_buffer *out = &state->out[0].heap;
    bs_put_words(out, state->field++ ? ", \"" : "{\"");
    bs_put_words(out, name);
    bs_put_words(out, "\": ");
    return out;
}

/* No text stands for null. */
static void put_text_field(speller *state, const char *name, bs_text text) {
    bs_buffer *out = begin_field(state, name);
    if (!state->as_lines) {
        bs_put(out, text.bytes, text.size);
    } else if (text.size) {
        bl_put_json_string(out, text);
    } else {
        bs_put_words(out, "null");
    }
}

static void end_record(speller *state) {
    for (int i = 0; !state->as_lines && i < state->field; i++) {
        end_text(&state->out[i]);
    }
    bs_put(&state->out[0].heap, "}\n", state->as_lines ? 2 : 0);
    state->field = 0;
}

static void begin_columns(speller *state) {
    for (int i = 0; i < EVENT_FIELDS; i++) {
        end_text(&state->out[i]); /* the first offset */
    }
}

static void take_change(void *context, bl_decoder *Py_UNUSED(decoder), const bl_change *change) {
    static const char operations[][7] = {"insert", "update", "delete"};
    speller *state = context;
    if (state->item != change->item) {
        stamp_item(state, change->item);
    }
    put_text_field(state, "time", text_in(&state->stamp[TIME]));
    put_text_field(state, "position", text_in(&state->stamp[POSITION]));
    put_text_field(state, "gtid", text_in(&state->stamp[GTID]));
    put_text_field(
        state, "op",
        (bs_text){(const uint8_t *)operations[change->operation], sizeof operations[0] - 1});
    put_text_field(state, "table", utf8_of(shape_object(change->shape)->name));
    for (int i = OLD; i <= NEW; i++) {
        const bl_cell *cells = i == OLD ? change->old : change->new;
        bs_buffer *out = begin_field(state, i == OLD ? "old" : "new");
        if (cells || state->as_lines) {
            put_image(state, out, change, cells);
        }
    }
    end_record(state);
}

static void spell_changes(void *context) {
    speller *state = context;
    begin_columns(state);
    bl_read_more(state->reader, &(bl_sink){take_change, state}, state->bytes);
}

static void take_row(void *context, bl_decoder *Py_UNUSED(decoder), const bl_change *change) {
    speller *state = context;
    bs_buffer *out = &state->data;
    if (out->size) {
        bs_put_words(out, ", [");
    } else {
        bs_put_words(out, "{\"table\": ");
        bl_put_json_string(out, utf8_of(shape_object(change->shape)->name));
        bs_put_words(out, ", \"rows\": [[");
    }
    put_image(state, out, change, change->old);
    bs_put_words(out, ", ");
    put_image(state, out, change, change->new);
    bs_put_char(out, ']');
}

static void put_gtid_data(bs_buffer *out, const bl_event *event) {
    bl_gtid gtid = {0};
    bl_read_gtid(event, &gtid);
    bs_put_words(out, "{\"gtid\": ");
    if (gtid.source_size) {
        bs_put_json_string(out, gtid.source, gtid.source_size);
        out->size--; /* the number goes before the quote */
        bs_put_unsigned(out, gtid.number, 1);
    }
    bs_put_words(out, gtid.source_size ? "\", \"commit_time\": " : "null, \"commit_time\": ");
    if (gtid.commit_time) {
        bl_moment time =
            bl_moment_of(gtid.commit_time < LATEST_TIME ? gtid.commit_time : LATEST_TIME);
        bs_put_char(out, '"');
        put_moment(out, &time, BL_TIMESTAMP);
    }
    bs_put_words(out, gtid.commit_time ? "\"}" : "null}");
}

/* Python gets the type, the epoch, and the body or else a query's three texts. */
static void ask_for_data(speller *state, bl_event *event) {
    bl_reader *reader = state->reader;
    bl_cursor *cursor = &reader->decoder.cursor;
    bs_buffer *copy = &state->data;
    bl_take(&event->body, event->type == BL_TABLE_MAP ? cursor->table_id_bytes + 2 : 0);
    bl_query query = {.text = event->type == BL_PAYLOAD ? (bs_text){0} : bl_text_of(event->body)};
    if (bl_is_query(event->type)) {
        query = bl_read_query(cursor, event);
    }
    const bs_text parts[] = {query.status, query.database, query.text};
    bs_extend(copy, 0);
    for (int i = 0; i < 3; i++) {
        bs_put(copy, parts[i].bytes, parts[i].size);
    }
    const char *bytes = (const char *)copy->bytes;
    PyObject *text = PyObject_CallFunction(
        state->spell_data[copy->size > SHORT_EVENT_BYTES], "iLy#y#y#", event->type,
        (long long)reader->items[reader->item].epoch, bytes, (Py_ssize_t)parts[0].size,
        bytes + parts[0].size, (Py_ssize_t)parts[1].size, bytes + parts[0].size + parts[1].size,
        (Py_ssize_t)parts[2].size);
    copy->size = 0;
    put_spelled(state, copy, text);
}

static void complete_data(speller *state, bl_event *event) {
    bs_buffer *out = &state->data;
    if (bl_is_rows(event->type)) {
        bs_put_words(out, out->size ? "]}" : "{\"table\": null, \"rows\": []}");
    } else if (bl_is_gtid(event->type)) {
        put_gtid_data(out, event);
    } else if (event->type == BL_XID) {
        bs_put_words(out, "{\"xid\": ");
        bs_put_unsigned(out, bl_little(bl_take(&event->body, 8)), 1);
        bs_put_char(out, '}');
    } else {
        ask_for_data(state, event);
    }
}

/* `files` has pairs of a name and of where that file's events begin, as in LogFile.place. */
static void put_event(speller *state, const bl_event *event) {
    PyObject *name = NULL;
    int64_t shift = 0;
    for (Py_ssize_t i = 0; i + 1 < PyTuple_GET_SIZE(state->files); i += 2) {
        int64_t start = PyLong_AsLongLong(PyTuple_GET_ITEM(state->files, i + 1));
        if (start <= event->position) {
            name = PyTuple_GET_ITEM(state->files, i);
            shift = start - BL_FIRST_EVENT;
        }
    }
    bl_moment time = bl_moment_of(event->time * SECOND);
    state->stamp[TIME].size = 0;
    put_moment(&state->stamp[TIME], &time, BL_TIMESTAMP);
    put_text_field(state, "type", utf8_of(PyTuple_GetItem(state->types, event->type)));
    put_text_field(state, "file", utf8_of(name));
    bs_put_signed(begin_field(state, "position"), event->position - shift);
    bs_put_signed(begin_field(state, "end_position"), event->stop - shift);
    put_text_field(state, "time", text_in(&state->stamp[TIME]));
    bs_put_signed(begin_field(state, "server_id"), event->server);
    bs_put_signed(begin_field(state, "flags"), event->flags);
    bs_put(begin_field(state, "data"), state->data.bytes, state->data.size);
    end_record(state);
}

static void spell_events(void *context) {
    speller *state = context;
    bl_event event;
    begin_columns(state);
    while (state->bytes > 0 && bl_read_event(state->reader, &(bl_sink){take_row, state}, &event)) {
        state->bytes -= BL_HEADER_BYTES + bl_left(&event.body);
        if (event.position >= state->first) {
            complete_data(state, &event);
            put_event(state, &event);
        }
        state->data.size = 0;
    }
}

/* Gives the offsets and the heap of each field, or one pair whose heap is JSON Lines. */
static PyObject *spell(ReaderObject *self, speller *state, void (*work)(void *), int fields) {
    int count = state->as_lines ? 1 : fields;
    PyObject *result = reader_run(self, work, state, false) ? PyList_New(count) : NULL;
    for (int i = 0; result && i < count; i++) {
        PyObject *arrays = Py_BuildValue("NN", array_of_buffer(&state->out[i].ends),
                                         array_of_buffer(&state->out[i].heap));
        if (!arrays || PyList_SetItem(result, i, arrays) < 0) {
            Py_CLEAR(result);
        }
    }
    for (int i = 0; i < EVENT_FIELDS; i++) {
        bs_buffer_clear(&state->out[i].ends);
        bs_buffer_clear(&state->out[i].heap);
    }
    for (int i = 0; i < OPERATION; i++) {
        bs_buffer_clear(&state->stamp[i]);
    }
    bs_buffer_clear(&state->data);
    Py_XDECREF(state->spelled);
    return result;
}

/* changes_as_text(bytes, spell_edits, file names, sources, as_lines) */
PyObject *reader_changes_as_text(ReaderObject *self, PyObject *args) {
    speller state = {.reader = &self->reader};
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "LOO!y#p", &state.bytes, &state.spell_edits, &PyTuple_Type,
                          &state.files, &state.sources, &size, &state.as_lines)) {
        return NULL;
    }
    return spell(self, &state, spell_changes, CHANGE_FIELDS);
}

/* events_as_text(bytes, spell_edits, files, names of types, first position, as_lines,
 * spell_data for short events, and for long ones) */
PyObject *reader_events_as_text(ReaderObject *self, PyObject *args) {
    speller state = {.reader = &self->reader};
    if (!PyArg_ParseTuple(args, "LOO!O!LpOO", &state.bytes, &state.spell_edits, &PyTuple_Type,
                          &state.files, &PyTuple_Type, &state.types, &state.first, &state.as_lines,
                          &state.spell_data[0], &state.spell_data[1])) {
        return NULL;
    }
    return spell(self, &state, spell_events, EVENT_FIELDS);
}
