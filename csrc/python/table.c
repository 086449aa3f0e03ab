/* TableBase: the commonest calls on a Table, with no Python frame. Whatever these do not settle
 * goes to the Python method of the same name with a leading underscore. */
#include "python/index.h"

typedef struct {
    PyObject_HEAD
    PyObject *index; /* an Index once there is one */
    int threads;
    char settled; /* no batch, however large, would bring a better index */
} TableObject;

static void table_dealloc(TableObject *self) {
    Py_XDECREF(self->index);
    free_object(self);
}

/* 1 with the answer or an exception in result, or 0 to leave the call to Python. */
BS_INLINE int try_index(TableObject *self, IndexObject *index, const bs_request *request,
                        PyObject *keys, PyObject **result) {
    one_key key;
    if (read_plain_key(&index->targets[0], keys, index->index.plan.descending, &key)) {
        bs_values part = values_of_key(&index->targets[0], &key);
        int64_t answer = 0;
        if (bs_answer_one(&index->index, request, &part, 1, &answer) != BS_OK) {
            return 0;
        }
        *result = files_unchanged_lately(index->files, &index->checked)
                      ? box_answer(request, &answer)
                      : NULL;
        return 1;
    }
    if (!self->settled || !(index->index.part_count == 1 || PyTuple_Check(keys))) {
        return 0;
    }
    *result = index_answer(index, request, keys, self->threads);
    if (!*result && PyErr_ExceptionMatches(index->state->StaleIndex)) {
        PyErr_Clear();
        return 0;
    }
    return 1;
}

static PyObject *leave_to_python(TableObject *self, const char *name, PyObject *const *args,
                                 Py_ssize_t count, PyObject *names) {
    PyObject *method = PyObject_GetAttrString((PyObject *)self, name);
    PyObject *result = method ? PyObject_Vectorcall(method, args, (size_t)count, names) : NULL;
    Py_XDECREF(method);
    return result;
}

BS_INLINE PyObject *ask(TableObject *self, const bs_request *request, const char *name,
                        PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *index;
    PyObject *result = NULL;
    Py_BEGIN_CRITICAL_SECTION(self);
    index = Py_XNewRef(self->index);
    Py_END_CRITICAL_SECTION();
    bool answered = index && index != Py_None && count == 1 && !names &&
                    try_index(self, (IndexObject *)index, request, args[0], &result);
    Py_XDECREF(index);
    return answered ? result : leave_to_python(self, name, args, count, names);
}

static PyObject *table_searchsorted(TableObject *self, PyObject *const *args, Py_ssize_t count,
                                    PyObject *names) {
    static const bs_request request = {.question = BS_POSITION};
    return ask(self, &request, "_searchsorted", args, count, names);
}

static PyObject *table_find(TableObject *self, PyObject *const *args, Py_ssize_t count,
                            PyObject *names) {
    static const bs_request request = {.question = BS_FIND, .missing = BS_MISSING};
    return ask(self, &request, "_find", args, count, names);
}

static PyObject *table_contains(TableObject *self, PyObject *const *args, Py_ssize_t count,
                                PyObject *names) {
    static const bs_request request = {.question = BS_CONTAINS};
    return ask(self, &request, "_contains", args, count, names);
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
    {0},
};

static PyMemberDef members[] = {
    {"_index", T_OBJECT, offsetof(TableObject, index), 0, NULL},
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
