/* Guarded reads of mapped bytes, and the metadata walks. */
#include "python/remote.h"

#include "formats/address.h"
#include "formats/formats.h"
#include "parquet/footer.h"

typedef struct {
    void *to;
    const void *from;
    size_t size;
} copying;

static void copy(void *context) {
    const copying *task = context;
    memcpy(task->to, task->from, task->size);
}

/* read(buffer, start, size, label) -> bytes, fewer where the buffer ends first */
static PyObject *read_bytes(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    Py_buffer source;
    long long start;
    long long size;
    PyObject *label;
    if (!PyArg_ParseTuple(args, "y*LLU", &source, &start, &size, &label)) {
        return NULL;
    }
    start = bs_min(bs_max(start, 0), source.len);
    size = bs_min(bs_max(size, 0), source.len - start);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    long_work work;
    if (bytes && work_begin(state, &work, 1, NULL, size / 128)) {
        copying task = {PyBytes_AS_STRING(bytes), (const char *)source.buf + start, (size_t)size};
        bs_status status = bs_guarded(copy, &task);
        work_end(&work);
        if (status != BS_OK) {
            Py_SETREF(bytes, raise_status(state, status, label));
        }
    }
    PyBuffer_Release(&source);
    return bytes;
}

typedef void walk_format(const bs_span *, bs_access *, bs_list *);

typedef struct {
    walk_format *walk;
    bs_span file;
    bs_access access;
    PyArrayObject *stops; /* where several files lie one after another */
    bs_list lists[BS_FORMAT_LISTS];
} walking;

static void run_walk(void *context) {
    walking *task = context;
    bs_span file = task->file;
    int64_t start = 0;
    for (npy_intp i = 0; i < (task->stops ? PyArray_SIZE(task->stops) : 1); i++) {
        if (task->stops) {
            int64_t stop = ((const int64_t *)PyArray_DATA(task->stops))[i];
            file = bs_subspan(&task->file, start, stop - start, "it lies outside the bytes");
            start = stop;
        }
        task->walk(&file, &task->access, task->lists);
    }
}

static PyObject *lists_as_arrays(const bs_list *lists) {
    PyObject *arrays = PyTuple_New(BS_FORMAT_LISTS);
    for (int i = 0; arrays && i < BS_FORMAT_LISTS; i++) {
        PyObject *array = array_of_list(&lists[i]);
        PyTuple_SET_ITEM(arrays, i, array);
        if (!array) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

/* Takes the buffer, or else the size and the reads of a RangedBlob. */
static bool reach(walking *task, PyObject *source, Py_buffer *view, remote_call *call) {
    if (PyObject_CheckBuffer(source)) {
        bool fine = PyObject_GetBuffer(source, view, PyBUF_SIMPLE) == 0;
        task->file.base = view->buf;
        task->file.stop = view->len;
        return fine;
    }
    PyObject *size = PyObject_GetAttrString(source, "size");
    task->file.stop = size ? PyLong_AsLongLong(size) : -1;
    Py_XDECREF(size);
    return !PyErr_Occurred() && (task->access.remote = remote_begin(call, source));
}

/* walk(source, label[, descriptor[, stops]]) -> the lists of formats.h, as int64 arrays */
static PyObject *walk(PyObject *module, PyObject *args, const char *format, walk_format *walker) {
    core_state *state = PyModule_GetState(module);
    PyObject *source;
    PyObject *label;
    Py_buffer view = {0};
    remote_call call = {0};
    bs_problem problem = {0};
    walking task = {walker, {.problem = &problem}, .access = {.descriptor = -1}};
    if (!PyArg_ParseTuple(args, "OU|iO&", &source, &label, &task.access.descriptor, as_rows,
                          &task.stops) ||
        !reach(&task, source, &view, &call)) {
        return NULL;
    }
    PyThreadState *saved = PyEval_SaveThread();
    bs_status status = bs_guarded(run_walk, &task);
    PyEval_RestoreThread(saved);
    PyBuffer_Release(&view);
    PyObject *result = NULL;
    if (status == BS_CORRUPT) {
        PyErr_Format(state->FormatError,
                     "%U cannot be read as %s: %s (at byte %lld); write or fetch it again", label,
                     format, problem.reason, (long long)problem.position);
    } else if (!remote_raises(&call)) {
        result = status == BS_OK ? lists_as_arrays(task.lists) : raise_status(state, status, label);
    }
    for (int i = 0; i < BS_FORMAT_LISTS; i++) {
        bs_list_clear(&task.lists[i]);
    }
    bs_list_clear(&task.access.expected);
    bs_buffer_clear(&task.access.footer);
    bs_buffer_clear(&task.access.message);
    remote_end(&call);
    return result;
}

static PyObject *walk_arrow_file(PyObject *module, PyObject *args) {
    return walk(module, args, "an Arrow file", bs_walk_arrow_file);
}

static PyObject *walk_arrow_stream(PyObject *module, PyObject *args) {
    return walk(module, args, "an Arrow stream", bs_walk_arrow_stream);
}

static PyObject *walk_feather(PyObject *module, PyObject *args) {
    return walk(module, args, "a Feather file", bs_walk_feather);
}

/* Of a remote file, Python passes a copy of the footer, which its columns go on using. */
static void walk_mapped_parquet(const bs_span *file, bs_access *access, bs_list *lists) {
    if (access->remote) {
        bs_abort(BS_UNSUPPORTED);
    }
    pq_walk_footer(file, lists);
}

static PyObject *walk_parquet(PyObject *module, PyObject *args) {
    return walk(module, args, "Parquet", walk_mapped_parquet);
}

typedef struct {
    const bs_column *texts;
    uint8_t *addresses;
    int64_t bad_row;
} parsing;

static void run_parse(void *context) {
    parsing *task = context;
    task->bad_row = bs_parse_addresses(task->texts, task->addresses);
}

/* parse_addresses(Column) -> (16 bytes a row, the first row that is no address or else -1) */
static PyObject *parse_addresses(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    ColumnObject *texts;
    if (!PyArg_ParseTuple(args, "O!", state->column_type, &texts)) {
        return NULL;
    }
    PyObject *bytes =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)texts->column.rows * BS_ADDRESS_BYTES);
    if (!bytes) {
        return NULL;
    }
    parsing task = {&texts->column, (uint8_t *)PyBytes_AS_STRING(bytes), -1};
    PyThreadState *saved = PyEval_SaveThread();
    bs_status status = bs_guarded(run_parse, &task);
    PyEval_RestoreThread(saved);
    if (status != BS_OK) {
        Py_DECREF(bytes);
        return raise_status(state, status, texts->label);
    }
    return Py_BuildValue("NL", bytes, (long long)task.bad_row);
}

PyMethodDef format_functions[] = {
    {"parse_addresses", parse_addresses, METH_VARARGS, NULL},
    {"read", read_bytes, METH_VARARGS, NULL},
    {"walk_arrow_file", walk_arrow_file, METH_VARARGS, NULL},
    {"walk_arrow_stream", walk_arrow_stream, METH_VARARGS, NULL},
    {"walk_feather", walk_feather, METH_VARARGS, NULL},
    {"walk_parquet", walk_parquet, METH_VARARGS, NULL},
    {0},
};
