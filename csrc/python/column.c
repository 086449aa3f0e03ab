/* Column: a bs_column over memory that its owner keeps alive, and ways to copy values out. */
#include "python/core.h"

#include <math.h>

#include "search/gather.h"

/* The columns of a chunk table, as binsearch/_column.py names them. */
enum { ROWS, OFFSET, VALIDITY, DATA, STRIDE, HEAP, HEAP_SIZE, FIRST_ENTRY, ENTRIES, FIELDS };

static bool layout_of_dtype(char kind, int64_t width, bs_layout *layout) {
    static const char kinds[] = "buiMmfVSU";
    static const bs_layout layouts[] = {BS_UNSIGNED, BS_UNSIGNED, BS_SIGNED, BS_TIME, BS_TIME,
                                        BS_FLOAT,    BS_FIXED,    BS_PADDED, BS_UCS4};
    const char *found = kind ? strchr(kinds, kind) : NULL;
    if (!found || (kind == 'f' && width > 8)) {
        return false;
    }
    *layout = layouts[found - kinds];
    return true;
}

bool describe_array(PyArrayObject *array, bs_column *column, bs_chunk *chunk) {
    PyArray_Descr *dtype = PyArray_DESCR(array);
    *chunk = (bs_chunk){.stop = PyArray_SIZE(array),
                        .data = PyArray_DATA(array),
                        .stride = PyArray_NDIM(array) ? PyArray_STRIDE(array, 0) : 0};
    *column = (bs_column){.width = PyArray_ITEMSIZE(array),
                          .swap = PyArray_ISBYTESWAPPED(array),
                          .chunks = chunk,
                          .chunk_count = chunk->stop > 0};
    return PyDataType_ISLEGACY(dtype) && !PyDataType_ISUSERDEF(dtype) &&
           !PyDataType_HASFIELDS(dtype) &&
           layout_of_dtype(dtype->kind, column->width, &column->layout) &&
           bs_column_finish(column, 0, 0) == BS_OK;
}

static void column_dealloc(ColumnObject *self) {
    bs_column_clear(&self->column);
    PyMem_Free((void *)self->column.chunks);
    Py_XDECREF(self->label);
    Py_XDECREF(self->owner);
    Py_XDECREF(self->dictionary);
    free_object(self);
}

static const uint8_t *pointer(int64_t address) { return (const uint8_t *)(uintptr_t)address; }

static bool is_int64_array(PyArrayObject *array) {
    if (PyArray_DESCR(array)->kind == 'i' && PyArray_ITEMSIZE(array) == 8 &&
        PyArray_ISCARRAY_RO(array)) {
        return true;
    }
    PyErr_SetString(PyExc_TypeError, "expected a contiguous int64 array");
    return false;
}

static bool copy_chunks(bs_column *column, PyArrayObject *table) {
    int64_t count = PyArray_SIZE(table) / FIELDS;
    bs_chunk *chunks = PyMem_Calloc((size_t)count + 1, sizeof *chunks);
    column->chunks = chunks;
    const int64_t *entry = PyArray_DATA(table);
    for (int64_t i = 0, row = 0; chunks && i < count; i++, entry += FIELDS) {
        if (entry[ROWS] > 0) {
            chunks[column->chunk_count++] = (bs_chunk){
                .first = row,
                .stop = row + entry[ROWS],
                .data = pointer(entry[DATA] + entry[OFFSET] * entry[STRIDE]),
                .stride = entry[STRIDE],
                .validity = pointer(entry[VALIDITY]),
                .first_bit = entry[OFFSET],
                .heap = pointer(entry[HEAP]),
                .heap_size = entry[HEAP_SIZE],
                .dictionary_first = entry[FIRST_ENTRY],
                .dictionary_rows = entry[ENTRIES],
            };
            row += entry[ROWS];
        }
    }
    return chunks != NULL;
}

/* Column(layout, width, swap, chunks, label, owner, dictionary, shift, bits) */
static PyObject *column_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    core_state *state = state_of_type(type);
    int layout;
    long long width;
    int swap;
    PyArrayObject *table;
    PyObject *label;
    PyObject *owner;
    PyObject *dictionary;
    int shift;
    int bits;
    if (!PyArg_ParseTuple(args, "iLpO!UOOii", &layout, &width, &swap, &PyArray_Type, &table, &label,
                          &owner, &dictionary, &shift, &bits) ||
        !is_int64_array(table)) {
        return NULL;
    }
    ColumnObject *self = (ColumnObject *)type->tp_alloc(type, 0);
    if (!self) {
        return NULL;
    }
    self->label = Py_NewRef(label);
    self->owner = Py_NewRef(owner);
    self->dictionary = Py_NewRef(dictionary);
    self->column = (bs_column){.layout = (bs_layout)layout, .width = width, .swap = swap};
    if (Py_IS_TYPE(dictionary, type)) {
        self->column.dictionary = &((ColumnObject *)dictionary)->column;
    }
    bs_status status = copy_chunks(&self->column, table)
                           ? bs_column_finish(&self->column, shift, bits)
                           : BS_NO_MEMORY;
    if (status != BS_OK) {
        Py_DECREF(self);
        return raise_status(state, status, label);
    }
    return (PyObject *)self;
}

