/* Work on ranges: which overlap, and what the rows in each add up to. */
#include "python/keys.h"

#include "search/overlap.h"
#include "search/window.h"

/* Takes the reference to the result over. Work that was declined gives None. */
static PyObject *finish(core_state *state, long_work *work, bs_status status, PyObject *result,
                        PyObject *label) {
    work_end(work);
    if (status != BS_OK) {
        Py_SETREF(result, status == BS_UNSUPPORTED ? Py_NewRef(Py_None)
                                                   : raise_status(state, status, label));
    }
    return result;
}

/* reach_tree(ends, holds_some, threads) -> the items of a bs_reach_tree, or None */
static PyObject *reach_tree(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    ColumnObject *ends;
    PyArrayObject *holds_some;
    int threads;
    if (!PyArg_ParseTuple(args, "O!O!i", state->column_type, &ends, &PyArray_Type, &holds_some,
                          &threads)) {
        return NULL;
    }
    if (!bs_is_number(&ends->column)) {
        Py_RETURN_NONE;
    }
    PyArrayObject *items = new_vector(bs_reach_tree_items(ends->column.rows), NPY_INT64);
    long_work work;
    if (!items || !work_begin(state, &work, threads, NULL, ends->column.rows)) {
        Py_XDECREF(items);
        return NULL;
    }
    bs_status status = bs_reach_tree_build(PyArray_DATA(items), &ends->column,
                                           PyArray_DATA(holds_some), &work.runner);
    return finish(state, &work, status, (PyObject *)items, ends->label);
}

static void *data_or_null(PyObject *array) {
    return PyArray_Check(array) ? PyArray_DATA((PyArrayObject *)array) : NULL;
}

/* walk_overlaps(tree, rows, firsts, stops, thresholds, offsets, widths, budget, threads, label)
 * -> the matches. With no offsets, their counts, or None if those pass the budget. */
static PyObject *walk_overlaps(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    PyArrayObject *tree;
    long long rows;
    PyArrayObject *firsts;
    PyArrayObject *stops;
    PyArrayObject *thresholds;
    PyObject *offsets;
    PyObject *widths;
    long long budget;
    int threads;
    PyObject *label;
    if (!PyArg_ParseTuple(args, "O&LO&O&O&OOLiU", as_rows, &tree, &rows, as_rows, &firsts, as_rows,
                          &stops, as_rows, &thresholds, &offsets, &widths, &budget, &threads,
                          &label)) {
        return NULL;
    }
    bs_overlap_search search = {bs_reach_tree_over(PyArray_DATA(tree), rows),
                                PyArray_SIZE(stops),
                                PyArray_DATA(firsts),
                                PyArray_DATA(stops),
                                PyArray_DATA(thresholds),
                                data_or_null(offsets),
                                data_or_null(widths),
                                NULL,
                                budget};
    int64_t total = search.offsets ? search.offsets[search.count] : search.count;
    PyArrayObject *found = new_vector(search.widths ? search.count : total, NPY_INT64);
    long_work work;
    if (!found || !work_begin(state, &work, threads, NULL, search.count + total)) {
        Py_XDECREF(found);
        return NULL;
    }
    search.answers = PyArray_DATA(found);
    bs_status status =
        (search.offsets ? bs_find_overlaps : bs_count_overlaps)(&search, &work.runner);
    return finish(state, &work, status, (PyObject *)found, label);
}

/* sum_up(column, aggregate, skips_nan, starts, stops, threads) -> a bs_summary for each, as bytes
 */
