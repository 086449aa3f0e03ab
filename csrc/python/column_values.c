/* Copies values out of a Column, and strings to and from Python's objects. */
#include "python/core.h"

#include <math.h>

#include "search/index.h"
#include "search/sift.h"

#define MOST_CELL_BYTES 4096

PyArrayObject *new_vector(int64_t count, int type) {
    npy_intp size = (npy_intp)count;
    return (PyArrayObject *)PyArray_SimpleNew(1, &size, type);
}

PyObject *array_of_list(const bs_list *list) {
    PyArrayObject *array = new_vector(list->count, NPY_INT64);
    if (array && list->count) {
        memcpy(PyArray_DATA(array), list->items, (size_t)list->count * sizeof *list->items);
    }
    return (PyObject *)array;
}

/* Takes the reference to the array over. */
static PyObject *gather_into(core_state *state, ColumnObject *column, const bs_selection *selection,
                             int threads, PyArrayObject *values) {
    long_work work;
    if (!values || !work_begin(state, &work, threads, NULL, selection->count)) {
        Py_XDECREF(values);
        return NULL;
    }
    bs_status status = bs_gather_fixed(selection, &work.runner, PyArray_DATA(values));
    work_end(&work);
    if (status != BS_OK) {
        Py_DECREF(values);
        return raise_status(state, status, column->label);
    }
    return (PyObject *)values;
}

PyObject *gather_array(core_state *state, ColumnObject *column, bs_selection selection,
                       PyArray_Descr *dtype, int threads) {
    npy_intp size = (npy_intp)selection.count;
    selection.column = &column->column;
    Py_INCREF(dtype);
    PyObject *values = gather_into(state, column, &selection, threads,
                                   (PyArrayObject *)PyArray_SimpleNewFromDescr(1, &size, dtype));
    if (values) {
        PyArray_CLEARFLAGS((PyArrayObject *)values, NPY_ARRAY_WRITEABLE);
    }
    return values;
}

static PyObject *gather_fixed(ColumnObject *self, core_state *state, const bs_selection *selection,
                              int threads) {
    int64_t bytes;
    if (__builtin_mul_overflow(selection->count, bs_values_of(&self->column)->width, &bytes)) {
        return PyErr_NoMemory();
    }
    PyObject *values = gather_into(state, self, selection, threads, new_vector(bytes, NPY_UINT8));
    return Py_BuildValue("NO", values, Py_None);
}

static PyObject *gather_texts(ColumnObject *self, core_state *state, const bs_selection *selection,
                              int threads) {
    PyArrayObject *offsets = new_vector(selection->count + 1, NPY_INT64);
    PyArrayObject *texts =
        offsets ? new_vector(selection->count * (int64_t)sizeof(bs_text), NPY_UINT8) : NULL;
    PyArrayObject *heap = NULL;
    bs_status status = BS_INTERRUPTED;
    long_work work;
    if (texts && work_begin(state, &work, threads, NULL, selection->count)) {
        int64_t *starts = PyArray_DATA(offsets);
        status = bs_measure_texts(selection, &work.runner, PyArray_DATA(texts), starts);
        work_end(&work);
        if (status == BS_OK) {
            status = BS_INTERRUPTED;
            heap = new_vector(starts[selection->count], NPY_UINT8);
        }
        if (heap && work_begin(state, &work, threads, NULL, selection->count)) {
            status = bs_copy_texts(selection, &work.runner, PyArray_DATA(texts), starts,
                                   PyArray_DATA(heap));
            work_end(&work);
        }
    }
    Py_XDECREF(texts);
    if (status != BS_OK) {
        Py_XDECREF(offsets);
        Py_XDECREF(heap);
        return raise_status(state, status, self->label);
    }
    return Py_BuildValue("NN", offsets, heap);
}

PyObject *gather_raw(core_state *state, ColumnObject *column, bs_selection selection, bool as_texts,
                     int threads) {
    PyArrayObject *valid = new_vector(selection.count, NPY_BOOL);
    if (!valid) {
        return NULL;
    }
    selection.column = &column->column;
    selection.valid = PyArray_DATA(valid);
    return Py_BuildValue(
        "NN", (as_texts ? gather_texts : gather_fixed)(column, state, &selection, threads), valid);
}

static PyObject *new_string(const void *bytes, int64_t size, bool as_text) {
    if (as_text && size > 1 && bs_is_ascii((bs_text){bytes, size})) { /* quicker than decoding */
        PyObject *ascii = PyUnicode_New((Py_ssize_t)size, 127);
        if (ascii) {
            memcpy(PyUnicode_1BYTE_DATA(ascii), bytes, (size_t)size);
        }
        return ascii;
    }
    return as_text ? PyUnicode_DecodeUTF8(bytes, (Py_ssize_t)size, "surrogatepass")
                   : PyBytes_FromStringAndSize(bytes, (Py_ssize_t)size);
}

PyObject *read_cell(ColumnObject *column, int64_t row, PyObject *form) {
    _Alignas(8) uint8_t bytes[MOST_CELL_BYTES];
    bs_cell_copy copy = {&column->column, row, bytes, sizeof bytes, -1};
    if (bs_copy_cell(&copy) != BS_OK || copy.size > MOST_CELL_BYTES) {
        return NULL;
    }
    if (copy.size < 0) {
        Py_RETURN_NONE;
    }
    if (PyBool_Check(form)) {
        PyObject *string = new_string(bytes, copy.size, form == Py_True);
        if (!string) {
            PyErr_Clear();
        }
        return string;
    }
    PyArrayObject *like = (PyArrayObject *)form;
    return PyArray_ISDATETIME(like) ? PyArray_Scalar(bytes, PyArray_DESCR(like), NULL)
                                    : PyArray_GETITEM(like, (char *)bytes);
}

