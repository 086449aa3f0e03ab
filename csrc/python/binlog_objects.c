/* A sink that makes Python objects of changes, and single events with their parts.
 *
 * This runs guarded with the GIL held. Python is only ever given copies, so no fault can leave
 * through its frames, and whatever is half made hangs from the maker. */
#include "python/binlog.h"

#include <datetime.h>

#include "binlog/columns.h"

typedef struct {
    bl_reader *reader;
    long long bytes;
    /* From Python: Change, Position, Decimal, the maker of edits, the ops, file names, sources. */
    PyObject *change_type, *position_type, *decimal_type, *make_edits, *operations, *files;
    const uint8_t *sources;
    PyObject *changes;
    const bl_item *item;
    PyObject *stamp[3]; /* the item's time, GTID and position */
    bs_buffer copy;
    PyObject *event;
} maker;

static PyObject *need(PyObject *object) {
    if (!object) {
        bs_abort(BS_INTERRUPTED);
    }
    return object;
}

static const char *copied(maker *state, bs_text text) {
    state->copy.size = 0;
    bs_put(&state->copy, text.bytes, text.size);
    return text.size ? (const char *)state->copy.bytes : "";
}

static PyObject *new_text(maker *state, bs_text text) {
    return PyUnicode_DecodeUTF8(copied(state, text), (Py_ssize_t)text.size, NULL);
}

static PyObject *call_with_text(PyObject *function, PyObject *text) {
    PyObject *result = text ? PyObject_CallOneArg(function, text) : NULL;
    Py_XDECREF(text);
    return result;
}

static PyObject *new_datetime(const bl_moment *at, PyObject *zone) {
    return PyDateTimeAPI->DateTime_FromDateAndTime(at->year, at->month, at->day, at->hour,
                                                   at->minute, at->second, at->microsecond, zone,
                                                   PyDateTimeAPI->DateTimeType);
}

static PyObject *new_value(maker *state, bl_decoder *decoder, const bl_column *column,
                           const bl_cell *cell, const bl_value *value) {
    bs_buffer *scratch = &decoder->scratch;
    switch (value->kind) {
    case BL_SIGNED:
        return PyLong_FromLongLong(value->number);
    case BL_UNSIGNED:
        return PyLong_FromUnsignedLongLong((uint64_t)value->number);
    case BL_REAL:
        return PyFloat_FromDouble(value->real);
    case BL_DECIMAL:
        scratch->size = 0;
        bl_put_decimal(scratch, bl_span_of(decoder, cell->stored), column->precision,
                       column->scale);
        return call_with_text(state->decimal_type,
                              new_text(state, (bs_text){scratch->bytes, scratch->size}));
    case BL_TEXT:
    case BL_ODD_DATE:
        return new_text(state, value->text);
    case BL_EDITS:
        return call_with_text(state->make_edits, new_text(state, value->text));
    case BL_BYTES:
        return PyBytes_FromStringAndSize(copied(state, value->text), (Py_ssize_t)value->text.size);
    case BL_DATE:
        return PyDate_FromDate(value->moment.year, value->moment.month, value->moment.day);
    case BL_DATETIME:
        return new_datetime(&value->moment, Py_None);
    case BL_TIMESTAMP:
        return new_datetime(&value->moment, PyDateTime_TimeZone_UTC);
    case BL_DURATION:
        return PyDelta_FromDSU(0, (int)(value->number / 1000000), (int)(value->number % 1000000));
    default:
        return Py_NewRef(Py_None);
    }
}

static void fill_image(maker *state, bl_decoder *decoder, const bl_change *change,
                       const bl_cell *cells, PyObject *image) {
    PyObject *names = shape_object(change->shape)->names;
    for (Py_ssize_t i = 0; i < change->shape->count; i++) {
        const bl_column *column = &change->shape->columns[i];
        bl_value value;
        bl_decode(decoder, column, &cells[i], change->old ? &change->old[i] : NULL, &value);
        if (value.kind != BL_ABSENT) {
            decoder->doubted = column;
            PyObject *object = need(new_value(state, decoder, column, &cells[i], &value));
            int outcome = PyDict_SetItem(image, PyTuple_GET_ITEM(names, i), object);
            Py_DECREF(object);
            need(outcome < 0 ? NULL : image);
        }
    }
    decoder->doubted = NULL;
}

static PyObject *new_tuple(PyObject *type, Py_ssize_t size) {
    return need(((PyTypeObject *)type)->tp_alloc((PyTypeObject *)type, size));
}

