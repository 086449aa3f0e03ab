/* A table's columns, and the tables that slices and take give. Python completes one of those only
 * when it is asked for more than its arrays. */
#include "python/table.h"

#include <numpy/arrayscalars.h>

typedef struct {
    PyObject_HEAD
    PyObject *positions; /* of the columns, by name */
    PyObject *files, *maker;
    _Atomic int64_t checked;
} OriginObject;

/* Origin(positions, files, maker) */
static PyObject *origin_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *given[3];
    if (!PyArg_ParseTuple(args, "O!O!O", &PyDict_Type, given, &PyTuple_Type, given + 1,
                          given + 2)) {
        return NULL;
    }
    OriginObject *self = (OriginObject *)type->tp_alloc(type, 0);
    if (self) {
        self->positions = Py_NewRef(given[0]);
        self->files = Py_NewRef(given[1]);
        self->maker = Py_NewRef(given[2]);
    }
    return (PyObject *)self;
}

static void origin_dealloc(OriginObject *self) {
    Py_XDECREF(self->positions);
    Py_XDECREF(self->files);
    Py_XDECREF(self->maker);
    free_object(self);
}

static PyMemberDef members[] = {
    {"maker", Py_T_OBJECT_EX, offsetof(OriginObject, maker), Py_READONLY, NULL}, {0}};
static PyType_Slot slots[] = {
    {Py_tp_new, origin_new}, {Py_tp_dealloc, origin_dealloc}, {Py_tp_members, members}, {0}};
PyType_Spec origin_spec = {"binsearch._core.Origin", sizeof(OriginObject), 0, SEALED, slots};

BS_INLINE row_window hold_rows(TableObject *self) {
    row_window rows;
    Py_BEGIN_CRITICAL_SECTION(self);
    rows = self->rows;
    Py_XINCREF(rows.origin);
    Py_XINCREF(rows.arrays);
    Py_END_CRITICAL_SECTION();
    return rows;
}

BS_INLINE void release_rows(row_window rows) {
    Py_XDECREF(rows.origin);
    Py_XDECREF(rows.arrays);
}

PyObject *table_get_rows(TableObject *self, void *Py_UNUSED(closure)) {
    row_window rows = hold_rows(self);
    return rows.origin ? Py_BuildValue("NNLL", rows.origin, rows.arrays, (long long)rows.start,
                                       (long long)rows.stop)
                       : Py_NewRef(Py_None);
}

/* To (origin, arrays, start, stop), or None. */
int table_set_rows(TableObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    row_window rows = {0};
    long long ends[2] = {0};
    if (value && value != Py_None &&
        !PyArg_Parse(value, "(O!O!LL)", state_of_type(Py_TYPE(self))->origin_type, &rows.origin,
                     &PyList_Type, &rows.arrays, ends, ends + 1)) {
        return -1;
    }
    row_window old;
    PyObject *plans;
    Py_BEGIN_CRITICAL_SECTION(self);
    old = self->rows;
    plans = self->plans;
    self->rows =
        (row_window){Py_XNewRef(rows.origin), Py_XNewRef(rows.arrays), ends[0], ends[1], false};
    self->plans = NULL;
    Py_END_CRITICAL_SECTION();
    release_rows(old);
    Py_XDECREF(plans);
    return 0;
}

/* Takes the references of the rows over. */
static PyObject *derive(TableObject *self, row_window rows) {
    TableObject *table = (TableObject *)Py_TYPE(self)->tp_alloc(Py_TYPE(self), 0);
    if (table) {
        table->rows = rows;
        table->rows.is_derived = true;
        table->threads = self->threads;
    } else {
        release_rows(rows);
    }
    return (PyObject *)table;
}

PyObject *table_slice(TableObject *self, int64_t start, int64_t stop) {
    row_window rows = hold_rows(self);
    rows.stop = rows.start + bs_max(start, stop);
    rows.start += start;
    return rows.origin ? derive(self, rows) : NULL;
}