static PyObject *sum_up(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    ColumnObject *column;
    int aggregate;
    int skips_nan;
    PyArrayObject *starts;
    PyArrayObject *stops;
    int threads;
    if (!PyArg_ParseTuple(args, "O!ipO&O&i", state->column_type, &column, &aggregate, &skips_nan,
                          as_rows, &starts, as_rows, &stops, &threads)) {
        return NULL;
    }
    int64_t count = bs_min(PyArray_SIZE(starts), PyArray_SIZE(stops));
    PyArrayObject *summaries = new_vector(count * (int64_t)sizeof(bs_summary), NPY_UINT8);
    long_work work;
    if (!summaries || !work_begin(state, &work, threads, NULL, column->column.rows)) {
        Py_XDECREF(summaries);
        return NULL;
    }
    bs_windows windows = {&column->column,        (bs_aggregate)aggregate, skips_nan,
                          PyArray_DATA(starts),   PyArray_DATA(stops),     count,
                          PyArray_DATA(summaries)};
    return finish(state, &work, bs_sum_up(&windows, &work.runner), (PyObject *)summaries,
                  column->label);
}

typedef struct {
    const key_set *set;
    const bs_column *target;
    bool may_tie;
    bool may_touch;
    bool *holds_some;
    uint64_t *thresholds; /* may be NULL */
} checking;

static void check_pairs(void *context, int64_t start, int64_t stop) {
    const checking task = *(const checking *)context;
    for (int64_t first = start; first < stop; first += BS_BATCH) {
        int64_t count = bs_min(BS_BATCH, stop - first);
        _Alignas(BS_CACHE_LINE) bs_key_room rooms[2];
        bs_values sides[2];
        for (int side = 0; side < 2; side++) {
            sides[side] = bs_read_keys(&task.set->sources[side], task.target, false, NULL, first,
                                       count, &rooms[side]);
        }
        bs_check_ranges(task.target, sides, count, task.may_tie, task.holds_some + first);
        if (task.thresholds) {
            bs_reaches_needed(sides, count, task.may_touch, task.thresholds + first);
        }
    }
}

/* check_ranges(ends, lows, highs, may_tie[, may_touch]) -> whether each range holds anything, in
 * the terms of that target. With may_touch, also the reach that a row needs to meet it. */
static PyObject *check_ranges(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    PyObject *tuple;
    PyObject *lows;
    PyObject *highs;
    int may_tie;
    int may_touch = -1;
    key_target target;
    if (!PyArg_ParseTuple(args, "OOOp|p", &tuple, &lows, &highs, &may_tie, &may_touch) ||
        !parse_target(state, tuple, true, &target)) {
        return NULL;
    }
    key_set set;
    key_set_init(&set);
    PyObject *arrays = NULL;
    if (key_set_add(state, &set, &target, lows, false) &&
        key_set_add(state, &set, &target, highs, false)) {
        int dimensions = (int)bs_max(set.dimensions, 0);
        arrays = Py_BuildValue("NN", PyArray_SimpleNew(dimensions, set.shape, NPY_BOOL),
                               may_touch < 0 || !bs_is_number(target.column)
                                   ? Py_NewRef(Py_None)
                                   : PyArray_SimpleNew(dimensions, set.shape, NPY_INT64));
    }
    long_work work;
    if (arrays && work_begin(state, &work, 0, NULL, set.keys.count)) {
        checking task = {&set,
                         target.column,
                         may_tie,
                         may_touch,
                         data_or_null(PyTuple_GET_ITEM(arrays, 0)),
                         data_or_null(PyTuple_GET_ITEM(arrays, 1))};
        bs_job job = {check_pairs, &task, set.keys.count, INT64_C(64) * BS_BATCH,
                      INT64_C(512) * BS_BATCH};
        arrays = finish(state, &work, bs_run(&work.runner, &job), arrays, target.label);
    } else {
        Py_CLEAR(arrays);
    }
    key_set_clear(&set);
    return arrays;
}

PyMethodDef range_functions[] = {
    {"reach_tree", reach_tree, METH_VARARGS, NULL},
    {"walk_overlaps", walk_overlaps, METH_VARARGS, NULL},
    {"check_ranges", check_ranges, METH_VARARGS, NULL},
    {"sum_up", sum_up, METH_VARARGS, NULL},
    {0},
};
