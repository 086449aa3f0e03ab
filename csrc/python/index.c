/* Index: a proven order over some columns, which answers questions. It never changes. */
#include "python/index.h"

#include "os/machine.h"
#include "os/memory.h"
#include "search/asof.h"
#include "search/order.h"

#define STAYS_WARM_NANOSECONDS 1000000000

static void index_dealloc(IndexObject *self) {
    if (self->stored.obj) {
        PyBuffer_Release(&self->stored);
    } else {
        bs_index_clear(&self->index);
    }
    Py_XDECREF(self->target_tuples);
    Py_XDECREF(self->files);
    free_object(self);
}

static IndexObject *new_index(core_state *state, PyObject *targets, PyObject *files,
                              bool like_numpy) {
    Py_ssize_t count = PyTuple_GET_SIZE(targets);
    if (count < 1 || count > BS_MAX_PARTS) {
        PyErr_Format(state->ArgumentError, "a key has from 1 to %d parts", BS_MAX_PARTS);
        return NULL;
    }
    IndexObject *self = (IndexObject *)state->index_type->tp_alloc(state->index_type, 0);
    if (!self) {
        return NULL;
    }
    self->state = state;
    self->target_tuples = Py_NewRef(targets);
    self->files = Py_NewRef(files);
    self->index.part_count = (int)count;
    self->index.unchecked = like_numpy;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!parse_target(state, PyTuple_GET_ITEM(targets, i), !like_numpy, &self->targets[i])) {
            Py_DECREF(self);
            return NULL;
        }
        self->index.parts[i] = self->targets[i].column;
    }
    return self;
}

/* A changed file explains any other failure, and spoils a success. */
static bool succeeded(IndexObject *self, bs_status status) {
    if (status == BS_INTERRUPTED || !files_unchanged(self->files)) {
        return false;
    }
    if (status != BS_OK) {
        raise_status(self->state, status, self->targets[0].label);
    }
    return status == BS_OK;
}

/* build_index(targets, files, proof, descending, most_fences, like_numpy, threads, progress
 * [, nulls_last]) -> an Index, or the first row out of order */
static PyObject *build_index(PyObject *module, PyObject *args) {
    PyObject *targets;
    PyObject *files;
    int proof;
    int descending;
    long long most_fences;
    int like_numpy;
    int threads;
    PyObject *progress;
    PyObject *nulls_last = Py_None;
    if (!PyArg_ParseTuple(args, "O!O!ipLpiO|O", &PyTuple_Type, &targets, &PyTuple_Type, &files,
                          &proof, &descending, &most_fences, &like_numpy, &threads, &progress,
                          &nulls_last)) {
        return NULL;
    }
    IndexObject *self = new_index(PyModule_GetState(module), targets, files, like_numpy);
    long_work work;
    if (!self || !work_begin(self->state, &work, threads, progress,
                             most_fences || proof == BS_PROVE ? self->index.parts[0]->rows : 0)) {
        Py_XDECREF(self);
        return NULL;
    }
    int64_t bad_row = 0;
    self->index.plan.descending = descending;
    self->index.plan.nulls_last = nulls_last == Py_True;
    self->index.nulls_are_placed = nulls_last != Py_None;
    bs_status status =
        bs_index_build(&self->index, (bs_proof)proof, most_fences, &work.runner, &bad_row);
    work_end(&work);
    bool fine = succeeded(self, status == BS_OUT_OF_ORDER ? BS_OK : status);
    if (fine && status == BS_OK) {
        return (PyObject *)self;
    }
    Py_DECREF(self);
    return fine ? PyLong_FromLongLong(bad_row) : NULL;
}

typedef struct {
    bs_index *index;
    const void *stored;
} loading;

static void load_nodes(void *context) {
    const loading *task = context;
    if (task->index->nodes != task->stored) {
        memcpy(task->index->nodes, task->stored, (size_t)task->index->bytes);
        bs_shortcut_build(task->index);
    }
    if (!bs_index_is_closed(task->index)) {
        bs_abort(BS_CORRUPT);
    }
}

