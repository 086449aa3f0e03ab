#define BS_IMPORTS_NUMPY
#include "python/index.h"

#include "binlog/rows.h"
#include "parquet/decode.h"
#include "search/kernels.h"
#include "search/order.h"
#include "search/window.h"

core_state *state_of_type(PyTypeObject *type) {
    return PyModule_GetState(PyType_GetModuleByDef(type, &core_module));
}

void free_object(void *object) {
    PyTypeObject *type = Py_TYPE(object);
    type->tp_free(object);
    Py_DECREF(type);
}

PyObject *raise_status(core_state *state, bs_status status, PyObject *label) {
    switch (status) {
    case BS_FAULT:
        return PyErr_Format(state->FileChangedError,
                            "%S: the file was cut short or cannot be read; open it again", label);
    case BS_STALE:
        return PyErr_Format(state->StaleIndex, "%S: the data contradicts its index", label);
    case BS_NO_SUCH_ROW:
        return PyErr_Format(state->RowError, "%S: a row is past the end", label);
    case BS_UNSUPPORTED:
        return PyErr_Format(state->Unsupported, "%S is left to a library", label);
    case BS_NO_MEMORY:
        return PyErr_NoMemory();
    case BS_INTERRUPTED:
        return NULL;
    default:
        return PyErr_Format(state->FormatError,
                            "%S is damaged: an offset or a dictionary code points outside its "
                            "buffer; write the file again",
                            label);
    }
}

static bool keep_going(void *context, int64_t done, int64_t total) {
    long_work *work = context;
    PyEval_RestoreThread(work->saved);
    bool fine = PyErr_CheckSignals() == 0;
    if (fine && work->progress) {
        PyObject *result =
            PyObject_CallFunction(work->progress, "LL", (long long)done, (long long)total);
        fine = result != NULL;
        Py_XDECREF(result);
    }
    work->saved = PyEval_SaveThread();
    return fine;
}

static int default_threads(core_state *state) {
    const char *setting = getenv("BINSEARCH_THREADS");
    if (!setting || !*setting) {
        return 0;
    }
    char *end;
    long threads = strtol(setting, &end, 10);
    if (*end || threads < 1) {
        PyErr_Format(state->ArgumentError,
                     "BINSEARCH_THREADS must be a whole number from 1 up, not '%s'", setting);
        return -1;
    }
    return (int)bs_min(threads, BS_MAX_THREADS);
}

bool work_begin(core_state *state, long_work *work, int threads, PyObject *progress,
                int64_t items) {
    *work =
        (long_work){.runner = {.threads = 1}, .progress = progress == Py_None ? NULL : progress};
    if (items < 512) {
        return true;
    }
    work->runner = (bs_runner){threads ? threads : default_threads(state), keep_going, work};
    if (work->runner.threads < 0) {
        return false;
    }
    work->saved = PyEval_SaveThread();
    return true;
}

void work_end(long_work *work) {
    if (work->saved) {
        PyEval_RestoreThread(work->saved);
    }
}

static PyObject *thread_count(PyObject *module, PyObject *Py_UNUSED(ignored)) {
    int threads = default_threads(PyModule_GetState(module));
    return threads < 0 ? NULL : PyLong_FromLong(threads ? threads : bs_usable_cores());
}

static PyObject *limit_cores(PyObject *Py_UNUSED(module), PyObject *argument) {
    int cores = PyLong_AsInt(argument);
    if (PyErr_Occurred()) {
        return NULL;
    }
    bs_limit_cores(cores);
    Py_RETURN_NONE;
}

static PyMethodDef thread_functions[] = {
    {"thread_count", thread_count, METH_NOARGS, NULL},
    {"limit_cores", limit_cores, METH_O, NULL},
    {0},
};

