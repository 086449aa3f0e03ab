/* The search functions of the classic API: one routine, which a Function object parameterises. */
#include "python/core.h"

#include "search/answer.h"

#define MOST_PARAMETERS 9

typedef struct {
    PyObject_HEAD
    PyObject *files; /* a tuple of one Mapping; NULL once closed */
    _Atomic int64_t checked;
} HandleObject;

static PyObject *handle_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *mapping;
    if (!PyArg_ParseTuple(args, "O!", state_of_type(type)->mapping_type, &mapping)) {
        return NULL;
    }
    HandleObject *self = (HandleObject *)type->tp_alloc(type, 0);
    if (self) {
        self->files = Py_NewRef(args);
    }
    return (PyObject *)self;
}

static void handle_dealloc(HandleObject *self) {
    Py_XDECREF(self->files);
    free_object(self);
}

/* Returns whether it was open. */
static PyObject *handle_close(HandleObject *self, PyObject *Py_UNUSED(ignored)) {
    PyObject *files;
    Py_BEGIN_CRITICAL_SECTION(self);
    files = self->files;
    self->files = NULL;
    Py_END_CRITICAL_SECTION();
    PyObject *was_open = PyBool_FromLong(files != NULL);
    Py_XDECREF(files);
    return was_open;
}

static PyMethodDef handle_methods[] = {{"close", AS_METHOD(handle_close), METH_NOARGS, NULL}, {0}};
static PyType_Slot handle_slots[] = {
    {Py_tp_new, handle_new}, {Py_tp_dealloc, handle_dealloc}, {Py_tp_methods, handle_methods}, {0}};
PyType_Spec handle_spec = {"binsearch._core.Handle", sizeof(HandleObject), 0, SEALED, handle_slots};

typedef enum { FIND_FIRST, FIND_LAST, HAS_NEXT, HAS_PREV } operation;

typedef struct {
    PyObject_HEAD
    core_state *state;
    PyMethodDef definition;
    PyObject *specification; /* keeps the strings and names alive */
    PyObject *names;
    operation operation;
    bool in_records, has_bits;
    bs_column type;
} FunctionObject;

static void function_dealloc(FunctionObject *self) {
    Py_XDECREF(self->specification);
    free_object(self);
}

static PyType_Slot function_slots[] = {{Py_tp_dealloc, function_dealloc}, {0}};
PyType_Spec function_spec = {"binsearch._core.Function", sizeof(FunctionObject), 0, MADE_IN_C,
                             function_slots};

static bool bind_keywords(const FunctionObject *self, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords, PyObject **bound) {
    Py_ssize_t wanted = PyTuple_GET_SIZE(self->names);
    bool fine = count + (keywords ? PyTuple_GET_SIZE(keywords) : 0) == wanted;
    for (Py_ssize_t i = 0; fine && i < wanted; i++) {
        Py_ssize_t at =
            i < count ? i - count : PySequence_Index(keywords, PyTuple_GET_ITEM(self->names, i));
        fine = i < count || at >= 0;
        bound[i] = fine ? args[count + at] : NULL;
    }
    if (!fine) {
        PyErr_Format(PyExc_TypeError, "%s() takes exactly the arguments %R",
                     self->definition.ml_name, self->names);
    }
    return fine;
}

BS_INLINE bool read_count(const FunctionObject *self, PyObject *object, int64_t *value) {
    if (PyLong_CheckExact(object) && PyUnstable_Long_IsCompact((PyLongObject *)object) &&
        (*value = PyUnstable_Long_CompactValue((PyLongObject *)object)) >= 0) {
        return true;
    }
    int overflow;
    *value = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (*value < 0 && !PyErr_Occurred()) {
        PyErr_Format(self->state->ArgumentError, "%s(): %R is negative or too large",
                     self->definition.ml_name, object);
    }
    return *value >= 0;
}

static bool read_key(const FunctionObject *self, PyObject *object, uint64_t *key) {
    PyObject *integer = PyNumber_Index(object);
    if (!integer) {
        return false;
    }
    *key = sizeof(long) == 8 ? PyLong_AsUnsignedLong(integer) : PyLong_AsUnsignedLongLong(integer);
    Py_DECREF(integer);
    int64_t bits = 8 * self->type.width;
    if ((*key == UINT64_MAX && PyErr_Occurred()) || *key > UINT64_MAX >> (64 - bits)) {
        PyErr_Format(self->state->KeyRangeError, "%s(): the key %R does not fit %d unsigned bits",
                     self->definition.ml_name, object, (int)bits);
        return false;
    }
    return true;
}

