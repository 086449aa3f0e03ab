/* TableBase: the commonest calls on a Table, with no Python frame. Whatever these do not settle
 * goes to the Python method of the same name with a leading underscore. */
#include "python/index.h"

typedef struct {
    PyObject_HEAD
    PyObject *index;  /* an Index once there is one */
    PyObject *lookup; /* the last one: (column, default, Column, an array of its type, fill) */
    int threads;
    char settled; /* no batch, however large, would bring a better index */
} TableObject;

static void table_dealloc(TableObject *self) {
    Py_XDECREF(self->index);
    Py_XDECREF(self->lookup);
    free_object(self);
}

/* These give NULL with no exception to leave the call to Python. */

BS_INLINE PyObject *ask_one(IndexObject *index, const bs_request *request, PyArrayObject *like,
                            one_key *key) {
    bs_values part = values_of_key(&index->targets[0], key);
    int64_t answer = 0;
    if (bs_answer_one(&index->index, request, &part, 1, &answer) != BS_OK ||
        !files_unchanged_lately(index->files, &index->checked)) {
        return NULL;
    }
    return like ? PyArray_GETITEM(like, (char *)&answer) : box_answer(request, &answer);
}

BS_INLINE PyObject *ask_index(TableObject *self, IndexObject *index, const bs_request *request,
                              PyArrayObject *like, PyObject *keys) {
    one_key key;
    if (read_plain_key(&index->targets[0], keys, index->index.plan.descending, &key)) {
        return ask_one(index, request, like, &key);
    }
    bool is_tuple = PyTuple_Check(keys);
    /* An iterator could not be read again, and one looked-up value is no array. */
    bool is_batch =
        PyList_Check(keys) || (PyArray_Check(keys) && PyArray_NDIM((PyArrayObject *)keys));
    if (!self->settled || !(index->index.part_count == 1 || is_tuple) || PyIter_Check(keys) ||
        (like && !is_batch)) {
        return NULL;
    }
    for (Py_ssize_t i = 0; is_tuple && i < PyTuple_GET_SIZE(keys); i++) {
        if (PyIter_Check(PyTuple_GET_ITEM(keys, i))) {
            return NULL;
        }
    }
    PyObject *result =
        index_answer(index, request, like ? PyArray_DESCR(like) : NULL, keys, self->threads);
    if (!result && (PyErr_ExceptionMatches(index->state->StaleIndex) ||
                    PyErr_ExceptionMatches(index->state->RowError))) {
        PyErr_Clear();
    }
    return result;
}

BS_INLINE PyObject *hold(TableObject *self, PyObject **member) {
    PyObject *held;
    (void)self;
    Py_BEGIN_CRITICAL_SECTION(self);
    held = *member == Py_None ? NULL : Py_XNewRef(*member);
    Py_END_CRITICAL_SECTION();
    return held;
}

BS_INLINE PyObject *ask(TableObject *self, const bs_request *request, PyArrayObject *like,
                        PyObject *keys) {
    PyObject *index = hold(self, &self->index);
    PyObject *result = index ? ask_index(self, (IndexObject *)index, request, like, keys) : NULL;
    Py_XDECREF(index);
    return result;
}

typedef struct {
    PyObject *const *args;
    Py_ssize_t count;
    PyObject *names;
} call;

static PyObject *leave_to_python(TableObject *self, const char *name, call given) {
    PyObject *method = PyErr_Occurred() ? NULL : PyObject_GetAttrString((PyObject *)self, name);
    PyObject *result =
        method ? PyObject_Vectorcall(method, given.args, (size_t)given.count, given.names) : NULL;
    Py_XDECREF(method);
    return result;
}

static bool is_text(PyObject *object, const char *text) {
    return PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, text) == 0;
}

/* Whether the call has just the required arguments, and perhaps the next one, of that name. */
BS_INLINE bool read_option(call given, Py_ssize_t required, const char *name, PyObject **option) {
    Py_ssize_t total = given.count + (given.names ? PyTuple_GET_SIZE(given.names) : 0);
    *option = total == required + 1 ? given.args[required] : NULL;
    return given.count >= required && total <= required + (name != NULL) &&
           (total == given.count || is_text(PyTuple_GET_ITEM(given.names, 0), name));
}

typedef struct {
    const char *method, *option, *choices[2];
    bs_request requests[2];
} question;

BS_INLINE PyObject *answer(TableObject *self, const question *asked, call given) {
    PyObject *option;
    PyObject *result = NULL;
    if (read_option(given, 1, asked->option, &option)) {
        bool is_second = option && is_text(option, asked->choices[1]);
        if (!option || is_second || is_text(option, asked->choices[0])) {
            result = ask(self, &asked->requests[is_second], NULL, given.args[0]);
        }
    }
    return result ? result : leave_to_python(self, asked->method, given);
}