/* unpack_strings(offsets, heap, as_text) -> an object array, from what gather returned */
static PyObject *unpack_strings(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArrayObject *offsets;
    PyArrayObject *heap;
    int as_text;
    if (!PyArg_ParseTuple(args, "O!O!p", &PyArray_Type, &offsets, &PyArray_Type, &heap, &as_text)) {
        return NULL;
    }
    if (!holds_rows(offsets)) {
        return PyErr_Format(PyExc_TypeError, "expected a contiguous int64 array");
    }
    const int64_t *starts = PyArray_DATA(offsets);
    PyArrayObject *strings = new_vector(PyArray_SIZE(offsets) - 1, NPY_OBJECT);
    for (npy_intp i = 0; strings && i < PyArray_SIZE(strings); i++) {
        PyObject *string =
            new_string(PyArray_BYTES(heap) + starts[i], starts[i + 1] - starts[i], as_text);
        ((PyObject **)PyArray_DATA(strings))[i] = string;
        if (!string) {
            Py_CLEAR(strings);
        }
    }
    return (PyObject *)strings;
}

/* 1 for str, 2 for bytes, 0 for a null, 3 for anything else, and -1 with an exception set. */
static int view_string(PyObject *item, bs_text *text) {
    Py_ssize_t size = 0;
    const char *bytes = "";
    int kind = item == Py_None || (PyFloat_Check(item) && isnan(PyFloat_AS_DOUBLE(item))) ? 0 : 3;
    if (PyUnicode_Check(item)) {
        bytes = PyUnicode_AsUTF8AndSize(item, &size);
        kind = bytes ? 1 : -1;
    } else if (PyBytes_Check(item)) {
        bytes = PyBytes_AS_STRING(item);
        size = PyBytes_GET_SIZE(item);
        kind = 2;
    }
    *text = (bs_text){(const uint8_t *)bytes, size};
    return kind;
}

/* pack_strings(tuple) -> (offsets, heap, valid, is_text), or None unless all are str or bytes */
static PyObject *pack_strings(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *items;
    if (!PyArg_ParseTuple(args, "O!", &PyTuple_Type, &items)) {
        return NULL;
    }
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    int kinds = 0;
    int64_t total = 0;
    bs_text text;
    for (Py_ssize_t i = 0; i < count; i++) {
        kinds |= view_string(PyTuple_GET_ITEM(items, i), &text);
        if (kinds < 0 || kinds == 3) {
            return kinds < 0 ? NULL : Py_NewRef(Py_None);
        }
        total += text.size;
    }
    PyArrayObject *offsets = new_vector(count + 1, NPY_INT64);
    PyArrayObject *heap = offsets ? new_vector(total, NPY_UINT8) : NULL;
    PyArrayObject *valid = heap ? new_vector(count, NPY_BOOL) : NULL;
    if (valid) {
        int64_t *starts = PyArray_DATA(offsets);
        starts[0] = 0;
        for (Py_ssize_t i = 0; i < count; i++) {
            PyArray_BYTES(valid)[i] = (char)(view_string(PyTuple_GET_ITEM(items, i), &text) > 0);
            memcpy(PyArray_BYTES(heap) + starts[i], text.bytes, (size_t)text.size);
            starts[i + 1] = starts[i] + text.size;
        }
    }
    return Py_BuildValue("NNNO", offsets, heap, valid, kinds == 2 ? Py_False : Py_True);
}

typedef struct {
    const bs_column *values, *keys;
    bs_list bits, rows;
} sifting;

static void run_sift(void *context) {
    sifting *task = context;
    bs_sift(task->values, task->keys, &task->bits, &task->rows);
}

/* sift(values, keys) -> the rows that may hold one of the keys. None unless they are numbers of
 * one type. */
static PyObject *sift(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    ColumnObject *values;
    ColumnObject *keys;
    if (!PyArg_ParseTuple(args, "O!O!", state->column_type, &values, state->column_type, &keys)) {
        return NULL;
    }
    sifting task = {&values->column, &keys->column, {0}, {0}};
    if (!bs_is_plain_number(task.values) || !bs_is_plain_number(task.keys) ||
        task.values->layout != task.keys->layout || task.values->width != task.keys->width) {
        Py_RETURN_NONE;
    }
    PyThreadState *saved = PyEval_SaveThread();
    bs_status status = bs_guarded(run_sift, &task);
    PyEval_RestoreThread(saved);
    PyObject *rows =
        status == BS_OK ? array_of_list(&task.rows) : raise_status(state, status, values->label);
    bs_list_clear(&task.bits);
    bs_list_clear(&task.rows);
    return rows;
}

PyMethodDef column_functions[] = {
    {"sift", sift, METH_VARARGS, NULL},
    {"unpack_strings", unpack_strings, METH_VARARGS, NULL},
    {"pack_strings", pack_strings, METH_VARARGS, NULL},
    {0},
};
