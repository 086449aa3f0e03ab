/* A call with the same options as an earlier one has been checked already. */
#include "python/table.h"

#define MOST_PLANS 32

static void plan_dealloc(PlanObject *self) {
    Py_XDECREF(self->index);
    Py_XDECREF(self->names);
    Py_XDECREF(self->options);
    Py_XDECREF(self->made);
    free_object(self);
}

static PyType_Slot slots[] = {{Py_tp_dealloc, plan_dealloc}, {0}};
PyType_Spec plan_spec = {"binsearch._core.Plan", sizeof(PlanObject), 0, MADE_IN_C, slots};

/* Equal objects of other types may differ, as 0.0 and -0.0 do. */
static bool is_equal_word(PyObject *a, PyObject *b) {
    return Py_TYPE(a) == Py_TYPE(b) && (PyUnicode_CheckExact(a) || PyLong_CheckExact(a)) &&
           PyObject_RichCompareBool(a, b, Py_EQ) > 0;
}

static bool are_equal(PyObject *a, PyObject *b) {
    if (!PyTuple_CheckExact(a) || !PyTuple_CheckExact(b)) {
        return is_equal_word(a, b);
    }
    bool same = PyTuple_GET_SIZE(a) == PyTuple_GET_SIZE(b);
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(a); i++) {
        same = is_equal_word(PyTuple_GET_ITEM(a, i), PyTuple_GET_ITEM(b, i));
    }
    return same;
}

BS_INLINE bool are_same(PyObject *tuple, PyObject *const *items, Py_ssize_t count) {
    bool same = PyTuple_GET_SIZE(tuple) == count;
    for (Py_ssize_t i = 0; same && i < count; i++) {
        same = PyTuple_GET_ITEM(tuple, i) == items[i] ||
               are_equal(PyTuple_GET_ITEM(tuple, i), items[i]);
    }
    return same;
}

BS_INLINE Py_ssize_t option_count(const planner *kind, call given) {
    return given.count + (given.names ? PyTuple_GET_SIZE(given.names) : 0) - kind->leading;
}

BS_INLINE Py_ssize_t part_count(call given) {
    return PyTuple_Check(given.args[0]) ? PyTuple_GET_SIZE(given.args[0]) : -1;
}

BS_INLINE bool fits(const PlanObject *plan, const planner *kind, call given) {
    return plan->planner == kind && plan->parts == part_count(given) &&
           are_same(plan->options, given.args + kind->leading, option_count(kind, given)) &&
           (plan->names == given.names ||
            (plan->names && given.names && are_equal(plan->names, given.names)));
}

static PyObject *tuple_of(PyObject *first, PyObject *const *rest, Py_ssize_t count) {
    Py_ssize_t lead = first != NULL;
    PyObject *tuple = PyTuple_New(lead + count);
    for (Py_ssize_t i = 0; tuple && i < lead + count; i++) {
        PyTuple_SET_ITEM(tuple, i, Py_NewRef(i < lead ? first : rest[i - lead]));
    }
    return tuple;
}

static void remember(TableObject *self, PlanObject *plan) {
    PyObject *old = hold(self, &self->plans);
    PyObject *plans = tuple_of((PyObject *)plan, old ? &PyTuple_GET_ITEM(old, 0) : NULL,
                               old ? bs_min(PyTuple_GET_SIZE(old), MOST_PLANS - 1) : 0);
    Py_BEGIN_CRITICAL_SECTION(self);
    if (plans && plan->index == self->index && self->rows.origin) {
        PyObject *replaced = self->plans;
        self->plans = plans;
        plans = replaced;
    }
    Py_END_CRITICAL_SECTION();
    PyErr_Clear();
    Py_XDECREF(plans);
    Py_XDECREF(old);
}

static PlanObject *make_plan(TableObject *self, const planner *kind, call given) {
    core_state *state = state_of_type(Py_TYPE(self));
    PlanObject *plan = (PlanObject *)state->plan_type->tp_alloc(state->plan_type, 0);
    if (!plan) {
        return NULL;
    }
    plan->planner = kind;
    plan->parts = part_count(given);
    plan->index = hold(self, &self->index);
    plan->names = Py_XNewRef(given.names);
    plan->options = tuple_of(NULL, given.args + kind->leading, option_count(kind, given));
    plan->made = or_python(self, NULL, kind->method, given);
    PyObject *request =
        plan->made && plan->made != Py_None ? PyTuple_GetItem(plan->made, 0) : plan->made;
    if (request && (request == Py_None || parse_request(state, request, &plan->parsed))) {
        remember(self, plan);
        return plan;
    }
    if (PyErr_ExceptionMatches(PyExc_Exception)) { /* the method itself says what is wrong */
        PyErr_Clear();
    }
    Py_DECREF(plan);
    return NULL;
}

PlanObject *plan_for(TableObject *self, const planner *kind, call given) {
    PlanObject *plan = NULL;
    bool may_plan = given.count >= kind->leading;
    Py_BEGIN_CRITICAL_SECTION(self);
    may_plan = may_plan && (self->index || !kind->needs_index);
    Py_ssize_t count = may_plan && self->plans ? PyTuple_GET_SIZE(self->plans) : 0;
    for (Py_ssize_t i = 0; !plan && i < count; i++) {
        PlanObject *known = (PlanObject *)PyTuple_GET_ITEM(self->plans, i);
        plan = fits(known, kind, given) ? (PlanObject *)Py_NewRef(known) : NULL;
    }
    Py_END_CRITICAL_SECTION();
    plan = plan || !may_plan ? plan : make_plan(self, kind, given);
    if (plan && (plan->made == Py_None || (kind->needs_index && !plan->index))) {
        Py_CLEAR(plan);
    }
    return plan;
}