static const question searchsorted = {
    "_searchsorted",
    "side",
    {"left", "right"},
    {{.question = BS_POSITION}, {.question = BS_POSITION, .after = true}}};
static const question find = {"_find",
                              "keep",
                              {"first", "last"},
                              {{.question = BS_FIND, .missing = BS_MISSING},
                               {.question = BS_FIND, .missing = BS_MISSING, .after = true}}};
static const question contains = {.method = "_contains", .requests = {{.question = BS_CONTAINS}}};
static const question asof = {
    "_asof",
    "direction",
    {"backward", "forward"},
    {{.question = BS_ASOF, .missing = BS_MISSING, .allow_exact = true},
     {.question = BS_ASOF, .missing = BS_MISSING, .allow_exact = true, .direction = BS_FORWARD}}};

#define METHOD(name)                                                                               \
    static PyObject *table_##name(TableObject *self, PyObject *const *args, Py_ssize_t count,      \
                                  PyObject *names)

METHOD(searchsorted) { return answer(self, &searchsorted, (call){args, count, names}); }
METHOD(find) { return answer(self, &find, (call){args, count, names}); }
METHOD(contains) { return answer(self, &contains, (call){args, count, names}); }
METHOD(asof) { return answer(self, &asof, (call){args, count, names}); }

/* Gives the stop, and sets the start. */
static PyObject *ask_range(TableObject *self, call given, PyObject **start) {
    bool is_plain = given.count == 1 && !given.names;
    *start = is_plain ? ask(self, &searchsorted.requests[0], NULL, given.args[0]) : NULL;
    return *start ? ask(self, &searchsorted.requests[1], NULL, given.args[0]) : NULL;
}

METHOD(equal_range) {
    call given = {args, count, names};
    PyObject *start;
    PyObject *stop = ask_range(self, given, &start);
    PyObject *result =
        stop ? PyTuple_Pack(2, start, stop) : leave_to_python(self, "_equal_range", given);
    Py_XDECREF(start);
    Py_XDECREF(stop);
    return result;
}

METHOD(count) {
    call given = {args, count, names};
    PyObject *start;
    PyObject *stop = ask_range(self, given, &start);
    PyObject *result =
        stop ? PyNumber_InPlaceSubtract(stop, start) : leave_to_python(self, "_count", given);
    Py_XDECREF(start);
    Py_XDECREF(stop);
    return result;
}

/* A call like the last one, by the identity of its column and its default, is checked already. */
METHOD(lookup) {
    call given = {args, count, names};
    PyObject *fallback;
    PyObject *result = NULL;
    PyObject *last = read_option(given, 2, "default", &fallback) ? hold(self, &self->lookup) : NULL;
    if (last && PyTuple_GET_ITEM(last, 0) == args[1] &&
        PyTuple_GET_ITEM(last, 1) == (fallback ? fallback : Py_Ellipsis) &&
        fallback != Py_Ellipsis) {
        PyObject *fill = PyTuple_GET_ITEM(last, 4);
        bs_request request = {.question = BS_LOOKUP,
                              .column = &((ColumnObject *)PyTuple_GET_ITEM(last, 2))->column,
                              .fill = fallback ? (const uint8_t *)PyBytes_AS_STRING(fill) : NULL};
        result = ask(self, &request, (PyArrayObject *)PyTuple_GET_ITEM(last, 3), args[0]);
    }
    Py_XDECREF(last);
    return result ? result : leave_to_python(self, "_lookup", given);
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
     "A miss raises KeyError unless there is a default. A default of None gives a null."},
    {"asof", AS_METHOD(table_asof), FAST,
     "asof($self, /, k, direction='backward', tolerance=None, allow_exact_matches=True, *, "
     "missing=None)\n--\n\n"
     "The row nearest in value to each key, as pandas.merge_asof chooses it.\n\n"
     "The last part given is the one that may differ; those before it must match exactly."},
    {0},
};

static PyMemberDef members[] = {
    {"_index", T_OBJECT, offsetof(TableObject, index), 0, NULL},
    {"_last_lookup", T_OBJECT, offsetof(TableObject, lookup), 0, NULL},
    {"_threads", T_INT, offsetof(TableObject, threads), 0, NULL},
    {"_settled", T_BOOL, offsetof(TableObject, settled), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, table_dealloc},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {Py_sq_contains, table_has},
    {0},
};

PyType_Spec table_spec = {"binsearch._core.TableBase", sizeof(TableObject), 0,
                          SEALED | Py_TPFLAGS_BASETYPE, slots};