/* load_index(targets, files, plan, nodes, copy) -> an Index, or None if these do not fit */
static PyObject *load_index(PyObject *module, PyObject *args) {
    PyObject *targets;
    PyObject *files;
    const char *plan;
    Py_ssize_t plan_size;
    PyObject *nodes;
    int copy;
    if (!PyArg_ParseTuple(args, "O!O!y#Op", &PyTuple_Type, &targets, &PyTuple_Type, &files, &plan,
                          &plan_size, &nodes, &copy)) {
        return NULL;
    }
    IndexObject *self = new_index(PyModule_GetState(module), targets, files, false);
    if (!self || PyObject_GetBuffer(nodes, &self->stored, PyBUF_SIMPLE) < 0) {
        Py_XDECREF(self);
        return NULL;
    }
    bs_index *index = &self->index;
    memcpy(&index->plan, plan, (size_t)bs_min(plan_size, sizeof index->plan));
    bool fits = plan_size == sizeof index->plan && bs_index_lay_out(index) &&
                index->bytes == self->stored.len;
    index->nodes = fits && copy ? bs_allocate(index->bytes) : self->stored.buf;
    loading task = {index, self->stored.buf};
    fits = fits && index->nodes && bs_guarded(load_nodes, &task) == BS_OK;
    if (index->nodes != self->stored.buf) {
        PyBuffer_Release(&self->stored);
    }
    if (!fits) {
        Py_SETREF(self, (IndexObject *)Py_NewRef(Py_None));
    }
    return (PyObject *)self;
}

static bool read_keys(IndexObject *self, PyObject *keys, const key_target *ends, key_set *set) {
    bool is_tuple = PyTuple_Check(keys);
    Py_ssize_t count = is_tuple ? PyTuple_GET_SIZE(keys) : 1;
    bool descending = self->index.plan.descending;
    if (count < 1 || count > self->index.part_count) {
        PyErr_Format(self->state->ArgumentError,
                     "%S: the key has %d part(s), and this tuple has %zd. A tuple holds the parts "
                     "of one key; pass many keys as a list or an array",
                     self->targets[0].label, self->index.part_count, count);
        return false;
    }
    set->keys.part_count = (int)count;
    for (Py_ssize_t i = 0; i < count + (ends != NULL); i++) {
        PyObject *part = is_tuple ? PyTuple_GET_ITEM(keys, bs_min(i, count - 1)) : keys;
        if (!key_set_add(self->state, set, i < count ? &self->targets[i] : ends, part,
                         descending)) {
            return false;
        }
    }
    return true;
}

static bool is_cold(IndexObject *self, int64_t key_count) {
    if (PyTuple_GET_SIZE(self->files) == 0 || key_count < 2) {
        return false;
    }
    int64_t now = bs_coarse_clock();
    if (now < self->warm_until) {
        return false;
    }
    if (bs_is_cold(&self->index, key_count)) {
        return true;
    }
    self->warm_until = now + STAYS_WARM_NANOSECONDS;
    return false;
}

PyObject *box_answer(const bs_request *request, const void *answer) {
    if (request->question == BS_CONTAINS) {
        return Py_NewRef(*(const bool *)answer ? Py_True : Py_False);
    }
    long long row = *(const int64_t *)answer;
    if (request->question == BS_RANGE) {
        return Py_BuildValue("LL", row, (long long)((const int64_t *)answer)[1]);
    }
    return row == BS_MISSING ? Py_NewRef(Py_None) : PyLong_FromLongLong(row);
}

