/* Hands described arrays to other libraries through the Arrow C data interface. */
#include "python/arrow_abi.h"

/* A consumer may move a child out and release it later, so each struct has a block of its own. */
typedef struct {
    PyObject *owner;
    void *memory[]; /* the pointers to children and buffers, then the child structs */
} block;

static block *new_block(PyObject *owner, size_t pointers, size_t structs, size_t struct_size) {
    block *made = calloc(1, sizeof(block) + pointers * sizeof(void *) + structs * struct_size);
    if (!made) {
        PyErr_NoMemory();
        return NULL;
    }
    made->owner = Py_NewRef(owner);
    return made;
}

/* Consumers release from any thread, and perhaps after Python has gone. */
static void drop(PyObject *object) {
    if (Py_IsInitialized()) {
        PyGILState_STATE held = PyGILState_Ensure();
        Py_XDECREF(object);
        PyGILState_Release(held);
    }
}

#define DEFINE_RELEASE(kind)                                                                       \
    static void release_##kind(struct kind *self) {                                                \
        for (int64_t i = 0; i <= self->n_children; i++) {                                          \
            struct kind *child = i < self->n_children ? self->children[i] : self->dictionary;      \
            if (child && child->release) {                                                         \
                child->release(child);                                                             \
            }                                                                                      \
        }                                                                                          \
        drop(((block *)self->private_data)->owner);                                                \
        free(self->private_data);                                                                  \
        self->release = NULL;                                                                      \
    }
DEFINE_RELEASE(arrow_schema)
DEFINE_RELEASE(arrow_array)

/* On failure, out may still need releasing. */
static bool fill_schema(PyObject *description, arrow_schema *out) {
    const char *format;
    const char *name;
    const char *metadata;
    Py_ssize_t metadata_size;
    long long flags;
    PyObject *children;
    PyObject *dictionary;
    if (!PyArg_ParseTuple(description, "ssy#LO!O", &format, &name, &metadata, &metadata_size,
                          &flags, &PyTuple_Type, &children, &dictionary)) {
        return false;
    }
    size_t count = (size_t)PyTuple_GET_SIZE(children);
    block *own = new_block(description, count, count + 1, sizeof *out);
    if (!own) {
        return false;
    }
    arrow_schema *structs = (arrow_schema *)(own->memory + count);
    *out = (arrow_schema){format,
                          name,
                          metadata_size ? metadata : NULL,
                          flags,
                          (int64_t)count,
                          (arrow_schema **)own->memory,
                          dictionary == Py_None ? NULL : structs + count,
                          release_arrow_schema,
                          own};
    for (size_t i = 0; i < count; i++) {
        out->children[i] = structs + i;
        if (!fill_schema(PyTuple_GET_ITEM(children, i), structs + i)) {
            return false;
        }
    }
    return !out->dictionary || fill_schema(dictionary, out->dictionary);
}

static bool fill_array(PyObject *description, PyObject *owner, arrow_array *out) {
    long long length;
    long long null_count;
    long long offset;
    PyObject *buffers;
    PyObject *children;
    PyObject *dictionary;
    if (!PyArg_ParseTuple(description, "LLLO!O!O", &length, &null_count, &offset, &PyTuple_Type,
                          &buffers, &PyTuple_Type, &children, &dictionary)) {
        return false;
    }
    size_t count = (size_t)PyTuple_GET_SIZE(children);
    size_t buffer_count = (size_t)PyTuple_GET_SIZE(buffers);
    block *own = new_block(owner, count + buffer_count, count + 1, sizeof *out);
    if (!own) {
        return false;
    }
    arrow_array *structs = (arrow_array *)(own->memory + count + buffer_count);
    *out = (arrow_array){length,
                         null_count,
                         offset,
                         (int64_t)buffer_count,
                         (int64_t)count,
                         (const void **)own->memory + count,
                         (arrow_array **)own->memory,
                         dictionary == Py_None ? NULL : structs + count,
                         release_arrow_array,
                         own};
    for (size_t i = 0; i < buffer_count; i++) {
        out->buffers[i] = PyLong_AsVoidPtr(PyTuple_GET_ITEM(buffers, i));
    }
    for (size_t i = 0; i < count; i++) {
        out->children[i] = structs + i;
        if (!fill_array(PyTuple_GET_ITEM(children, i), owner, structs + i)) {
            return false;
        }
    }
    return !PyErr_Occurred() &&
           (!out->dictionary || fill_array(dictionary, owner, out->dictionary));
}