static PyObject *pack(const int64_t *numbers, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) {
        PyObject *item = i && numbers[i] == numbers[i - 1]
                             ? Py_NewRef(PyTuple_GET_ITEM(tuple, i - 1))
                             : PyLong_FromLongLong(numbers[i]);
        PyTuple_SET_ITEM(tuple, i, item);
        if (!item) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

typedef struct {
    int64_t start, stride; /* bytes */
    int64_t low, high;     /* first and last, pos and last, or first and pos */
    uint64_t key;
    bs_column type;
} query;

static bool read_query(const FunctionObject *self, PyObject *const *args, query *asked) {
    int64_t numbers[MOST_PARAMETERS] = {0};
    Py_ssize_t count = PyTuple_GET_SIZE(self->names);
    for (Py_ssize_t i = 1; i < count - 1; i++) {
        if (!read_count(self, args[i], &numbers[i])) {
            return false;
        }
    }
    asked->start = (int64_t)((uint64_t)numbers[1] + (uint64_t)(self->in_records ? numbers[3] : 0));
    asked->stride = self->in_records ? numbers[2] : self->type.width;
    asked->low = numbers[count - 3];
    asked->high = numbers[count - 2];
    asked->type = self->type;
    if (self->has_bits) {
        int64_t top = numbers[count - 5];
        int64_t bottom = numbers[count - 4];
        int64_t bits = 8 * self->type.width;
        if (top > bottom || bottom >= bits) {
            PyErr_Format(self->state->ArgumentError, "%s(): need bitstart <= bitend < %d",
                         self->definition.ml_name, (int)bits);
            return false;
        }
        asked->type.coding[0].shift = (uint64_t)(bits - 1 - bottom);
        asked->type.coding[0].mask = UINT64_MAX >> (63 - bottom + top);
    }
    return read_key(self, args[count - 1], &asked->key);
}

static bool rows_fit(const query *asked, int64_t rows, int64_t size) {
    int64_t last;
    return rows == 0 ||
           (asked->start >= 0 && !__builtin_mul_overflow(rows - 1, asked->stride, &last) &&
            asked->start <= size && last <= size - asked->start - asked->type.width);
}

static PyObject *search(const FunctionObject *self, HandleObject *handle, PyObject *files,
                        const query *asked) {
    int64_t size;
    const uint8_t *bytes = mapping_bytes(PyTuple_GET_ITEM(files, 0), &size);
    int64_t first = asked->low;
    int64_t stop = asked->high;
    bool finds = self->operation <= FIND_LAST;
    if ((finds && first > stop) || !rows_fit(asked, stop, size)) {
        return PyErr_Format(self->state->ArgumentError,
                            "%s(): rows %lld to %lld are not a range within the file's %lld bytes",
                            self->definition.ml_name, (long long)first, (long long)stop,
                            (long long)size);
    }
    if (!finds) {
        int64_t pos = self->operation == HAS_NEXT ? first : stop;
        if (stop - first <= (self->operation == HAS_NEXT)) {
            return pack((int64_t[]){0, pos}, 2);
        }
        first = self->operation == HAS_NEXT ? pos + 1 : pos - 1;
        stop = first + 1;
    }
    bs_run_search run = {&asked->type,
                         first < stop ? bytes + asked->start + first * asked->stride : bytes,
                         asked->stride,
                         stop - first,
                         asked->key,
                         self->operation == FIND_LAST,
                         0,
                         false};
    if (!files_unchanged_lately(files, &handle->checked)) {
        return NULL;
    }
    bs_status status = bs_search_run(&run);
    if (status != BS_OK) {
        return files_unchanged(files) ? raise_status(self->state, status, self->names) : NULL;
    }
    if (!finds) {
        return pack((int64_t[]){run.matched, first}, 2);
    }
    int64_t point = first + run.position;
    return run.matched ? pack((int64_t[]){point - run.after, point, point}, 3)
                       : pack((int64_t[]){stop, bs_max(point - 1, 0), point}, 3);
}

static PyObject *call(FunctionObject *self, PyObject *const *args, Py_ssize_t count,
                      PyObject *keywords) {
    PyObject *bound[MOST_PARAMETERS] = {0};
    if (keywords || count != PyTuple_GET_SIZE(self->names)) {
        if (!bind_keywords(self, args, count, keywords, bound)) {
            return NULL;
        }
        args = bound;
    }
    if (!args[0] || !Py_IS_TYPE(args[0], self->state->handle_type)) {
        return PyErr_Format(PyExc_TypeError, "%s(): mfsrc must come from mmap_binfile",
                            self->definition.ml_name);
    }
    HandleObject *handle = (HandleObject *)args[0];
    query asked;
    if (!read_query(self, args, &asked)) {
        return NULL;
    }
    PyObject *files;
    Py_BEGIN_CRITICAL_SECTION(handle);
    files = Py_XNewRef(handle->files);
    Py_END_CRITICAL_SECTION();
    if (!files) {
        return PyErr_Format(self->state->ArgumentError, "%s(): munmap_binfile has closed the file",
                            self->definition.ml_name);
    }
    PyObject *answer = search(self, handle, files, &asked);
    Py_DECREF(files);
    return answer;
}

/* classic_function(name, doc, parameters, operation, bytes, big_endian, in_records, has_bits) */
static PyObject *classic_function(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    FunctionObject *self =
        (FunctionObject *)state->function_type->tp_alloc(state->function_type, 0);
    int kind;
    int width;
    int big_endian;
    int in_records;
    int has_bits;
    if (!self || !PyArg_ParseTuple(args, "ssO!iippp", &self->definition.ml_name,
                                   &self->definition.ml_doc, &PyTuple_Type, &self->names, &kind,
                                   &width, &big_endian, &in_records, &has_bits)) {
        Py_XDECREF(self);
        return NULL;
    }
    self->state = state;
    self->specification = Py_NewRef(args);
    self->operation = (operation)kind;
    self->in_records = in_records;
    self->has_bits = has_bits;
    self->type =
        (bs_column){.layout = BS_UNSIGNED, .width = width, .swap = big_endian != BS_BIG_ENDIAN};
    bs_column_finish(&self->type, 0, 0);
    self->definition.ml_meth = AS_METHOD(call);
    self->definition.ml_flags = METH_FASTCALL | METH_KEYWORDS;
    PyObject *function = PyCFunction_NewEx(&self->definition, (PyObject *)self, NULL);
    Py_DECREF(self);
    return function;
}

PyMethodDef classic_functions[] = {{"classic_function", classic_function, METH_VARARGS, NULL}, {0}};
