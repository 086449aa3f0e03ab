/* The questions that keys put to a table. */
#include "python/table.h"

static void table_dealloc(TableObject *self) {
    Py_XDECREF(self->index);
    Py_XDECREF(self->plans);
    Py_XDECREF(self->rows.origin);
    Py_XDECREF(self->rows.arrays);
    free_object(self);
}

PyObject *or_python(TableObject *self, PyObject *result, const char *method, call given) {
    if (result || PyErr_Occurred()) {
        return result;
    }
    PyObject *bound = PyObject_GetAttrString((PyObject *)self, method);
    result =
        bound ? PyObject_Vectorcall(bound, given.args, (size_t)given.count, given.names) : NULL;
    Py_XDECREF(bound);
    return result;
}

static const parsed_request LEFT = {.request = {.question = BS_POSITION}};
static const parsed_request RIGHT = {.request = {.question = BS_POSITION, .after = true}};
static const parsed_request RANGE = {.request = {.question = BS_RANGE}};
static const parsed_request FIND = {.request = {.question = BS_FIND, .missing = BS_MISSING}};
static const parsed_request CONTAINS = {.request = {.question = BS_CONTAINS}};
static const parsed_request ASOF = {
    .request = {.question = BS_ASOF, .missing = BS_MISSING, .allow_exact = true}};

/* One key's parts as the index takes them; for an interval, then the last as the ends do. */
typedef struct {
    int count;
    one_key keys[BS_MAX_PARTS + 1];
    bs_values parts[BS_MAX_PARTS + 1];
} lone_key;

BS_INLINE bool read_part(const IndexObject *index, const key_target *target, PyObject *object,
                         lone_key *key, int part) {
    if (!read_plain_key(target, object, index->index.plan.descending, &key->keys[part])) {
        return false;
    }
    key->parts[part] = values_of_key(target, &key->keys[part]);
    return true;
}

BS_INLINE bool read_lone(const IndexObject *index, const parsed_request *asked, PyObject *object,
                         lone_key *key) {
    bool is_tuple = PyTuple_CheckExact(object); /* a named one goes by its names */
    Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(object) : 1;
    PyObject *const *given = is_tuple ? &PyTuple_GET_ITEM(object, 0) : &object;
    if (count < 1 || count > index->index.part_count) {
        return false;
    }
    key->count = (int)count;
    for (int part = 0; part < key->count; part++) {
        if (!read_part(index, &index->targets[part], given[part], key, part)) {
            return false;
        }
    }
    return !asked->ends.column || read_part(index, &asked->ends, given[count - 1], key, key->count);
}

BS_INLINE bool ask_one(IndexObject *index, const parsed_request *asked, const lone_key *key,
                       int64_t *answer) {
    return files_unchanged_lately(index->files, &index->checked) &&
           bs_answer_one(&index->index, &asked->request, key->parts, key->count, answer) == BS_OK;
}

static PyObject *ask_many(TableObject *self, IndexObject *index, const parsed_request *asked,
                          PyObject *keys) {
    bool is_tuple = PyTuple_CheckExact(keys);
    /* An iterator could not be read again. */
    if (!self->settled || !(index->index.part_count == 1 || is_tuple) || PyIter_Check(keys)) {
        return NULL;
    }
    for (Py_ssize_t i = 0; is_tuple && i < PyTuple_GET_SIZE(keys); i++) {
        if (PyIter_Check(PyTuple_GET_ITEM(keys, i))) {
            return NULL;
        }
    }
    PyObject *result = index_answer(index, asked, keys, self->threads);
    if (!result && (PyErr_ExceptionMatches(index->state->StaleIndex) ||
                    PyErr_ExceptionMatches(index->state->RowError))) {
        PyErr_Clear();
    }
    return result;
}

