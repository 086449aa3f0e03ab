/* Sinks that spell changes for the commands, as plain_values.py and json.dumps would.
 *
 * They run guarded with the GIL held, and give Python only copies. */
#include "python/binlog.h"

#include "binlog/columns.h"
#include "binlog/json.h"
#include "binlog/quoting.h"

#define SECOND INT64_C(1000000)
#define DAY (86400 * SECOND)

enum { TIME, POSITION, GTID, OPERATION, TABLE, OLD, NEW, FIELDS };

typedef struct {
    bs_buffer ends, heap; /* an Arrow column of text */
} texts;

typedef struct {
    bl_reader *reader;
    long long bytes;
    PyObject *files, *spell_edits;
    const uint8_t *sources;
    int as_lines;
    texts out[FIELDS];
    int64_t rows; /* of the event in hand */
    const bl_item *item;
    bs_buffer stamp[OPERATION]; /* the item's time, position and GTID */
    PyObject *edits;            /* kept here, since a put may leave at any time */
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

static void put_edits(speller *state, bs_buffer *out, bs_text edits) {
    Py_XSETREF(state->edits,
               PyObject_CallFunction(state->spell_edits, "s#", (const char *)edits.bytes,
                                     (Py_ssize_t)edits.size));
    bs_text spelled = utf8_of(state->edits);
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
        put_edits(state, out, value->text);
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

static void put_line(speller *state, const bl_change *change, const bs_text fields[OLD]) {
    static const char *const names[] = {
        "{\"time\": ",   ", \"position\": ", ", \"gtid\": ", ", \"op\": ",
        ", \"table\": ", ", \"old\": ",      ", \"new\": ",
    };
    bs_buffer *out = &state->out[0].heap;
    for (int i = 0; i < FIELDS; i++) {
        bs_put_words(out, names[i]);
        if (i >= OLD) {
            put_image(state, out, change, i == OLD ? change->old : change->new);
        } else if (fields[i].size) {
            bl_put_json_string(out, fields[i]);
        } else {
            bs_put_words(out, "null");
        }
    }
    bs_put_words(out, "}\n");
}

static void put_fields(speller *state, const bl_change *change, const bs_text fields[OLD]) {
    for (int i = 0; i < FIELDS; i++) {
        const bl_cell *cells = i == OLD ? change->old : change->new;
        if (i < OLD) {
            bs_put(&state->out[i].heap, fields[i].bytes, fields[i].size);
        } else if (cells) {
            put_image(state, &state->out[i].heap, change, cells);
        }
        end_text(&state->out[i]);
    }
}

static void take_change(void *context, bl_decoder *Py_UNUSED(decoder), const bl_change *change) {
    static const char operations[][7] = {"insert", "update", "delete"};
    speller *state = context;
    if (state->item != change->item) {
        stamp_item(state, change->item);
    }
    const bs_text fields[] = {
        text_in(&state->stamp[TIME]),
        text_in(&state->stamp[POSITION]),
        text_in(&state->stamp[GTID]),
        {(const uint8_t *)operations[change->operation], sizeof operations[0] - 1},
        utf8_of(shape_object(change->shape)->name),
    };
    (state->as_lines ? put_line : put_fields)(state, change, fields);
}

static void spell_changes(void *context) {
    speller *state = context;
    for (int i = 0; i < FIELDS; i++) {
        end_text(&state->out[i]); /* the first offset */
    }
    bl_read_more(state->reader, &(bl_sink){take_change, state}, state->bytes);
}

static void take_row(void *context, bl_decoder *Py_UNUSED(decoder), const bl_change *change) {
    speller *state = context;
    bs_buffer *out = &state->out[0].heap;
    if (state->rows++) {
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

static void spell_events(void *context) {
    speller *state = context;
    texts *out = &state->out[0];
    bl_event event;
    end_text(out); /* the first offset */
    while (out->heap.size < state->bytes &&
           bl_read_event(state->reader, &(bl_sink){take_row, state}, &event)) {
        if (bl_is_rows(event.type)) {
            bs_put_words(&out->heap, state->rows ? "]}" : "{\"table\": null, \"rows\": []}");
            end_text(out);
            state->rows = 0;
        }
    }
}

/* Gives the offsets and the heap of the first `count` columns. */
static PyObject *spell(ReaderObject *self, speller *state, void (*work)(void *), int count) {
    PyObject *result = reader_run(self, work, state, false) ? PyList_New(count) : NULL;
    for (int i = 0; result && i < count; i++) {
        PyObject *arrays = Py_BuildValue("NN", array_of_buffer(&state->out[i].ends),
                                         array_of_buffer(&state->out[i].heap));
        if (!arrays || PyList_SetItem(result, i, arrays) < 0) {
            Py_CLEAR(result);
        }
    }
    for (int i = 0; i < FIELDS; i++) {
        bs_buffer_clear(&state->out[i].ends);
        bs_buffer_clear(&state->out[i].heap);
    }
    for (int i = 0; i < OPERATION; i++) {
        bs_buffer_clear(&state->stamp[i]);
    }
    Py_XDECREF(state->edits);
    return result;
}

/* changes_as_text(bytes, spell_edits, file names, sources, as_lines) -> a column of text for each
 * field of a change, or else one whose heap is JSON Lines */
PyObject *reader_changes_as_text(ReaderObject *self, PyObject *args) {
    speller state = {.reader = &self->reader};
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "LOO!y#p", &state.bytes, &state.spell_edits, &PyTuple_Type,
                          &state.files, &state.sources, &size, &state.as_lines)) {
        return NULL;
    }
    return spell(self, &state, spell_changes, state.as_lines ? 1 : FIELDS);
}

/* rows_as_text(bytes, spell_edits) -> one column, with the data of each event of rows as JSON */
PyObject *reader_rows_as_text(ReaderObject *self, PyObject *args) {
    speller state = {.reader = &self->reader};
    if (!PyArg_ParseTuple(args, "LO", &state.bytes, &state.spell_edits)) {
        return NULL;
    }
    return spell(self, &state, spell_events, 1);
}