Py_ssize_t table_length(TableObject *self) {
    row_window rows = hold_rows(self);
    release_rows(rows);
    if (!rows.origin) {
        Py_XDECREF(PyObject_GetAttrString((PyObject *)self, "_searcher")); /* which raises */
        return -1;
    }
    return (Py_ssize_t)(rows.stop - rows.start);
}

static PyObject *new_view(PyObject *owner, PyArray_Descr *dtype, int dimensions,
                          const npy_intp *shape, const npy_intp *strides, const void *data) {
    Py_INCREF(dtype);
    PyObject *view = PyArray_NewFromDescr(&PyArray_Type, dtype, dimensions, shape, strides,
                                          (void *)data, 0, NULL);
    if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(owner)) < 0) {
        Py_CLEAR(view);
    }
    return view;
}

static PyObject *view_of_array(PyArrayObject *whole, int64_t start, int64_t stop) {
    npy_intp shape[NPY_MAXDIMS];
    for (int i = 0; i < PyArray_NDIM(whole); i++) {
        shape[i] = i ? PyArray_DIM(whole, i) : (npy_intp)(stop - start);
    }
    return new_view((PyObject *)whole, PyArray_DESCR(whole), PyArray_NDIM(whole), shape,
                    PyArray_STRIDES(whole),
                    PyArray_BYTES(whole) + (start < stop ? start : 0) * PyArray_STRIDE(whole, 0));
}

/* A copy where the rows lie in several chunks. */
static PyObject *rows_of_chunks(core_state *state, PyObject *chunked, row_window rows,
                                int threads) {
    ColumnObject *owner = (ColumnObject *)PyTuple_GET_ITEM(chunked, 0);
    PyArray_Descr *dtype = (PyArray_Descr *)PyTuple_GET_ITEM(chunked, 1);
    npy_intp count = (npy_intp)(rows.stop - rows.start);
    int64_t first = count ? rows.start : 0;
    const bs_chunk *chunk = bs_chunk_of(&owner->column, first);
    npy_intp stride = (npy_intp)chunk->stride;
    return first + count > chunk->stop
               ? gather_array(state, owner, (bs_selection){.first = first, .count = count}, dtype,
                              threads)
               : new_view((PyObject *)owner, dtype, 1, &count, &stride,
                          bs_row_address(chunk, first));
}

static PyObject *column_view(row_window rows, PyObject *name, int threads) {
    core_state *state = PyType_GetModuleState(Py_TYPE(rows.origin));
    OriginObject *origin = (OriginObject *)rows.origin;
    PyObject *position = PyDict_GetItemWithError(origin->positions, name);
    Py_ssize_t at = position ? PyLong_AsSsize_t(position) : -1;
    PyObject *whole = at < 0 ? NULL : PySequence_GetItem(rows.arrays, at);
    if (whole == Py_None) {
        Py_SETREF(whole, PyObject_CallMethod(origin->maker, "view", "n", at));
        if (whole && PySequence_SetItem(rows.arrays, at, whole) < 0) {
            Py_CLEAR(whole);
        }
    }
    PyObject *view = NULL;
    if (whole && PyArray_CheckExact(whole)) {
        view = view_of_array((PyArrayObject *)whole, rows.start, rows.stop);
    } else if (whole && PyTuple_Check(whole) &&
               Py_IS_TYPE(PyTuple_GET_ITEM(whole, 0), state->column_type)) {
        view = rows_of_chunks(state, whole, rows, threads);
    }
    if (view && !(rows.is_derived ? files_unchanged_lately(origin->files, &origin->checked)
                                  : files_unchanged(origin->files))) {
        Py_CLEAR(view);
    }
    Py_XDECREF(whole);
    return view;
}

PyObject *table_subscript(TableObject *self, PyObject *item) {
    row_window rows = hold_rows(self);
    PyObject *result = NULL;
    Py_ssize_t start;
    Py_ssize_t stop;
    Py_ssize_t step;
    if (rows.origin && PyUnicode_CheckExact(item)) {
        result = column_view(rows, item, self->threads);
    } else if (rows.origin && PySlice_Check(item)) {
        if (PySlice_Unpack(item, &start, &stop, &step) == 0 && step == 1) {
            PySlice_AdjustIndices((Py_ssize_t)(rows.stop - rows.start), &start, &stop, step);
            result = table_slice(self, start, stop);
        } else {
            PyErr_Clear();
        }
    }
    release_rows(rows);
    return or_python(self, result, "_item", (call){&item, 1, NULL});
}

