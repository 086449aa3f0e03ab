/* What writing a file needs: sorting and merging rows, and reading networks from text. */
#include "python/core.h"

#include "formats/address.h"
#include "search/keys.h"
#include "search/merge.h"
#include "search/sort.h"

/* False with an exception set. */
static bool run_freely(core_state *state, void (*work)(void *), void *task, PyObject *column) {
    PyThreadState *saved = PyEval_SaveThread();
    bs_status status = bs_guarded(work, task);
    PyEval_RestoreThread(saved);
    if (status != BS_OK) {
        raise_status(state, status, ((ColumnObject *)column)->label);
    }
    return status == BS_OK;
}

static bool require(bool holds, const char *expected) {
    if (!holds) {
        PyErr_Format(PyExc_TypeError, "expected %s", expected);
    }
    return holds;
}

static bool read_key(core_state *state, PyObject *columns, const bs_column **parts,
                     bs_sort_key *key) {
    Py_ssize_t count = PyTuple_GET_SIZE(columns);
    bool fits = count >= 1 && count <= BS_MAX_PARTS;
    for (Py_ssize_t i = 0; fits && i < count; i++) {
        PyObject *column = PyTuple_GET_ITEM(columns, i);
        fits = Py_IS_TYPE(column, state->column_type) &&
               (parts[i] = &((ColumnObject *)column)->column)->rows == parts[0]->rows;
    }
    *key = (bs_sort_key){parts, (int)count};
    return require(fits, "a key's columns, of one length");
}

/* sort_order(columns, threads) -> the rows in ascending order of that key */
static PyObject *sort_order(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    PyObject *columns;
    int threads;
    const bs_column *parts[BS_MAX_PARTS];
    bs_sort_key key;
    if (!PyArg_ParseTuple(args, "O!i", &PyTuple_Type, &columns, &threads) ||
        !read_key(state, columns, parts, &key)) {
        return NULL;
    }
    PyArrayObject *order = new_vector(parts[0]->rows, NPY_INT64);
    long_work work;
    if (!order || !work_begin(state, &work, threads, NULL, parts[0]->rows)) {
        Py_XDECREF(order);
        return NULL;
    }
    bs_status status =
        bs_sort(parts, (int)PyTuple_GET_SIZE(columns), &work.runner, PyArray_DATA(order));
    work_end(&work);
    if (status != BS_OK) {
        Py_DECREF(order);
        return raise_status(state, status, ((ColumnObject *)PyTuple_GET_ITEM(columns, 0))->label);
    }
    return (PyObject *)order;
}

/* Also gives how many rows they hold. */
static bool read_runs(PyArrayObject *array, const bs_column *column, bs_row_runs *runs,
                      int64_t *rows) {
    *runs = (bs_row_runs){PyArray_DATA(array), PyArray_SIZE(array) / 2};
    *rows = 0;
    bool fits = true;
    for (int64_t i = 0; fits && i < runs->count; i++) {
        bs_row_run run = runs->items[i];
        fits = 0 <= run.start && run.start < run.stop && run.stop <= column->rows &&
               !__builtin_add_overflow(*rows, run.stop - run.start, rows);
    }
    return require(fits, "runs of the column's rows, none of them empty");
}

typedef struct {
    bs_sort_key key;
    bs_row_run sorted;
    PyArrayObject *rows, *places;
    int64_t count;
} placing;

static void run_placing(void *context) {
    placing *task = context;
    bs_place_rows(task->key, task->sorted, PyArray_DATA(task->rows), task->count,
                  PyArray_DATA(task->places));
}

/* place_rows(key, start, stop, rows) -> where each belongs among the rows from start to stop */
static PyObject *place_rows(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    const bs_column *parts[BS_MAX_PARTS];
    PyObject *columns;
    long long start;
    long long stop;
    placing task;
    if (!PyArg_ParseTuple(args, "O!LLO&", &PyTuple_Type, &columns, &start, &stop, as_rows,
                          &task.rows) ||
        !read_key(state, columns, parts, &task.key)) {
        return NULL;
    }
    task.sorted = (bs_row_run){start, stop};
    task.count = PyArray_SIZE(task.rows);
    if (!require(0 <= start && start <= stop && stop <= parts[0]->rows &&
                     bs_are_rows(PyArray_DATA(task.rows), task.count, parts[0]->rows),
                 "rows of the key") ||
        !(task.places = new_vector(task.count, NPY_INT64))) {
        return NULL;
    }
    if (!run_freely(state, run_placing, &task, PyTuple_GET_ITEM(columns, 0))) {
        Py_CLEAR(task.places);
    }
    return (PyObject *)task.places;
}

typedef struct {
    bs_sort_key key;
    bs_row_runs runs;
    int keeps_last;
    bs_list kept;
} thinning;

