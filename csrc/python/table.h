/* TableBase: the commonest calls on a Table, with no Python frame. Whatever these do not settle
 * goes to the Python method of the same name with a leading underscore.
 *
 * The functions here give NULL with no exception to leave the call to Python. */
#ifndef BS_PYTHON_TABLE_H
#define BS_PYTHON_TABLE_H

#include "python/index.h"

/* Some rows of a list of columns, which _table/slices.py describes. */
typedef struct {
    PyObject *origin, *arrays; /* NULL once closed */
    int64_t start, stop;
    bool is_derived; /* made here, and Python has built nothing for it yet */
} row_window;

typedef struct {
    PyObject_HEAD
    PyObject *index; /* an Index once there is one */
    PyObject *plans; /* a tuple, the newest first */
    row_window rows;
    int threads;
    char settled; /* no batch, however large, would bring a better index */
} TableObject;

typedef struct {
    PyObject *const *args;
    Py_ssize_t count;
    PyObject *names;
} call;

#define METHOD(name)                                                                               \
    PyObject *table_##name(TableObject *self, PyObject *const *args, Py_ssize_t count,             \
                           PyObject *names)

BS_INLINE PyObject *hold(TableObject *self, PyObject **member) {
    PyObject *held;
    (void)self;
    Py_BEGIN_CRITICAL_SECTION(self);
    held = Py_XNewRef(*member);
    Py_END_CRITICAL_SECTION();
    return held;
}

/* Gives the result if there is one, and passes an exception on. */
PyObject *or_python(TableObject *self, PyObject *result, const char *method, call given);

/* table_plans.c */

/* What Python made of a call's options. It holds for as long as the index does. */
typedef struct {
    PyObject_HEAD
    const struct planner *planner;
    PyObject *index, *names, *options;
    Py_ssize_t parts; /* of a key that is a tuple */
    PyObject *made;
    parsed_request parsed;
} PlanObject;

/* The method takes the call's own arguments. It gives None, or a tuple that begins with a Request
 * or None. The leading arguments are keys or rows, and those after them are options. */
typedef struct planner {
    const char *method;
    Py_ssize_t leading;
    bool needs_index;
} planner;

PlanObject *plan_for(TableObject *self, const planner *kind, call given);

/* table_rows.c */
PyObject *table_subscript(TableObject *self, PyObject *item);
Py_ssize_t table_length(TableObject *self);
PyObject *table_slice(TableObject *self, int64_t start, int64_t stop);
PyObject *table_get_rows(TableObject *self, void *closure);
int table_set_rows(TableObject *self, PyObject *value, void *closure);
METHOD(take);

#endif
