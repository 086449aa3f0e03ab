/* Guarded reads of mapped bytes, and the metadata walks. */
#include "python/core.h"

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

typedef struct {
    void (*walk)(const bs_span *, int, bs_list *);
    bs_span file;
    int descriptor;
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
        task->walk(&file, task->descriptor, task->lists);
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

/* walk(buffer, label[, descriptor[, stops]]) -> the lists of formats.h, as int64 arrays */
static PyObject *walk(PyObject *module, PyObject *args, const char *format,
                      void (*walker)(const bs_span *, int, bs_list *)) {
    core_state *state = PyModule_GetState(module);
    Py_buffer source;
    PyObject *label;
    int descriptor = -1;
    PyArrayObject *stops = NULL;
    if (!PyArg_ParseTuple(args, "y*U|iO&", &source, &label, &descriptor, as_rows, &stops)) {
        return NULL;
    }
    bs_problem problem = {0};
    walking task = {.walk = walker,
                    .file = {source.buf, 0, source.len, &problem},
                    .descriptor = descriptor,
                    .stops = stops};
    PyThreadState *saved = PyEval_SaveThread();
    bs_status status = bs_guarded(run_walk, &task);
    PyEval_RestoreThread(saved);
    PyBuffer_Release(&source);
    PyObject *result = NULL;
    if (status == BS_CORRUPT) {
        PyErr_Format(state->FormatError,
                     "%U cannot be read as %s: %s (at byte %lld); write or fetch it again", label,
                     format, problem.reason, (long long)problem.position);
    } else {
        result = status == BS_OK ? lists_as_arrays(task.lists) : raise_status(state, status, label);
    }
    for (int i = 0; i < BS_FORMAT_LISTS; i++) {
        bs_list_clear(&task.lists[i]);
    }
    return result;
}

static PyObject *walk_arrow_file(PyObject *module, PyObject *args) {
    return walk(module, args, "an Arrow file", bs_walk_arrow_file);
}

static PyObject *walk_arrow_stream(PyObject *module, PyObject *args) {
    return walk(module, args, "an Arrow stream", bs_walk_arrow_stream);
}

static void walk_mapped_feather(const bs_span *file, int Py_UNUSED(descriptor), bs_list *lists) {
    bs_walk_feather(file, lists);
}

static PyObject *walk_feather(PyObject *module, PyObject *args) {
    return walk(module, args, "a Feather file", walk_mapped_feather);
}

static void walk_mapped_parquet(const bs_span *file, int Py_UNUSED(descriptor), bs_list *lists) {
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