static PyObject *answer_keys(IndexObject *self, const parsed_request *asked, const bs_keys *keys,
                             int dimensions, const npy_intp *shape, int threads) {
    const bs_request *request = &asked->request;
    PyArray_Descr *dtype = (PyArray_Descr *)Py_XNewRef(asked->dtype);
    bool boxed = dimensions <= 0 && !dtype;
    bool is_pair = request->question == BS_RANGE;
    int64_t one[2] = {0};
    PyObject *answers = NULL;
    if (!boxed) {
        dtype =
            dtype ? dtype
                  : PyArray_DescrFromType(request->question == BS_CONTAINS ? NPY_BOOL : NPY_INT64);
        npy_intp sizes[NPY_MAXDIMS + 1] = {2};
        dimensions = (int)bs_max(dimensions, 0);
        memcpy(sizes + 1, shape, (size_t)dimensions * sizeof *sizes);
        answers = PyArray_Empty(dimensions + is_pair, sizes + !is_pair, dtype, 0);
    }
    bool cold = is_cold(self, keys->count);
    long_work work;
    if ((!boxed && !answers) ||
        !work_begin(self->state, &work, threads, NULL, cold ? INT64_MAX : keys->count)) {
        Py_XDECREF(answers);
        return NULL;
    }
    bs_status status = bs_answer(&self->index, request, keys, cold, &work.runner,
                                 boxed ? one : PyArray_DATA((PyArrayObject *)answers));
    work_end(&work);
    bool fine = status == BS_OK && dimensions <= 0
                    ? files_unchanged_lately(self->files, &self->checked)
                    : succeeded(self, status);
    if (!fine) {
        Py_XDECREF(answers);
        return NULL;
    }
    return boxed ? box_answer(request, one) : answers;
}

PyObject *index_answer(IndexObject *self, const parsed_request *asked, PyObject *keys,
                       int threads) {
    key_set set;
    key_set_init(&set);
    PyObject *answers = NULL;
    if (read_keys(self, keys, asked->ends.column ? &asked->ends : NULL, &set)) {
        answers = answer_keys(self, asked, &set.keys, set.dimensions, set.shape, threads);
    }
    key_set_clear(&set);
    return answers;
}

/* Keys: keys that are converted once, to be put to several indexes over the same types. */
typedef struct {
    PyObject_HEAD
    key_set set;
    PyObject *given;
} KeysObject;

static void keys_dealloc(KeysObject *self) {
    key_set_clear(&self->set);
    Py_XDECREF(self->given);
    free_object(self);
}

static PyType_Slot keys_slots[] = {{Py_tp_dealloc, keys_dealloc}, {0}};
PyType_Spec keys_spec = {"binsearch._core.Keys", sizeof(KeysObject), 0, MADE_IN_C, keys_slots};

static PyObject *index_convert(IndexObject *self, PyObject *keys) {
    PyTypeObject *type = self->state->keys_type;
    KeysObject *converted = (KeysObject *)type->tp_alloc(type, 0);
    if (converted) {
        key_set_init(&converted->set);
        converted->given = Py_NewRef(keys);
        if (!read_keys(self, keys, NULL, &converted->set)) {
            Py_CLEAR(converted);
        }
    }
    return (PyObject *)converted;
}

bool parse_request(core_state *state, PyObject *tuple, parsed_request *parsed) {
    int question;
    int after;
    long long missing;
    int direction;
    int allow_exact;
    int end_inclusive;
    PyObject *tolerance;
    PyObject *detail;
    if (!PyArg_ParseTuple(tuple, "ipLipOpO", &question, &after, &missing, &direction, &allow_exact,
                          &tolerance, &end_inclusive, &detail)) {
        return false;
    }
    *parsed = (parsed_request){.request = {.question = (bs_question)question,
                                           .after = after,
                                           .missing = missing,
                                           .direction = (bs_direction)direction,
                                           .allow_exact = allow_exact,
                                           .has_tolerance = tolerance != Py_None,
                                           .end_inclusive = end_inclusive}};
    bs_request *request = &parsed->request;
    if (request->has_tolerance) {
        unsigned long long high;
        unsigned long long whole;
        if (!PyArg_Parse(tolerance, "(KKd)", &high, &whole, &request->tolerance.rest)) {
            return false;
        }
        request->tolerance.high = high;
        request->tolerance.whole = whole;
    }
    if (question == BS_INTERVAL) {
        if (!parse_target(state, detail, true, &parsed->ends)) {
            return false;
        }
        request->column = parsed->ends.column;
    } else if (question == BS_LOOKUP) {
        ColumnObject *column;
        Py_ssize_t size;
        if (!PyArg_Parse(detail, "(O!O!z#)", state->column_type, &column, &PyArrayDescr_Type,
                         &parsed->dtype, &request->fill, &size)) {
            return false;
        }
        request->column = &column->column;
    }
    return true;
}

