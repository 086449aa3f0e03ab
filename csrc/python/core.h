/* What the files of binsearch._core share. */
#ifndef BS_CORE_H
#define BS_CORE_H

#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_6_API_VERSION
#define NPY_TARGET_VERSION NPY_2_6_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL bs_numpy_api
#ifndef BS_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "base/span.h"
#include "search/gather.h"

#define AS_METHOD(function) ((PyCFunction)(void (*)(void))(function))
#define SEALED (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE)
#define MADE_IN_C (SEALED | Py_TPFLAGS_DISALLOW_INSTANTIATION)

#define CORE_TYPES(X)                                                                              \
    X(mapping)                                                                                     \
    X(column)                                                                                      \
    X(index) X(keys) X(table) X(plan) X(origin) X(handle) X(function) X(reader) X(shape) X(pages)
#define CORE_ERRORS(X)                                                                             \
    X(FormatError)                                                                                 \
    X(FileChangedError) X(StaleIndex) X(RowError) X(ArgumentError) X(KeyRangeError) X(Unsupported)

typedef struct {
#define DECLARE_TYPE(name) PyTypeObject *name##_type;
    CORE_TYPES(DECLARE_TYPE)
#define DECLARE_ERROR(name) PyObject *name;
    CORE_ERRORS(DECLARE_ERROR)
} core_state;

#define DECLARE_SPEC(name) extern PyType_Spec name##_spec;
CORE_TYPES(DECLARE_SPEC)

extern PyModuleDef core_module;
extern PyMethodDef column_functions[], index_functions[], bare_functions[], format_functions[],
    arrow_import_functions[], arrow_export_functions[], classic_functions[], entry_functions[],
    csv_functions[], file_functions[], range_functions[], building_functions[], binlog_functions[];

core_state *state_of_type(PyTypeObject *type);
void free_object(void *object);

/* Raises what the status stands for, about the file or column that label names. Returns NULL. */
PyObject *raise_status(core_state *state, bs_status status, PyObject *label);

/* Work that may run without the GIL, and takes it back to see to Ctrl-C and progress. */
typedef struct {
    bs_runner runner;
    PyThreadState *saved;
    PyObject *progress;
} long_work;

/* threads is 0 for the default. Small work keeps the GIL. False with an exception set. */
bool work_begin(core_state *state, long_work *work, int threads, PyObject *progress, int64_t items);
void work_end(long_work *work);

/* Each file that uses datetime.h has its own pointer to that module's functions. */
bool prepare_time_keys(void);
bool prepare_binlog_objects(void);

/* mapping.c */
const uint8_t *mapping_bytes(PyObject *mapping, int64_t *size);
int mapping_duplicate_descriptor(PyObject *mapping);
bool files_unchanged(PyObject *mappings);
/* The same once for each tick of the coarse clock. In between, it only compares headers. */
bool files_unchanged_lately(PyObject *mappings, _Atomic int64_t *checked);

/* column.c */
typedef struct {
    PyObject_HEAD
    bs_column column;
    PyObject *label, *owner, *dictionary;
} ColumnObject;

/* The columns of a chunk table, as binsearch/_columns/column.py names them. */
enum {
    CHUNK_ROWS,
    CHUNK_OFFSET,
    CHUNK_VALIDITY,
    CHUNK_DATA,
    CHUNK_STRIDE,
    CHUNK_HEAP,
    CHUNK_HEAP_SIZE,
    CHUNK_FIRST_ENTRY,
    CHUNK_ENTRIES,
    CHUNK_FIELDS
};

/* Describes a one-dimensional array. False if its dtype has no layout. */
bool describe_array(PyArrayObject *array, bs_column *column, bs_chunk *chunk);

PyArrayObject *new_vector(int64_t count, int type);
PyObject *array_of_list(const bs_list *list);

/* Whether it is contiguous int64. */
bool holds_rows(PyArrayObject *array);
/* A converter for PyArg_ParseTuple that takes only such an array. */
int as_rows(PyObject *object, void *array);

/* column_values.c. Each fills the selection's column and its valid in. */

/* ((values, None) or (offsets, heap), valid) */
PyObject *gather_raw(core_state *state, ColumnObject *column, bs_selection selection, bool as_texts,
                     int threads);

/* A read-only array, for rows that all hold a value. */
PyObject *gather_array(core_state *state, ColumnObject *column, bs_selection selection,
                       PyArray_Descr *dtype, int threads);

/* One value, or None. The form is an array of its type, or whether a string is text. NULL with no
 * exception for a value that is long or cannot be read. */
PyObject *read_cell(ColumnObject *column, int64_t row, PyObject *form);

#endif