/* A stream's private data is the list [schema, iterator of (array, owner), last error]. */
enum { SCHEMA, BATCHES, LAST_ERROR };

static int note_failure(arrow_array_stream *stream) {
    PyObject *type;
    PyObject *error;
    PyObject *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    PyObject *message = PyUnicode_FromFormat("%s: %S", Py_TYPE(error)->tp_name, error);
    PyObject *bytes = message ? PyUnicode_AsEncodedString(message, "utf-8", "replace") : NULL;
    if (bytes) {
        PyList_SetItem(stream->private_data, LAST_ERROR, bytes);
    }
    PyErr_Clear();
    Py_XDECREF(message);
    Py_XDECREF(type);
    Py_XDECREF(error);
    Py_XDECREF(traceback);
    return EIO;
}

static int get_schema(arrow_array_stream *stream, arrow_schema *out) {
    PyGILState_STATE held = PyGILState_Ensure();
    out->release = NULL;
    int failure =
        fill_schema(PyList_GET_ITEM(stream->private_data, SCHEMA), out) ? 0 : note_failure(stream);
    if (failure && out->release) {
        out->release(out);
    }
    PyGILState_Release(held);
    return failure;
}

static int get_next(arrow_array_stream *stream, arrow_array *out) {
    PyGILState_STATE held = PyGILState_Ensure();
    out->release = NULL;
    PyObject *batch = PyIter_Next(PyList_GET_ITEM(stream->private_data, BATCHES));
    bool fine = batch ? fill_array(PyTuple_GET_ITEM(batch, 0), batch, out) : !PyErr_Occurred();
    int failure = fine ? 0 : note_failure(stream);
    if (failure && out->release) {
        out->release(out);
    }
    Py_XDECREF(batch);
    PyGILState_Release(held);
    return failure;
}

static const char *get_last_error(arrow_array_stream *stream) {
    return PyBytes_AS_STRING(PyList_GET_ITEM(stream->private_data, LAST_ERROR));
}

static void release_stream(arrow_array_stream *stream) {
    drop(stream->private_data);
    stream->release = NULL;
}

static PyObject *export_schema(PyObject *Py_UNUSED(module), PyObject *description) {
    arrow_schema *schema;
    PyObject *capsule = new_arrow_schema(&schema);
    if (capsule && !fill_schema(description, schema)) {
        Py_CLEAR(capsule);
    }
    return capsule;
}

/* export_stream(schema, iterator of (array, owner)) -> capsule */
static PyObject *export_stream(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *schema;
    PyObject *batches;
    if (!PyArg_ParseTuple(args, "OO", &schema, &batches)) {
        return NULL;
    }
    PyObject *data = Py_BuildValue("[ONy]", schema, PyObject_GetIter(batches), "");
    arrow_array_stream *stream;
    PyObject *capsule = data ? new_arrow_array_stream(&stream) : NULL;
    if (!capsule) {
        Py_XDECREF(data);
        return NULL;
    }
    *stream = (arrow_array_stream){get_schema, get_next, get_last_error, release_stream, data};
    return capsule;
}

PyMethodDef arrow_export_functions[] = {
    {"export_schema", export_schema, METH_O, NULL},
    {"export_stream", export_stream, METH_VARARGS, NULL},
    {0},
};
