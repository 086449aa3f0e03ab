/* binsearch.searchsorted for arrays of numbers, and for keys of the array's own type. All else goes
 * to binsearch/_bare.py. */
#include "python/index.h"

#include "search/order.h"

#define FEWEST_KEYS_FOR_INDEX 256

/* A fence costs about as much as two steps of a bisection, and the rest of a search is cheap. */
static int64_t fences_worth_building(int64_t key_count) {
    return key_count < FEWEST_KEYS_FOR_INDEX ? 0 : key_count / 4;
}

static PyObject *search_keys(core_state *state, const key_target *target, const key_set *set,
                             bool after, int threads) {
    bs_index index = {.part_count = 1, .parts = {target->column}, .unchecked = true};
    bs_request request = {.question = BS_POSITION, .after = after};
    PyObject *rows = PyArray_SimpleNew(set->dimensions, set->shape, NPY_INT64);
    long_work work;
    if (!rows || !work_begin(state, &work, threads, NULL, set->keys.count)) {
        Py_XDECREF(rows);
        return NULL;
    }
    int64_t bad_row;
    bs_status status = bs_index_build(&index, BS_TRUST, fences_worth_building(set->keys.count),
                                      &work.runner, &bad_row);
    if (status == BS_OK) {
        status = bs_answer(&index, &request, &set->keys, false, &work.runner,
                           PyArray_DATA((PyArrayObject *)rows));
    }
    bs_index_clear(&index);
    work_end(&work);
    if (status != BS_OK) {
        Py_DECREF(rows);
        return raise_status(state, status, (PyObject *)&PyArray_Type);
    }
    return rows;
}

static PyObject *search_one(core_state *state, const key_target *target, const one_key *key,
                            bool after) {
    const bs_column *column = target->column;
    bool bump = bs_goes_after(key->excess, after);
    bs_run_search search = {
        column, column->chunks->data, column->chunks->stride, column->rows, key->code, bump, 0,
        false};
    bs_status status = bs_search_run(&search);
    return status == BS_OK ? PyLong_FromLongLong(search.position)
                           : raise_status(state, status, (PyObject *)&PyArray_Type);
}

/* Reads the arguments that need no Python. False where there are others. */
static bool read_options(PyObject *const *args, Py_ssize_t count, PyObject *names, bool *after,
                         int *threads) {
    PyObject *side = count == 3 ? args[2] : NULL;
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        PyObject *value = args[count + i];
        int overflow;
        if (!side && PyUnicode_CompareWithASCIIString(name, "side") == 0) {
            side = value;
        } else if (PyUnicode_CompareWithASCIIString(name, "threads") == 0 &&
                   PyLong_CheckExact(value) && PyLong_AsLongAndOverflow(value, &overflow) > 0) {
            *threads = (int)bs_min(PyLong_AsLong(value), BS_MAX_THREADS);
        } else {
            return false;
        }
    }
    if (side && !PyUnicode_Check(side)) {
        return false;
    }
    *after = side && PyUnicode_CompareWithASCIIString(side, "right") == 0;
    return (count == 2 || count == 3) &&
           (!side || *after || PyUnicode_CompareWithASCIIString(side, "left") == 0);
}

static bool is_vector(PyObject *object, bs_column *column, bs_chunk *chunk) {
    return PyArray_CheckExact(object) && PyArray_NDIM((PyArrayObject *)object) == 1 &&
           describe_array((PyArrayObject *)object, column, chunk);
}

static bool holds_numbers(const bs_column *column) {
    return bs_is_number(column) && column->layout != BS_TIME;
}

static bool is_number_list(const key_target *target, PyObject *object) {
    one_key key;
    bool plain = PyList_CheckExact(object) && PyList_GET_SIZE(object) < 1024;
    for (Py_ssize_t i = 0; plain && i < PyList_GET_SIZE(object); i++) {
        PyObject *item = PySequence_GetItem(object, i);
        plain = item && read_plain_key(target, item, false, &key);
        Py_XDECREF(item);
    }
    return plain;
}