BS_INLINE PyObject *ask(TableObject *self, PyObject *held, const parsed_request *asked,
                        PyObject *keys) {
    IndexObject *index = (IndexObject *)held;
    lone_key key;
    int64_t answer[2];
    if (read_lone(index, asked, keys, &key)) {
        return ask_one(index, asked, &key, answer) ? box_answer(&asked->request, answer) : NULL;
    }
    return ask_many(self, index, asked, keys);
}

typedef struct {
    const char *method;
    const parsed_request *usual; /* for a call with no options */
    planner planner;
} question;

BS_INLINE PyObject *answer(TableObject *self, const question *asked, call given) {
    PyObject *result = NULL;
    if (asked->usual && given.count == 1 && !given.names) {
        PyObject *index = hold(self, &self->index);
        result = index ? ask(self, index, asked->usual, given.args[0]) : NULL;
        Py_XDECREF(index);
    } else if (asked->planner.method) {
        PlanObject *plan = plan_for(self, &asked->planner, given);
        result = plan ? ask(self, plan->index, &plan->parsed, given.args[0]) : NULL;
        Py_XDECREF(plan);
    }
    return result ? result : or_python(self, NULL, asked->method, given);
}

#define QUESTION(name, usual, planning)                                                            \
    static METHOD(name) {                                                                          \
        static const question asked = {"_" #name, usual, {planning, 1, true}};                     \
        return answer(self, &asked, (call){args, count, names});                                   \
    }

QUESTION(searchsorted, &LEFT, "_plan_searchsorted")
QUESTION(find, &FIND, "_plan_find")
QUESTION(contains, &CONTAINS, NULL)
QUESTION(asof, &ASOF, "_plan_asof")
QUESTION(find_interval, NULL, "_plan_find_interval")

BS_INLINE PyObject *answer_range(TableObject *self, const char *method, call given,
                                 PyObject *(*join)(PyObject *stop, PyObject *start)) {
    PyObject *index = given.count == 1 && !given.names ? hold(self, &self->index) : NULL;
    PyObject *pair = index ? ask(self, index, &RANGE, given.args[0]) : NULL;
    PyObject *start = pair ? PySequence_GetItem(pair, 0) : NULL;
    PyObject *stop = start ? PySequence_GetItem(pair, 1) : NULL;
    PyObject *result = stop ? join(stop, start) : NULL;
    Py_XDECREF(index);
    Py_XDECREF(pair);
    Py_XDECREF(start);
    Py_XDECREF(stop);
    return or_python(self, result, method, given);
}

static PyObject *as_pair(PyObject *stop, PyObject *start) { return PyTuple_Pack(2, start, stop); }

static METHOD(equal_range) {
    return answer_range(self, "_equal_range", (call){args, count, names}, as_pair);
}

static METHOD(count) {
    return answer_range(self, "_count", (call){args, count, names}, PyNumber_Subtract);
}

/* The fields of Lookup in binsearch/_table/fetching.py. */
enum { DIRECT, CELLS, FORM, CONVERT, FOR_MISS, VALUES_AT };

static PyObject *value_at(const PlanObject *plan, int64_t row) {
    PyObject *const *lookup = &PyTuple_GET_ITEM(plan->made, 0);
    if (row < 0) {
        return lookup[FOR_MISS] == Py_Ellipsis ? NULL : Py_NewRef(lookup[FOR_MISS]);
    }
    PyObject *value = lookup[CELLS] == Py_None
                          ? NULL
                          : read_cell((ColumnObject *)lookup[CELLS], row, lookup[FORM]);
    if (!value) {
        return PyObject_CallFunction(lookup[VALUES_AT], "L", (long long)row);
    }
    if (value != Py_None && lookup[CONVERT] != Py_None) {
        Py_SETREF(value, PyObject_CallOneArg(lookup[CONVERT], value));
    }
    return value;
}

static PyObject *look_up(TableObject *self, const PlanObject *plan, PyObject *keys) {
    IndexObject *index = (IndexObject *)plan->index;
    lone_key key;
    int64_t row;
    if (read_lone(index, &FIND, keys, &key)) {
        return ask_one(index, &FIND, &key, &row) ? value_at(plan, row) : NULL;
    }
    bool is_batch =
        PyList_Check(keys) || (PyArray_Check(keys) && PyArray_NDIM((PyArrayObject *)keys));
    if (is_batch && plan->parsed.dtype) {
        return ask_many(self, index, &plan->parsed, keys);
    }
    PyObject *rows = ask_many(self, index, &FIND, keys);
    PyObject *values = NULL;
    if (rows && PyArray_Check(rows)) {
        values = PyObject_CallOneArg(PyTuple_GET_ITEM(plan->made, VALUES_AT), rows);
    } else if (rows) {
        values = value_at(plan, rows == Py_None ? BS_MISSING : PyLong_AsLongLong(rows));
    }
    Py_XDECREF(rows);
    if (!values && PyErr_ExceptionMatches(index->state->RowError)) {
        PyErr_Clear();
    }
    return values;
}

static METHOD(lookup) {
    static const planner kind = {"_plan_lookup", 1, true};
    call given = {args, count, names};
    PlanObject *plan = plan_for(self, &kind, given);
    PyObject *result = plan ? look_up(self, plan, args[0]) : NULL;
    Py_XDECREF(plan);
    return or_python(self, result, "_lookup", given);
}

static bool has_no_value(const IndexObject *index, const lone_key *key) {
    for (int part = 0; part < key->count; part++) {
        if (isnan(key->keys[part].excess) ||
            (bs_has_nan(index->targets[part].column) && key->keys[part].code == BS_NAN_CODE)) {
            return true;
        }
    }
    return false;
}

/* The plan is (None, whether lo is included, whether hi is). */
static PyObject *slice_between(TableObject *self, const PlanObject *plan, PyObject *const *bounds) {
    IndexObject *index = (IndexObject *)plan->index;
    int64_t rows[2];
    for (int end = 0; end < 2; end++) {
        int64_t bound = end ^ index->index.plan.descending;
        bool is_included = PyTuple_GET_ITEM(plan->made, 1 + bound) == Py_True;
        lone_key key;
        if (!read_lone(index, &LEFT, bounds[bound], &key) || has_no_value(index, &key) ||
            !ask_one(index, is_included == end ? &RIGHT : &LEFT, &key, &rows[end])) {
            return NULL;
        }
    }
    return table_slice(self, rows[0], rows[1]);
}

static METHOD(between) {
    static const planner kind = {"_plan_between", 2, true};
    call given = {args, count, names};
    PlanObject *plan = plan_for(self, &kind, given);
    PyObject *result = plan ? slice_between(self, plan, args) : NULL;
    Py_XDECREF(plan);
    return or_python(self, result, "_between", given);
}

static PyObject *get_index(TableObject *self, void *Py_UNUSED(closure)) {
    PyObject *index = hold(self, &self->index);
    return index ? index : Py_NewRef(Py_None);
}

/* A closed table takes none. */
static int set_index(TableObject *self, PyObject *value, void *Py_UNUSED(closure)) {
    bool is_index = value && Py_IS_TYPE(value, state_of_type(Py_TYPE(self))->index_type);
    PyObject *old[2] = {0};
    Py_BEGIN_CRITICAL_SECTION(self);
    PyObject *index = is_index && self->rows.origin ? value : NULL;
    if (index != self->index) {
        old[0] = self->index;
        old[1] = self->plans;
        self->index = Py_XNewRef(index);
        self->plans = NULL;
    }
    Py_END_CRITICAL_SECTION();
    Py_XDECREF(old[0]);
    Py_XDECREF(old[1]);
    return 0;
}

static int table_has(TableObject *self, PyObject *key) {
    PyObject *answer = table_contains(self, &key, 1, NULL);
    if (answer && !PyBool_Check(answer)) {
        PyErr_SetString(state_of_type(Py_TYPE(self))->ArgumentError,
                        "'in' takes one key; for many, use contains()");
        Py_CLEAR(answer);
    }
    int found = answer ? answer == Py_True : -1;
    Py_XDECREF(answer);
    return found;
}

#define FAST (METH_FASTCALL | METH_KEYWORDS)

static PyMethodDef methods[] = {
    {"searchsorted", AS_METHOD(table_searchsorted), FAST,
     "searchsorted($self, /, k, side='left')\n--\n\n"
     "Where each key would go, before or after its equals, in the column's own direction."},
    {"find", AS_METHOD(table_find), FAST,
     "find($self, /, k, keep='first', *, missing=None)\n--\n\n"
     "The row of each key's first or last match.\n\n"
     "A miss is None for one key and MISSING in an array, unless missing gives a negative number."},
    {"contains", AS_METHOD(table_contains), FAST,
     "contains($self, /, k)\n--\n\nWhether each key is in the table."},
    {"equal_range", AS_METHOD(table_equal_range), FAST,
     "equal_range($self, /, k)\n--\n\n"
     "(start, stop) of the rows that match each key; the two are equal for a miss."},
    {"count", AS_METHOD(table_count), FAST,
     "count($self, /, k)\n--\n\nHow many rows match each key."},
    {"lookup", AS_METHOD(table_lookup), FAST,
     "lookup($self, /, k, column, default=...)\n--\n\n"
     "The column's value in each key's first row, in the column's own type.\n\n"
     "A miss raises KeyError unless there is a default. A default of None gives a null.\n"
     "A default that the type cannot hold is an error."},
    {"asof", AS_METHOD(table_asof), FAST,
     "asof($self, /, k, direction='backward', tolerance=None, allow_exact_matches=True, *, "
     "missing=None)\n--\n\n"
     "The row nearest in value to each key, as pandas.merge_asof chooses it.\n\n"
     "The last part given is the one that may differ; those before it must match exactly.\n"
     "`direction` may also be 'forward' or 'nearest'. Among equal rows, it takes the one next to\n"
     "the key's insertion point."},
    {"find_interval", AS_METHOD(table_find_interval), FAST,
     "find_interval($self, /, k, end, inclusive='both', *, keep=None, missing=None)\n--\n\n"
     "The row whose range, from its key to its `end` column, holds each key.\n\n"
     "Ranges that overlap raise ValueError, unless `keep` is 'narrowest'. Leading parts of a\n"
     "composite key must match exactly."},
    {"between", AS_METHOD(table_between), FAST,
     "between($self, /, lo=None, hi=None, inclusive='both')\n--\n\n"
     "The rows whose key lies from `lo` to `hi`, without a copy. None is unbounded.\n\n"
     "`inclusive` may also be 'left', 'right' or 'neither'."},
    {"take", AS_METHOD(table_take), FAST,
     "take($self, /, rows, columns=None, fill_value=...)\n--\n\n"
     "A copy of these rows. A negative row is missing: an error, or else `fill_value`.\n\n"
     "`fill_value` may be None for nulls, or a dict with a value for each column."},
    {0},
};

static PyMemberDef members[] = {
    {"_threads", Py_T_INT, offsetof(TableObject, threads), 0, NULL},
    {"_settled", Py_T_BOOL, offsetof(TableObject, settled), 0, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"_index", (getter)get_index, (setter)set_index, NULL, NULL},
    {"_rows", (getter)table_get_rows, (setter)table_set_rows, NULL, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, table_dealloc},     {Py_tp_methods, methods},
    {Py_tp_members, members},           {Py_tp_getset, properties},
    {Py_sq_contains, table_has},        {Py_mp_length, table_length},
    {Py_mp_subscript, table_subscript}, {0},
};

PyType_Spec table_spec = {"binsearch._core.TableBase", sizeof(TableObject), 0,
                          SEALED | Py_TPFLAGS_BASETYPE, slots};
