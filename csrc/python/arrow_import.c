/* Describes what another library exports through the Arrow C data interface. */
#include "python/arrow_abi.h"

#include "formats/formats.h"

#define DEFINE_CAPSULE(kind)                                                                       \
    static void destroy_##kind(PyObject *capsule) {                                                \
        struct kind *contents = PyCapsule_GetPointer(capsule, #kind);                              \
        if (contents->release) {                                                                   \
            contents->release(contents);                                                           \
        }                                                                                          \
        free(contents);                                                                            \
    }                                                                                              \
    PyObject *new_##kind(struct kind **contents) {                                                 \
        *contents = calloc(1, sizeof **contents);                                                  \
        PyObject *capsule =                                                                        \
            *contents ? PyCapsule_New(*contents, #kind, destroy_##kind) : PyErr_NoMemory();        \
        if (!capsule) {                                                                            \
            free(*contents);                                                                       \
        }                                                                                          \
        return capsule;                                                                            \
    }
DEFINE_CAPSULE(arrow_schema)
DEFINE_CAPSULE(arrow_array)
DEFINE_CAPSULE(arrow_array_stream)

static PyObject *describe_metadata(const char *metadata) {
    const uint8_t *bytes = (const uint8_t *)metadata;
    int64_t size = metadata ? 4 : 0;
    for (int64_t texts = metadata ? 2 * bs_load_signed(bytes, 4, false) : 0; texts > 0; texts--) {
        size += 4 + bs_load_signed(bytes + size, 4, false);
    }
    return PyBytes_FromStringAndSize(metadata, (Py_ssize_t)size);
}

/* Takes the item's reference over, and drops the tuple if there is no item. */
static void put(PyObject **tuple, int64_t i, PyObject *item) {
    PyTuple_SET_ITEM(*tuple, (Py_ssize_t)i, item);
    if (!item) {
        Py_CLEAR(*tuple);
    }
}

static PyObject *describe_schema(core_state *state, const arrow_schema *schema, int depth) {
    if (!schema) {
        Py_RETURN_NONE;
    }
    if (depth > BS_MAX_NESTING) {
        return PyErr_Format(state->FormatError, "Arrow types are nested more than %d deep",
                            BS_MAX_NESTING);
    }
    PyObject *children = PyTuple_New((Py_ssize_t)schema->n_children);
    for (int64_t i = 0; children && i < schema->n_children; i++) {
        put(&children, i, describe_schema(state, schema->children[i], depth + 1));
    }
    return children ? Py_BuildValue("ssNLNN", schema->format, schema->name ? schema->name : "",
                                    describe_metadata(schema->metadata), (long long)schema->flags,
                                    children, describe_schema(state, schema->dictionary, depth + 1))
                    : NULL;
}

/* Its depth is that of its schema, which has been checked. */
static PyObject *describe_tree(const arrow_array *array) {
    if (!array) {
        Py_RETURN_NONE;
    }
    PyObject *children = PyTuple_New((Py_ssize_t)array->n_children);
    for (int64_t i = 0; children && i < array->n_children; i++) {
        put(&children, i, describe_tree(array->children[i]));
    }
    PyObject *buffers = children ? PyTuple_New((Py_ssize_t)array->n_buffers) : NULL;
    for (int64_t i = 0; buffers && i < array->n_buffers; i++) {
        put(&buffers, i, PyLong_FromVoidPtr((void *)array->buffers[i]));
    }
    if (!buffers) {
        Py_XDECREF(children);
        return NULL;
    }
    return Py_BuildValue("LLLNNN", (long long)array->length, (long long)array->null_count,
                         (long long)array->offset, buffers, children,
                         describe_tree(array->dictionary));
}

static PyObject *import_schema(PyObject *module, PyObject *capsule) {
    const arrow_schema *schema = PyCapsule_GetPointer(capsule, "arrow_schema");
    return schema ? describe_schema(PyModule_GetState(module), schema, 0) : NULL;
}

/* The capsule has to be kept for as long as the buffers are used. */
static PyObject *import_array(PyObject *Py_UNUSED(module), PyObject *capsule) {
    const arrow_array *array = PyCapsule_GetPointer(capsule, "arrow_array");
    return array ? describe_tree(array) : NULL;
}

/* read_stream(capsule, schema) -> a capsule with its schema or next array; None at the end */
static PyObject *read_stream(PyObject *module, PyObject *args) {
    core_state *state = PyModule_GetState(module);
    PyObject *source;
    int wants_schema;
    if (!PyArg_ParseTuple(args, "Op", &source, &wants_schema)) {
        return NULL;
    }
    arrow_array_stream *stream = PyCapsule_GetPointer(source, "arrow_array_stream");
    if (!stream || !stream->release) {
        return stream ? PyErr_Format(state->ArgumentError, "the Arrow stream was read already")
                      : NULL;
    }
    arrow_schema *schema = NULL;
    arrow_array *array = NULL;
    PyObject *capsule = wants_schema ? new_arrow_schema(&schema) : new_arrow_array(&array);
    if (!capsule) {
        return NULL;
    }
    PyThreadState *saved = PyEval_SaveThread();
    int failure = array ? stream->get_next(stream, array) : stream->get_schema(stream, schema);
    PyEval_RestoreThread(saved);
    if (failure || (array && !array->release)) {
        Py_SETREF(capsule, failure ? NULL : Py_NewRef(Py_None));
    }
    if (failure) {
        const char *reason = stream->get_last_error(stream);
        PyErr_Format(state->FormatError, "the Arrow stream failed: %s",
                     reason ? reason : strerror(failure));
    }
    return capsule;
}

PyMethodDef arrow_import_functions[] = {
    {"import_schema", import_schema, METH_O, NULL},
    {"import_array", import_array, METH_O, NULL},
    {"read_stream", read_stream, METH_VARARGS, NULL},
    {0},
};