static void run_thinning(void *context) {
    thinning *task = context;
    bs_distinct_runs(task->key, task->runs, task->keeps_last, &task->kept);
}

/* distinct_runs(key, runs, keeps_last) -> starts and stops in turn, with one row for each key */
static PyObject *distinct_runs(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    const bs_column *parts[BS_MAX_PARTS];
    PyObject *columns;
    PyArrayObject *runs;
    int64_t rows;
    thinning task = {0};
    if (!PyArg_ParseTuple(args, "O!O&p", &PyTuple_Type, &columns, as_rows, &runs,
                          &task.keeps_last) ||
        !read_key(state, columns, parts, &task.key) ||
        !read_runs(runs, parts[0], &task.runs, &rows)) {
        return NULL;
    }
    bool is_done = run_freely(state, run_thinning, &task, PyTuple_GET_ITEM(columns, 0));
    PyObject *kept = is_done ? array_of_list(&task.kept) : NULL;
    bs_list_clear(&task.kept);
    return kept;
}

/* None where it is not needed. */
static PyObject *vector_if(bool is_needed, int64_t count, int type) {
    return is_needed ? (PyObject *)new_vector(count, type) : Py_NewRef(Py_None);
}

static void *data_of(PyObject *vector) {
    return vector == Py_None ? NULL : PyArray_DATA((PyArrayObject *)vector);
}

/* copy_runs(column, runs) -> (bytes, None, valid) or (offsets, heap, valid). valid may be None. */
static PyObject *copy_runs(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    PyObject *source;
    PyArrayObject *runs;
    if (!PyArg_ParseTuple(args, "O!O&", state->column_type, &source, as_rows, &runs)) {
        return NULL;
    }
    const bs_column *column = &((ColumnObject *)source)->column;
    bool is_text = column->layout == BS_OFFSETS;
    bs_run_copy task = {.column = column};
    int64_t rows;
    int64_t bytes;
    if (!require(!column->dictionary && column->layout != BS_BIT && column->layout != BS_VIEWS &&
                     column->width,
                 "values of fixed width, or offsets") ||
        !read_runs(runs, column, &task.runs, &rows) ||
        (is_text && !run_freely(state, bs_measure_runs, &task, source))) {
        return NULL;
    }
    if (__builtin_mul_overflow(rows, column->width, &bytes)) {
        return PyErr_NoMemory();
    }
    PyObject *values = vector_if(true, is_text ? rows + 1 : bytes, is_text ? NPY_INT64 : NPY_UINT8);
    PyObject *heap = values ? vector_if(is_text, task.heap_size, NPY_UINT8) : NULL;
    PyObject *valid = heap ? vector_if(column->nullable, rows, NPY_BOOL) : NULL;
    PyObject *copy = NULL;
    if (valid) {
        task.values = data_of(values);
        task.heap = data_of(heap);
        task.valid = data_of(valid);
        if (run_freely(state, bs_copy_runs, &task, source)) {
            copy = PyTuple_Pack(3, values, heap, valid);
        }
    }
    Py_XDECREF(values);
    Py_XDECREF(heap);
    Py_XDECREF(valid);
    return copy;
}

typedef struct {
    const bs_column *texts;
    uint8_t *firsts;
    int64_t bad_row;
} parsing;

static void run_parsing(void *context) {
    parsing *task = context;
    uint8_t *lasts = task->firsts + task->texts->rows * BS_ADDRESS_BYTES;
    task->bad_row = bs_parse_networks(task->texts, task->firsts, lasts);
}

/* parse_networks(texts) -> (every first address and then every last, the first bad row or -1) */
static PyObject *parse_networks(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    PyObject *texts;
    if (!PyArg_ParseTuple(args, "O!", state->column_type, &texts)) {
        return NULL;
    }
    parsing task = {.texts = &((ColumnObject *)texts)->column};
    PyObject *bytes = vector_if(true, 2 * task.texts->rows * BS_ADDRESS_BYTES, NPY_UINT8);
    if (!bytes) {
        return NULL;
    }
    task.firsts = data_of(bytes);
    if (!run_freely(state, run_parsing, &task, texts)) {
        Py_DECREF(bytes);
        return NULL;
    }
    return Py_BuildValue("NL", bytes, (long long)task.bad_row);
}

PyMethodDef building_functions[] = {
    {"copy_runs", copy_runs, METH_VARARGS, NULL},
    {"distinct_runs", distinct_runs, METH_VARARGS, NULL},
    {"parse_networks", parse_networks, METH_VARARGS, NULL},
    {"place_rows", place_rows, METH_VARARGS, NULL},
    {"sort_order", sort_order, METH_VARARGS, NULL},
    {0},
};
