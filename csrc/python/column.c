/* Column: a bs_column over memory that its owner keeps alive. */
#include "python/core.h"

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

bool holds_rows(PyArrayObject *array) {
    return PyArray_DESCR(array)->kind == 'i' && PyArray_ITEMSIZE(array) == 8 &&
           PyArray_ISCARRAY_RO(array);
}

static bool is_int64_array(PyArrayObject *array) {
    if (PyArray_Check(array) && holds_rows(array)) {
        return true;
    }
    PyErr_SetString(PyExc_TypeError, "expected a contiguous int64 array");
    return false;
}

int as_rows(PyObject *object, void *array) {
    *(PyObject **)array = object;
    return is_int64_array((PyArrayObject *)object);
}

static bool copy_chunks(bs_column *column, PyArrayObject *table) {
    int64_t count = PyArray_SIZE(table) / CHUNK_FIELDS;
    bs_chunk *chunks = PyMem_Calloc((size_t)count + 1, sizeof *chunks);
    column->chunks = chunks;
    const int64_t *entry = PyArray_DATA(table);
    for (int64_t i = 0, row = 0; chunks && i < count; i++, entry += CHUNK_FIELDS) {
        if (entry[CHUNK_ROWS] > 0) {
            chunks[column->chunk_count++] = (bs_chunk){
                .first = row,
                .stop = row + entry[CHUNK_ROWS],
                .data = pointer(entry[CHUNK_DATA] + entry[CHUNK_OFFSET] * entry[CHUNK_STRIDE]),
                .stride = entry[CHUNK_STRIDE],
                .validity = pointer(entry[CHUNK_VALIDITY]),
                .first_bit = entry[CHUNK_OFFSET],
                .heap = pointer(entry[CHUNK_HEAP]),
                .heap_size = entry[CHUNK_HEAP_SIZE],
                .dictionary_first = entry[CHUNK_FIRST_ENTRY],
                .dictionary_rows = entry[CHUNK_ENTRIES],
            };
            row += entry[CHUNK_ROWS];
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

/* gather(rows, as_texts, threads) -> ((values, None) or (offsets, heap), valid) */
static PyObject *column_gather(ColumnObject *self, PyObject *args) {
    core_state *state = state_of_type(Py_TYPE(self));
    PyObject *rows;
    int as_texts;
    int threads;
    if (!PyArg_ParseTuple(args, "Opi", &rows, &as_texts, &threads)) {
        return NULL;
    }
    bs_selection selection = {.count = self->column.rows};
    if (PyArray_Check(rows)) {
        if (!is_int64_array((PyArrayObject *)rows)) {
            return NULL;
        }
        selection.rows = PyArray_DATA((PyArrayObject *)rows);
        selection.count = PyArray_SIZE((PyArrayObject *)rows);
    }
    return gather_raw(state, self, selection, as_texts, threads);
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