static PyArrayObject *new_vector(int64_t count, int type) {
    npy_intp size = (npy_intp)count;
    return (PyArrayObject *)PyArray_SimpleNew(1, &size, type);
}

static PyObject *gather_fixed(ColumnObject *self, core_state *state, const bs_selection *selection,
                              int threads) {
    int64_t bytes;
    if (__builtin_mul_overflow(selection->count, bs_values_of(&self->column)->width, &bytes)) {
        return PyErr_NoMemory();
    }
    PyArrayObject *values = new_vector(bytes, NPY_UINT8);
    long_work work;
    if (!values || !work_begin(state, &work, threads, NULL, selection->count)) {
        Py_XDECREF(values);
        return NULL;
    }
    bs_status status = bs_gather_fixed(selection, &work.runner, PyArray_DATA(values));
    work_end(&work);
    if (status != BS_OK) {
        Py_DECREF(values);
        return raise_status(state, status, self->label);
    }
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

/* gather(rows, as_texts, threads) -> ((values, None) or (offsets, heap), valid) */
static PyObject *column_gather(ColumnObject *self, PyObject *args) {
    core_state *state = state_of_type(Py_TYPE(self));
    PyObject *rows;
    int as_texts;
    int threads;
    if (!PyArg_ParseTuple(args, "Opi", &rows, &as_texts, &threads)) {
        return NULL;
    }
    bs_selection selection = {.column = &self->column, .count = self->column.rows};
    if (PyArray_Check(rows)) {
        if (!is_int64_array((PyArrayObject *)rows)) {
            return NULL;
        }
        selection.rows = PyArray_DATA((PyArrayObject *)rows);
        selection.count = PyArray_SIZE((PyArrayObject *)rows);
    }
    PyArrayObject *valid = new_vector(selection.count, NPY_BOOL);
    if (!valid) {
        return NULL;
    }
    selection.valid = PyArray_DATA(valid);
    return Py_BuildValue(
        "NN", (as_texts ? gather_texts : gather_fixed)(self, state, &selection, threads), valid);
}

static PyObject *column_check(ColumnObject *self, PyObject *Py_UNUSED(ignored)) {
    core_state *state = state_of_type(Py_TYPE(self));
    long_work work;
    if (!work_begin(state, &work, 0, NULL, self->column.rows)) {
        return NULL;
    }
    bs_status status = bs_check_column(&self->column, &work.runner);
    work_end(&work);
    return status == BS_OK ? Py_NewRef(Py_None) : raise_status(state, status, self->label);
}

static PyMethodDef methods[] = {
    {"gather", AS_METHOD(column_gather), METH_VARARGS, NULL},
    {"check", AS_METHOD(column_check), METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, column_new}, {Py_tp_dealloc, column_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec column_spec = {"binsearch._core.Column", sizeof(ColumnObject), 0, SEALED, slots};

/* unpack_strings(offsets, heap, as_text) -> an object array, from what gather returned */
static PyObject *unpack_strings(PyObject *Py_UNUSED(module), PyObject *args) {
    PyArrayObject *offsets;
    PyArrayObject *heap;
    int as_text;
    if (!PyArg_ParseTuple(args, "O!O!p", &PyArray_Type, &offsets, &PyArray_Type, &heap, &as_text) ||
        !is_int64_array(offsets)) {
        return NULL;
    }
    const int64_t *starts = PyArray_DATA(offsets);
    PyArrayObject *strings = new_vector(PyArray_SIZE(offsets) - 1, NPY_OBJECT);
    for (npy_intp i = 0; strings && i < PyArray_SIZE(strings); i++) {
        const char *bytes = PyArray_BYTES(heap) + starts[i];
        Py_ssize_t size = (Py_ssize_t)(starts[i + 1] - starts[i]);
        PyObject *string = as_text ? PyUnicode_DecodeUTF8(bytes, size, "surrogatepass")
                                   : PyBytes_FromStringAndSize(bytes, size);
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

PyMethodDef column_functions[] = {
    {"unpack_strings", unpack_strings, METH_VARARGS, NULL},
    {"pack_strings", pack_strings, METH_VARARGS, NULL},
    {0},
};