/* Each source is a Column, and the dtype of its array, or else whether it holds strings. */
static PyObject *gather_each(core_state *state, PyObject *sources, bs_selection selection,
                             int threads) {
    PyObject *arrays = PyList_New(PyTuple_GET_SIZE(sources));
    for (Py_ssize_t i = 0; arrays && i < PyTuple_GET_SIZE(sources); i++) {
        PyObject *source = PyTuple_GET_ITEM(sources, i);
        ColumnObject *column = (ColumnObject *)PyTuple_GET_ITEM(source, 0);
        PyObject *form = PyTuple_GET_ITEM(source, 1);
        PyObject *array =
            PyBool_Check(form)
                ? gather_raw(state, column, selection, form == Py_True, threads)
                : gather_array(state, column, selection, (PyArray_Descr *)form, threads);
        PyList_SET_ITEM(arrays, i, array);
        if (!array) {
            Py_CLEAR(arrays);
        }
    }
    return arrays;
}

/* The plan is (None, the new table's Origin, sources). */
static PyObject *take_rows(TableObject *self, const PlanObject *plan, bs_selection selection) {
    row_window own = hold_rows(self);
    OriginObject *origin = (OriginObject *)own.origin;
    PyObject *arrays = NULL;
    if (origin && bs_are_rows(selection.rows, selection.count, own.stop - own.start)) {
        arrays = gather_each(PyType_GetModuleState(Py_TYPE(plan)), PyTuple_GET_ITEM(plan->made, 2),
                             selection, self->threads);
    }
    if (arrays &&
        !(selection.count > 1 ? files_unchanged(origin->files)
                              : files_unchanged_lately(origin->files, &origin->checked))) {
        Py_CLEAR(arrays);
    }
    release_rows(own);
    return arrays ? derive(self, (row_window){Py_NewRef(PyTuple_GET_ITEM(plan->made, 1)), arrays, 0,
                                              selection.count, true})
                  : NULL;
}

static PyObject *take_given(TableObject *self, const PlanObject *plan, PyObject *rows) {
    if (PyLong_CheckExact(rows)) {
        int overflow;
        int64_t row = PyLong_AsLongLongAndOverflow(rows, &overflow);
        return take_rows(self, plan, (bs_selection){.rows = &row, .count = 1});
    }
    bool is_plain =
        PyArray_CheckExact(rows) || PyList_CheckExact(rows) || PyArray_IsScalar(rows, Integer);
    PyArrayObject *array = is_plain ? (PyArrayObject *)PyArray_FROM_O(rows) : NULL;
    PyObject *table = NULL;
    PyErr_Clear();
    if (array && PyArray_NDIM(array) <= 1 && holds_rows(array)) {
        table = take_rows(
            self, plan, (bs_selection){.rows = PyArray_DATA(array), .count = PyArray_SIZE(array)});
    }
    Py_XDECREF(array);
    return table;
}

METHOD(take) {
    static const planner kind = {"_plan_take", 1, false};
    call given = {args, count, names};
    Py_ssize_t total = count + (names ? PyTuple_GET_SIZE(names) : 0);
    PyObject *frozen[3] = {0}; /* a plan cannot go by a list, which may change */
    if ((total == 2 || total == 3) && PyList_CheckExact(args[1])) {
        frozen[0] = args[0];
        frozen[1] = PyList_AsTuple(args[1]);
        frozen[2] = args[total - 1];
        PyErr_Clear();
    }
    PlanObject *plan = plan_for(self, &kind, (call){frozen[1] ? frozen : args, count, names});
    Py_XDECREF(frozen[1]);
    PyObject *result = plan ? take_given(self, plan, args[0]) : NULL;
    Py_XDECREF(plan);
    return or_python(self, result, "_take", given);
}