/* Times of the array's unit, or strings of its kind, as an array. NULL for other keys. */
static PyArrayObject *keys_like(PyArrayObject *array, PyObject *object) {
    bool is_plain = PyArray_CheckExact(object) || PyArray_IsScalar(object, Generic) ||
                    PyUnicode_CheckExact(object) || PyBytes_CheckExact(object);
    PyArrayObject *keys = is_plain ? (PyArrayObject *)PyArray_FROM_O(object) : NULL;
    PyErr_Clear();
    bool is_string = PyArray_ISSTRING(array);
    if (keys && (PyArray_NDIM(keys) > 1 || !(is_string || PyArray_ISDATETIME(array)) ||
                 !(is_string ? PyArray_TYPE(keys) == PyArray_TYPE(array)
                             : PyArray_EquivArrTypes(keys, array)))) {
        Py_CLEAR(keys);
    }
    return keys;
}

static PyObject *search_alike(core_state *state, const bs_column *column, PyArrayObject *keys,
                              bool after, int threads) {
    key_target target = {
        .column = column, .family = BS_ADAPTED, .adapt = Py_None, .label = Py_None};
    key_set set;
    key_set_init(&set);
    describe_array(keys, &set.storage->column, &set.storage->chunk);
    set.sources[0] = (bs_key_source){.column = &set.storage->column, .multiply = 1, .divide = 1};
    set.keys.part_count = 1;
    set.keys.count = set.shape[0] = PyArray_SIZE(keys);
    set.dimensions = PyArray_NDIM(keys);
    PyObject *rows = search_keys(state, &target, &set, after, threads);
    if (rows && set.dimensions == 0) {
        Py_SETREF(rows, PyNumber_Long(rows));
    }
    return rows;
}

static PyObject *leave_to_python(PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *module = PyImport_ImportModule("binsearch._search.bare");
    PyObject *function = module ? PyObject_GetAttrString(module, "searchsorted") : NULL;
    PyObject *result = function ? PyObject_Vectorcall(function, args, (size_t)count, names) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(function);
    return result;
}

static PyObject *searchsorted(PyObject *module, PyObject *const *args, Py_ssize_t count,
                              PyObject *names) {
    core_state *state = PyModule_GetState(module);
    bool after = false;
    int threads = 0;
    bs_column column;
    bs_chunk chunk;
    if (!read_options(args, count, names, &after, &threads) ||
        !is_vector(args[0], &column, &chunk)) {
        return leave_to_python(args, count, names);
    }
    if (!holds_numbers(&column)) {
        PyArrayObject *keys = keys_like((PyArrayObject *)args[0], args[1]);
        PyObject *rows = keys ? search_alike(state, &column, keys, after, threads)
                              : leave_to_python(args, count, names);
        Py_XDECREF(keys);
        return rows;
    }
    key_target target = {
        .column = &column, .family = BS_NUMBERS, .adapt = Py_None, .label = Py_None};
    one_key key;
    if (read_plain_key(&target, args[1], false, &key)) {
        return search_one(state, &target, &key, after);
    }
    bs_column key_column;
    bs_chunk key_chunk;
    if (!(is_vector(args[1], &key_column, &key_chunk) && holds_numbers(&key_column)) &&
        !is_number_list(&target, args[1])) {
        return leave_to_python(args, count, names);
    }
    key_set set;
    key_set_init(&set);
    set.keys.part_count = 1;
    PyObject *rows = key_set_add(state, &set, &target, args[1], false)
                         ? search_keys(state, &target, &set, after, threads)
                         : NULL;
    key_set_clear(&set);
    return rows;
}

static PyObject *fences_for(PyObject *Py_UNUSED(module), PyObject *key_count) {
    long long count = PyLong_AsLongLong(key_count);
    return PyErr_Occurred() ? NULL : PyLong_FromLongLong(fences_worth_building(count));
}

PyMethodDef bare_functions[] = {
    {"searchsorted", AS_METHOD(searchsorted), METH_FASTCALL | METH_KEYWORDS,
     "searchsorted($module, /, a, v, side='left', sorter=None, *, threads=None)\n--\n\n"
     "numpy.searchsorted, faster, and comparing exactly. As there, a must be in ascending order."},
    {"fences_worth_building", fences_for, METH_O, NULL},
    {0},
};
