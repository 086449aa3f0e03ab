/* The changes of many tables as columns, in one walk over their transactions. */
#include "python/binlog.h"

#include "binlog/columns.h"

/* The table that one shape's rows go to. */
typedef struct {
    const bl_shape *shape;
    bl_table *table;
} route;

typedef struct {
    bl_reader *reader;
    long long bytes;
    const uint8_t *sources;
    bl_table *tables;
    route *routes; /* ordered by shape */
    Py_ssize_t table_count, route_count;
    const route *last;
} router;

static int compare_routes(const void *ours, const void *theirs) {
    uintptr_t left = (uintptr_t)((const route *)ours)->shape;
    uintptr_t right = (uintptr_t)((const route *)theirs)->shape;
    return (left > right) - (left < right);
}

static void take_change(void *context, bl_decoder *decoder, const bl_change *change) {
    router *state = context;
    if (!state->last || state->last->shape != change->shape) {
        state->last = bsearch(&(route){change->shape, NULL}, state->routes,
                              (size_t)state->route_count, sizeof(route), compare_routes);
        if (!state->last) {
            bl_refuse(&decoder->cursor.file, "a table map changed while the log was read");
        }
        bl_table *table = state->last->table;
        for (bl_slot *slot = table->slots; slot < table->slots + table->count; slot++) {
            if (!slot->width && !slot->values.size) {
                bs_put(&slot->values, &(int64_t){0}, sizeof(int64_t)); /* the first offset */
            }
        }
    }
    bl_take_as_columns(state->last->table, decoder, change);
}

static void read_tables(void *context) {
    router *state = context;
    bl_read_more(state->reader, &(bl_sink){take_change, state}, state->bytes);
}

static bool prepare_table(bl_table *table, PyObject *slots) {
    Py_ssize_t count = PyTuple_Size(slots);
    if (count < 0) {
        return false;
    }
    if (!(table->slots = PyMem_Calloc((size_t)count, sizeof *table->slots))) {
        return PyErr_NoMemory();
    }
    table->count = count;
    for (Py_ssize_t i = 0; i < count; i++) {
        bl_slot *slot = &table->slots[i];
        Py_ssize_t size;
        int width;
        if (!PyArg_Parse(PyTuple_GET_ITEM(slots, i), "(s#i)", &slot->name.bytes, &size, &width)) {
            return false;
        }
        slot->name.size = size;
        slot->width = width;
    }
    return true;
}

static bool prepare(router *state, PyTypeObject *shape_type, PyObject *tables, PyObject *routes) {
    state->tables = PyMem_Calloc((size_t)PyTuple_GET_SIZE(tables), sizeof *state->tables);
    state->routes = PyMem_Calloc((size_t)PyTuple_GET_SIZE(routes), sizeof *state->routes);
    if (!state->tables || !state->routes) {
        return PyErr_NoMemory();
    }
    state->table_count = PyTuple_GET_SIZE(tables);
    state->route_count = PyTuple_GET_SIZE(routes);
    for (Py_ssize_t i = 0; i < state->table_count; i++) {
        state->tables[i].sources = state->sources;
        if (!prepare_table(&state->tables[i], PyTuple_GET_ITEM(tables, i))) {
            return false;
        }
    }
    for (Py_ssize_t i = 0; i < state->route_count; i++) {
        ShapeObject *shape;
        Py_ssize_t number;
        if (!PyArg_Parse(PyTuple_GET_ITEM(routes, i), "(O!n)", shape_type, &shape, &number)) {
            return false;
        }
        state->routes[i] = (route){&shape->shape, &state->tables[number]};
    }
    qsort(state->routes, (size_t)state->route_count, sizeof(route), compare_routes);
    return true;
}

static PyObject *arrays_of(bl_table *table) {
    if (!table->slots[BL_OP_SLOT].rows) {
        return Py_NewRef(Py_None);
    }
    PyObject *list = PyList_New((Py_ssize_t)table->count);
    for (Py_ssize_t i = 0; list && i < table->count; i++) {
        bl_slot *slot = &table->slots[i];
        PyObject *arrays =
            Py_BuildValue("NNN", array_of_buffer(&slot->values), array_of_buffer(&slot->heap),
                          array_of_buffer(&slot->nulls));
        if (!arrays || PyList_SetItem(list, i, arrays) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static void clear_table(bl_table *table) {
    for (int64_t i = 0; i < table->count; i++) {
        bs_buffer_clear(&table->slots[i].values);
        bs_buffer_clear(&table->slots[i].heap);
        bs_buffer_clear(&table->slots[i].nulls);
    }
    PyMem_Free(table->slots);
    bs_buffer_clear(&table->gtid);
}

/* tables(bytes, sources, tables, routes), where a table is a tuple of slots, each a name and a
 * width, and a route is a Shape and its table's number
 * -> for each table None if it has no rows, or else each slot's values, heap and null rows */
PyObject *reader_tables(ReaderObject *self, PyObject *args) {
    router state = {.reader = &self->reader};
    Py_ssize_t size;
    PyObject *tables;
    PyObject *routes;
    bool fine = PyArg_ParseTuple(args, "Ly#O!O!", &state.bytes, &state.sources, &size,
                                 &PyTuple_Type, &tables, &PyTuple_Type, &routes) &&
                prepare(&state, self->state->shape_type, tables, routes) &&
                reader_run(self, read_tables, &state, true);
    PyObject *result = fine ? PyList_New(state.table_count) : NULL;
    for (Py_ssize_t i = 0; i < state.table_count; i++) {
        PyObject *arrays = result ? arrays_of(&state.tables[i]) : NULL;
        if (!arrays || PyList_SetItem(result, i, arrays) < 0) {
            Py_CLEAR(result);
        }
        clear_table(&state.tables[i]);
    }
    PyMem_Free(state.tables);
    PyMem_Free(state.routes);
    return result;
}
