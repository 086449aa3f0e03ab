/* Reader: a walk over one binlog file. Each belongs to one thread at a time. */
#include "python/binlog.h"

#include "binlog/sql.h"

#define SCAN_BYTES (INT64_C(256) << 20) /* between two looks at Ctrl-C */

enum { LABEL, CONVERT, RESOLVE }; /* the items of the host */

static void convert(void *context, int task, int64_t size, bs_buffer *buffer) {
    ReaderObject *self = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(
        PyTuple_GET_ITEM(self->host, CONVERT), "iLy#", task, (long long)size,
        buffer->size ? (const char *)buffer->bytes : "", (Py_ssize_t)buffer->size);
    int64_t length = result ? PyBytes_Size(result) : -1;
    uint8_t *bytes = length < 0 ? NULL : malloc((size_t)length + 1);
    if (bytes) {
        bs_buffer_clear(buffer);
        *buffer = (bs_buffer){memcpy(bytes, PyBytes_AS_STRING(result), (size_t)length), length,
                              length + 1};
    }
    Py_XDECREF(result);
    PyGILState_Release(gil);
    if (!bytes) {
        bs_abort(length < 0 ? BS_INTERRUPTED : BS_NO_MEMORY);
    }
}

static const bl_shape *resolve(void *context, bs_text map, int64_t epoch) {
    ReaderObject *self = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *shape = PyObject_CallFunction(PyTuple_GET_ITEM(self->host, RESOLVE), "y#L",
                                            map.size ? (const char *)map.bytes : "",
                                            (Py_ssize_t)map.size, (long long)epoch);
    bool is_wanted = shape && Py_IS_TYPE(shape, self->state->shape_type);
    bool fine = shape && PySet_Add(self->shapes, shape) == 0;
    Py_XDECREF(shape);
    PyGILState_Release(gil);
    if (!fine) {
        bs_abort(BS_INTERRUPTED);
    }
    return is_wanted ? &((ShapeObject *)shape)->shape : NULL;
}

bool reader_run(ReaderObject *self, void (*work)(void *), void *context, bool frees_gil) {
    PyThreadState *saved = frees_gil ? PyEval_SaveThread() : NULL;
    bs_status status = bs_guarded(work, context);
    if (saved) {
        PyEval_RestoreThread(saved);
    }
    if (status == BS_CORRUPT) {
        PyErr_SetString(self->state->FormatError, self->reader.decoder.cursor.problem.reason);
    } else if (status != BS_OK) {
        raise_status(self->state, status, PyTuple_GET_ITEM(self->host, LABEL));
    }
    return status == BS_OK && PyErr_CheckSignals() == 0;
}

static void free_capsule(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, NULL)); }

PyObject *array_of_buffer(bs_buffer *buffer) {
    npy_intp size = (npy_intp)buffer->size;
    PyObject *array = PyArray_SimpleNewFromData(1, &size, NPY_UINT8, buffer->bytes);
    if (!array || !buffer->bytes) {
        return array;
    }
    PyObject *owner = PyCapsule_New(buffer->bytes, NULL, free_capsule);
    if (owner) {
        *buffer = (bs_buffer){0};
    }
    if (!owner || PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0) {
        Py_CLEAR(array);
    }
    return array;
}

static void reader_dealloc(ReaderObject *self) {
    bl_reader_clear(&self->reader);
    PyBuffer_Release(&self->contents);
    PyBuffer_Release(&self->part);
    Py_XDECREF(self->host);
    Py_XDECREF(self->items);
    Py_XDECREF(self->skips);
    Py_XDECREF(self->shapes);
    free_object(self);
}

static void open_file(void *context) {
    ReaderObject *self = context;
    bl_cursor *cursor = &self->reader.decoder.cursor;
    self->was_in_use =
        bl_open(cursor, self->contents.buf, self->contents.len, (bl_host){convert, resolve, self});
    if (self->part.obj) {
        bl_move_to_part(cursor, self->part.buf, self->part.len, self->part_position);
    }
}

/* Reader(contents, (label, convert, resolve), items, skips, needs_full_images[, part, position]),
 * with arrays as bytes */