static int choose_kernels(PyObject *module) {
    const bs_kernel_set *sets[3];
    int count = bs_usable_kernels(sets);
    const char *forced = getenv("BINSEARCH_ISA");
    const bs_kernel_set *chosen = forced && *forced ? NULL : sets[count - 1];
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; i++) {
        PyTuple_SET_ITEM(names, i, PyUnicode_FromString(sets[i]->name));
        if (forced && strcmp(forced, sets[i]->name) == 0) {
            chosen = sets[i];
        }
    }
    int result = PyModule_AddObjectRef(module, "USABLE_ISAS", names);
    if (result == 0 && !chosen) {
        PyErr_Format(PyExc_ImportError, "BINSEARCH_ISA is '%s', but this processor runs only %R",
                     forced, names);
    }
    Py_XDECREF(names);
    if (result < 0 || !chosen) {
        return -1;
    }
    bs_kernels = chosen;
    return PyModule_AddStringConstant(module, "ISA", chosen->name);
}

static int add_constants(PyObject *module) {
#define CONSTANT(name) {#name, BS_##name},
#define BINLOG_CONSTANT(name) {#name, BL_##name},
#define PARQUET_CONSTANT(name) {#name, PQ_##name},
#define BINLOG_TRAIT(name, bit) BINLOG_CONSTANT(name)
    static const struct {
        const char *name;
        long value;
    } constants[] = {BS_LAYOUTS(CONSTANT) BS_QUESTIONS(CONSTANT) BS_KEY_FAMILIES(CONSTANT)
                         BS_AGGREGATES(CONSTANT) CONSTANT(PROVE) CONSTANT(GUESS) CONSTANT(TRUST)
                             CONSTANT(MAX_PARTS) BL_STORAGES(BINLOG_CONSTANT)
                                 BL_WANTS(BINLOG_CONSTANT) BL_TRAITS(BINLOG_TRAIT)
                                     PQ_CONVERSIONS(PARQUET_CONSTANT)};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(constants); i++) {
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0) {
            return -1;
        }
    }
    return 0;
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, type) < 0) {
        Py_CLEAR(type);
    }
    return type;
}

static int execute(PyObject *module) {
    core_state *state = PyModule_GetState(module);
    PyObject *errors =
        PyArray_ImportNumPyAPI() < 0 ? NULL : PyImport_ImportModule("binsearch.errors");
    bool fine = errors && prepare_time_keys() && prepare_binlog_objects();
#define LOAD_ERROR(name) fine = fine && (state->name = PyObject_GetAttrString(errors, #name));
    CORE_ERRORS(LOAD_ERROR)
    Py_XDECREF(errors);
#define ADD_TYPE(name) fine = fine && (state->name##_type = add_type(module, &name##_spec));
    CORE_TYPES(ADD_TYPE)
    PyMethodDef *tables[] = {column_functions,   index_functions,        bare_functions,
                             format_functions,   arrow_import_functions, arrow_export_functions,
                             classic_functions,  entry_functions,        csv_functions,
                             thread_functions,   file_functions,         range_functions,
                             building_functions, binlog_functions};
    for (size_t i = 0; fine && i < Py_ARRAY_LENGTH(tables); i++) {
        fine = PyModule_AddFunctions(module, tables[i]) == 0;
    }
    bs_guard_install();
    return fine && add_constants(module) == 0 ? choose_kernels(module) : -1;
}

static int traverse(PyObject *module, visitproc visit, void *arg) {
    PyObject **objects = PyModule_GetState(module);
    for (size_t i = 0; i < sizeof(core_state) / sizeof(PyObject *); i++) {
        Py_VISIT(objects[i]);
    }
    return 0;
}

static int clear(PyObject *module) {
    PyObject **objects = PyModule_GetState(module);
    for (size_t i = 0; i < sizeof(core_state) / sizeof(PyObject *); i++) {
        Py_CLEAR(objects[i]);
    }
    return 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, execute},
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
    {0},
};

PyModuleDef core_module = {
    PyModuleDef_HEAD_INIT, .m_name = "binsearch._core", .m_size = sizeof(core_state),
    .m_slots = slots,      .m_traverse = traverse,      .m_clear = clear,
};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&core_module); }