/* answer(request, keys, threads[, subset]), where a subset numbers some of a Keys object's keys */
static PyObject *index_answer_method(IndexObject *self, PyObject *args) {
    PyObject *request;
    PyObject *keys;
    int threads;
    PyArrayObject *subset = NULL;
    parsed_request parsed;
    if (!PyArg_ParseTuple(args, "O!Oi|O!", &PyTuple_Type, &request, &keys, &threads, &PyArray_Type,
                          &subset) ||
        !parse_request(self->state, request, &parsed)) {
        return NULL;
    }
    if (!Py_IS_TYPE(keys, self->state->keys_type)) {
        return index_answer(self, &parsed, keys, threads);
    }
    const key_set *set = &((KeysObject *)keys)->set;
    bs_keys chosen = set->keys;
    if (subset) {
        chosen.subset = PyArray_DATA(subset);
        chosen.count = PyArray_SIZE(subset);
    }
    return answer_keys(self, &parsed, &chosen, subset ? 1 : set->dimensions,
                       subset ? PyArray_SHAPE(subset) : set->shape, threads);
}

/* find_overlap(ends, starts, may_touch, threads) -> the row of a faulty range, or None */
static PyObject *index_find_overlap(IndexObject *self, PyObject *args) {
    PyObject *target;
    PyObject *starts;
    int may_touch;
    int threads;
    key_target ends;
    if (!PyArg_ParseTuple(args, "OOpi", &target, &starts, &may_touch, &threads) ||
        !parse_target(self->state, target, true, &ends)) {
        return NULL;
    }
    key_set set;
    key_set_init(&set);
    long_work work;
    int64_t bad_row = 0;
    bs_status status = BS_INTERRUPTED;
    if (key_set_add(self->state, &set, &ends, starts, false) &&
        work_begin(self->state, &work, threads, NULL, ends.column->rows)) {
        status = bs_check_intervals(&self->index, set.sources, ends.column, may_touch, &work.runner,
                                    &bad_row);
        work_end(&work);
    }
    key_set_clear(&set);
    if (!succeeded(self, status == BS_OUT_OF_ORDER ? BS_OK : status)) {
        return NULL;
    }
    return status == BS_OK ? Py_NewRef(Py_None) : PyLong_FromLongLong(bad_row);
}

static PyObject *index_plan(IndexObject *self, void *Py_UNUSED(closure)) {
    return PyBytes_FromStringAndSize((const char *)&self->index.plan, sizeof self->index.plan);
}

static int index_getbuffer(IndexObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, (PyObject *)self,
                             self->index.nodes ? self->index.nodes : (void *)self,
                             (Py_ssize_t)self->index.bytes, 1, flags);
}

static PyMethodDef methods[] = {
    {"answer", AS_METHOD(index_answer_method), METH_VARARGS, NULL},
    {"convert", AS_METHOD(index_convert), METH_O, NULL},
    {"find_overlap", AS_METHOD(index_find_overlap), METH_VARARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"first", Py_T_LONGLONG, offsetof(IndexObject, index.plan.first), Py_READONLY, NULL},
    {"stop", Py_T_LONGLONG, offsetof(IndexObject, index.plan.stop), Py_READONLY, NULL},
    {"descending", Py_T_LONGLONG, offsetof(IndexObject, index.plan.descending), Py_READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {{"plan", (getter)index_plan, NULL, NULL, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, index_dealloc}, {Py_tp_methods, methods},           {Py_tp_members, members},
    {Py_tp_getset, properties},     {Py_bf_getbuffer, index_getbuffer}, {0},
};

PyType_Spec index_spec = {"binsearch._core.Index", sizeof(IndexObject), 0, MADE_IN_C, slots};

PyMethodDef index_functions[] = {
    {"build_index", build_index, METH_VARARGS, NULL},
    {"load_index", load_index, METH_VARARGS, NULL},
    {0},
};