static void stamp_item(maker *state, const bl_item *item) {
    bl_moment time = bl_moment_of(item->transaction.time);
    bs_buffer *gtid = &state->copy;
    gtid->size = 0;
    bl_put_gtid(gtid, state->sources, &item->transaction);
    Py_XSETREF(state->stamp[0], need(new_datetime(&time, PyDateTime_TimeZone_UTC)));
    Py_XSETREF(state->stamp[1],
               need(gtid->size ? PyUnicode_FromStringAndSize((const char *)gtid->bytes,
                                                             (Py_ssize_t)gtid->size)
                               : Py_NewRef(Py_None)));
    Py_XSETREF(state->stamp[2], new_tuple(state->position_type, 2));
    PyTuple_SET_ITEM(state->stamp[2], 0, Py_NewRef(PyTuple_GET_ITEM(state->files, item->file)));
    PyTuple_SET_ITEM(state->stamp[2], 1, need(PyLong_FromLongLong(item->position)));
    state->item = item;
}

static void take_change(void *context, bl_decoder *decoder, const bl_change *change) {
    maker *state = context;
    if (state->item != change->item) {
        stamp_item(state, change->item);
    }
    PyObject *made = new_tuple(state->change_type, 7);
    int outcome = PyList_Append(state->changes, made);
    Py_DECREF(made);
    need(outcome < 0 ? NULL : made);
    PyTuple_SET_ITEM(made, 0, Py_NewRef(PyTuple_GET_ITEM(state->operations, change->operation)));
    PyTuple_SET_ITEM(made, 1, Py_NewRef(shape_object(change->shape)->name));
    for (int i = 0; i < 3; i++) {
        PyTuple_SET_ITEM(made, 4 + i, Py_NewRef(state->stamp[i]));
    }
    for (int i = 0; i < 2; i++) {
        const bl_cell *cells = i ? change->new : change->old;
        PyTuple_SET_ITEM(made, 2 + i, need(cells ? PyDict_New() : Py_NewRef(Py_None)));
        if (cells) {
            fill_image(state, decoder, change, cells, PyTuple_GET_ITEM(made, 2 + i));
        }
    }
}

static void make_changes(void *context) {
    maker *state = context;
    bl_read_more(state->reader, &(bl_sink){take_change, state}, state->bytes);
}

static void append_bytes(maker *state, bs_text text) {
    PyObject *bytes = need(PyBytes_FromStringAndSize(copied(state, text), (Py_ssize_t)text.size));
    int outcome = PyList_Append(state->changes, bytes);
    Py_DECREF(bytes);
    need(outcome < 0 ? NULL : state->changes);
}

static void make_event(void *context) {
    maker *state = context;
    bl_cursor *cursor = &state->reader->decoder.cursor;
    bl_event event;
    if (!bl_read_event(state->reader, &(bl_sink){take_change, state}, &event)) {
        state->event = Py_NewRef(Py_None);
        return;
    }
    bl_gtid gtid = {0};
    if (bl_is_query(event.type)) {
        bl_query query = bl_read_query(cursor, &event);
        append_bytes(state, query.status);
        append_bytes(state, query.database);
        append_bytes(state, query.text);
    } else if (bl_is_gtid(event.type)) {
        bl_read_gtid(&event, &gtid);
        append_bytes(state, (bs_text){gtid.source, gtid.source_size});
    }
    bool is_bulky = bl_is_rows(event.type) || event.type == BL_PAYLOAD;
    bl_take(&event.body, event.type == BL_TABLE_MAP ? cursor->table_id_bytes + 2 : 0);
    bs_text body = is_bulky ? (bs_text){0} : bl_text_of(event.body);
    state->event = need(Py_BuildValue(
        "LLIiIiy#OKL", (long long)event.position, (long long)event.stop, event.time, event.type,
        event.server, event.flags, copied(state, body), (Py_ssize_t)body.size, state->changes,
        (unsigned long long)gtid.number, (long long)gtid.commit_time));
}

bool prepare_binlog_objects(void) { return (PyDateTime_IMPORT) != NULL; }

static PyObject *make(ReaderObject *self, PyObject *args, void (*work)(void *)) {
    maker state = {.reader = &self->reader};
    Py_ssize_t size;
    bool fine =
        PyArg_ParseTuple(args, "(OOOOO!O!y#)|L", &state.change_type, &state.position_type,
                         &state.decimal_type, &state.make_edits, &PyTuple_Type, &state.operations,
                         &PyTuple_Type, &state.files, &state.sources, &size, &state.bytes) &&
        (state.changes = PyList_New(0)) && reader_run(self, work, &state, false);
    PyObject *result = fine ? Py_NewRef(state.event ? state.event : state.changes) : NULL;
    for (int i = 0; i < 3; i++) {
        Py_XDECREF(state.stamp[i]);
    }
    Py_XDECREF(state.changes);
    Py_XDECREF(state.event);
    bs_buffer_clear(&state.copy);
    return result;
}

/* changes(makers, bytes) -> a list of Change */
PyObject *reader_changes(ReaderObject *self, PyObject *args) {
    return make(self, args, make_changes);
}

/* event(makers) -> None at the end, or (position, stop, time, type, server, flags, body, parts,
 * GTID number, commit time). The parts are changes, a query's three texts, or a GTID's source. */
PyObject *reader_event(ReaderObject *self, PyObject *args) { return make(self, args, make_event); }