static PyObject *reader_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    ReaderObject *self = (ReaderObject *)type->tp_alloc(type, 0);
    PyObject *given[5];
    int needs_full_images;
    if (!self || !PyArg_ParseTuple(args, "y*(UOO)SSp|y*L", &self->contents, &given[0], &given[1],
                                   &given[2], &given[3], &given[4], &needs_full_images, &self->part,
                                   &self->part_position)) {
        Py_XDECREF(self);
        return NULL;
    }
    self->state = state_of_type(type);
    self->host = PyTuple_Pack(3, given[0], given[1], given[2]);
    self->items = Py_NewRef(given[3]);
    self->skips = Py_NewRef(given[4]);
    bl_reader *reader = &self->reader;
    reader->items = (const bl_item *)PyBytes_AS_STRING(self->items);
    reader->item_count = PyBytes_GET_SIZE(self->items) / (Py_ssize_t)sizeof(bl_item);
    reader->skips = (const bl_skip *)PyBytes_AS_STRING(self->skips);
    reader->skip_count = PyBytes_GET_SIZE(self->skips) / (Py_ssize_t)sizeof(bl_skip);
    reader->needs_full_images = needs_full_images;
    reader->ordinal = -1;
    if (!self->host || !(self->shapes = PySet_New(NULL)) ||
        !reader_run(self, open_file, self, false)) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

typedef struct {
    bl_cursor *cursor;
    bl_scan scan;
    bool more;
} scanning;

static void scan_more(void *context) {
    scanning *task = context;
    task->more = bl_scan_more(task->cursor, &task->scan, SCAN_BYTES);
}

/* scan(looks_inside) -> (transactions, sources, complete, last position, was in use,
 * where the last format description lies, where an unfinished transaction begins or 0) */
static PyObject *reader_scan(ReaderObject *self, PyObject *looks_inside) {
    bl_cursor *cursor = &self->reader.decoder.cursor;
    scanning task = {
        cursor, {.looks_inside = looks_inside == Py_True, .complete = cursor->file.start}, true};
    bool fine = true;
    while (fine && task.more) {
        fine = reader_run(self, scan_more, &task, true);
    }
    bl_scan *scan = &task.scan;
    PyObject *result =
        fine ? Py_BuildValue("NNLLiLL", array_of_buffer(&scan->transactions),
                             array_of_buffer(&scan->sources), (long long)scan->complete,
                             (long long)scan->last_position, self->was_in_use,
                             (long long)cursor->format_position, (long long)scan->open.start)
             : NULL;
    bs_buffer_clear(&scan->transactions);
    bs_buffer_clear(&scan->sources);
    return result;
}

typedef struct {
    bl_cursor *cursor;
    bs_buffer headers;
} listing;

static void list_headers(void *context) {
    listing *task = context;
    bl_list_headers(task->cursor, &task->headers);
}

static PyObject *reader_headers(ReaderObject *self, PyObject *Py_UNUSED(ignored)) {
    listing task = {&self->reader.decoder.cursor, {0}};
    PyObject *headers =
        reader_run(self, list_headers, &task, true) ? array_of_buffer(&task.headers) : NULL;
    bs_buffer_clear(&task.headers);
    return headers;
}

typedef struct {
    bl_reader *reader;
    bl_sink sink;
    long long bytes;
} reading;

static void read_more(void *context) {
    reading *task = context;
    bl_read_more(task->reader, &task->sink, task->bytes);
}

/* look(bytes) checks events and resolves their table maps, and reads no row
 * -> a list of (Shape, operation, what foreign keys did) */
static PyObject *reader_look(ReaderObject *self, PyObject *bytes) {
    reading task = {&self->reader, {0}, PyLong_AsLongLong(bytes)};
    bool fine = !PyErr_Occurred() && reader_run(self, read_more, &task, true);
    const bl_deed *deeds = (const bl_deed *)self->reader.deeds.bytes;
    Py_ssize_t count = (Py_ssize_t)self->reader.deeds.size / (Py_ssize_t)sizeof *deeds;
    PyObject *list = fine ? PyList_New(count) : NULL;
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *deed = Py_BuildValue("Oii", shape_object(deeds[i].shape), deeds[i].operation,
                                       (int)deeds[i].keys);
        if (!deed || PyList_SetItem(list, i, deed) < 0) {
            Py_CLEAR(list);
        }
    }
    self->reader.deeds.size = 0;
    return list;
}

