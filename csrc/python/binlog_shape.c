/* Shape: one version of a table's columns, as binsearch/binlog/schema/shapes.py describes it. */
#include "python/binlog.h"

static void shape_dealloc(ShapeObject *self) {
    PyMem_Free((void *)self->shape.columns);
    PyMem_Free(self->labels);
    Py_XDECREF(self->description);
    free_object(self);
}

static bool read_text(PyObject *string, bs_text *text) {
    Py_ssize_t size = 0;
    text->bytes = (const uint8_t *)PyUnicode_AsUTF8AndSize(string, &size);
    text->size = size;
    return text->bytes != NULL;
}

static bool read_column(PyObject *tuple, bl_column *column, bs_text **labels) {
    int numbers[11];
    const char *wanted;
    Py_ssize_t wanted_size;
    PyObject *name;
    PyObject *quoted;
    PyObject *own;
    int *at = numbers;
    if (!PyArg_Parse(tuple, "(UUiiiiiipppiO(iy#))", &name, &quoted, at, at + 1, at + 2, at + 3,
                     at + 4, at + 5, at + 6, at + 7, at + 8, at + 9, &own, at + 10, &wanted,
                     &wanted_size)) {
        return false;
    }
    *column = (bl_column){(bl_storage)at[0],
                          at[1],
                          at[2],
                          at[3],
                          at[4],
                          at[5],
                          at[6],
                          at[7],
                          at[8],
                          at[9],
                          {0},
                          {0},
                          NULL,
                          0,
                          (bl_want)at[10],
                          {(const uint8_t *)wanted, wanted_size}};
    if (PyTuple_Check(own)) {
        column->labels = *labels;
        column->label_count = PyTuple_GET_SIZE(own);
    }
    for (Py_ssize_t i = 0; i < column->label_count; i++) {
        if (!read_text(PyTuple_GET_ITEM(own, i), (*labels)++)) {
            return false;
        }
    }
    return read_text(name, &column->name) && read_text(quoted, &column->quoted_name);
}

/* Shape(name, quoted name, conflict, the columns' names, columns, how many labels they have,
 * operations) */
static PyObject *shape_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    ShapeObject *self = (ShapeObject *)type->tp_alloc(type, 0);
    PyObject *quoted;
    PyObject *conflict;
    PyObject *columns;
    Py_ssize_t label_count;
    if (!self || !PyArg_ParseTuple(args, "UUUO!O!ni", &self->name, &quoted, &conflict,
                                   &PyTuple_Type, &self->names, &PyTuple_Type, &columns,
                                   &label_count, &self->shape.operations)) {
        Py_XDECREF(self);
        return NULL;
    }
    self->description = Py_NewRef(args);
    self->shape.count = PyTuple_GET_SIZE(columns);
    bl_column *own = PyMem_Calloc((size_t)self->shape.count + 1, sizeof *own);
    bs_text *labels = self->labels = PyMem_Calloc((size_t)label_count + 1, sizeof *labels);
    self->shape.columns = own;
    bool fine = own && labels ? read_text(quoted, &self->shape.quoted_name) &&
                                    read_text(conflict, &self->shape.conflict)
                              : PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; fine && i < self->shape.count; i++) {
        fine = read_column(PyTuple_GET_ITEM(columns, i), &own[i], &labels);
        self->shape.has_conditions |= own[i].want;
    }
    if (!fine) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static PyType_Slot slots[] = {{Py_tp_new, shape_new}, {Py_tp_dealloc, shape_dealloc}, {0}};
PyType_Spec shape_spec = {"binsearch._core.Shape", sizeof(ShapeObject), 0, SEALED, slots};