/* sql(bytes, undo, on_conflict) -> (text, marks), as in sql.h */
static PyObject *reader_sql(ReaderObject *self, PyObject *args) {
    bl_script script = {0};
    reading task = {&self->reader, {bl_take_as_sql, &script}, 0};
    int undo;
    int on_conflict;
    if (!PyArg_ParseTuple(args, "Lpi", &task.bytes, &undo, &on_conflict)) {
        return NULL;
    }
    script.undo = undo;
    script.on_conflict = (bl_on_conflict)on_conflict;
    PyObject *result =
        reader_run(self, read_more, &task, true)
            ? Py_BuildValue("NN", array_of_buffer(&script.text), array_of_buffer(&script.marks))
            : NULL;
    bs_buffer_clear(&script.text);
    bs_buffer_clear(&script.marks);
    return result;
}

static PyObject *reader_is_done(ReaderObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(self->reader.item == self->reader.item_count);
}

static PyObject *reader_doubted(ReaderObject *self, void *Py_UNUSED(closure)) {
    const bl_column *column = self->reader.decoder.doubted;
    return column ? PyUnicode_FromStringAndSize((const char *)column->name.bytes,
                                                (Py_ssize_t)column->name.size)
                  : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"scan", AS_METHOD(reader_scan), METH_O, NULL},
    {"headers", AS_METHOD(reader_headers), METH_NOARGS, NULL},
    {"look", AS_METHOD(reader_look), METH_O, NULL},
    {"sql", AS_METHOD(reader_sql), METH_VARARGS, NULL},
    {"tally", AS_METHOD(reader_tally), METH_VARARGS, NULL},
    {"tables", AS_METHOD(reader_tables), METH_VARARGS, NULL},
    {"changes_as_text", AS_METHOD(reader_changes_as_text), METH_VARARGS, NULL},
    {"events_as_text", AS_METHOD(reader_events_as_text), METH_VARARGS, NULL},
    {"changes", AS_METHOD(reader_changes), METH_VARARGS, NULL},
    {"event", AS_METHOD(reader_event), METH_VARARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"position", Py_T_LONGLONG, offsetof(ReaderObject, reader.decoder.cursor.position), Py_READONLY,
     NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"is_done", (getter)reader_is_done, NULL, NULL, NULL},
    {"doubted", (getter)reader_doubted, NULL, NULL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, reader_new},  {Py_tp_dealloc, reader_dealloc}, {Py_tp_methods, methods},
    {Py_tp_members, members}, {Py_tp_getset, properties},      {0},
};

PyType_Spec reader_spec = {"binsearch._core.Reader", sizeof(ReaderObject), 0, SEALED, slots};

typedef struct {
    bs_text packets;
    bs_buffer events;
    bl_unframed done;
} unframing;

static void unframe_packets(void *context) {
    unframing *task = context;
    task->done = bl_unframe(task->packets, &task->events);
}

/* unframe(packets) -> (events, the bytes used, the last event's end, its type), as in events.h */
static PyObject *unframe(PyObject *Py_UNUSED(module), PyObject *packets) {
    Py_buffer view;
    if (PyObject_GetBuffer(packets, &view, PyBUF_SIMPLE) < 0) {
        return NULL;
    }
    unframing task = {.packets = {view.buf, view.len}};
    PyObject *result =
        bs_guarded(unframe_packets, &task) == BS_OK
            ? Py_BuildValue("y#LLi", task.events.size ? (const char *)task.events.bytes : "",
                            (Py_ssize_t)task.events.size, (long long)task.done.used,
                            (long long)task.done.last_end, task.done.last_type)
            : PyErr_NoMemory();
    bs_buffer_clear(&task.events);
    PyBuffer_Release(&view);
    return result;
}

PyMethodDef binlog_functions[] = {
    {"unframe", unframe, METH_O, NULL},
    {"spell_gtids", spell_gtids, METH_VARARGS, NULL},
    {0},
};
