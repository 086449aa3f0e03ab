/* Mapping: a whole file as a read-only buffer, which knows when the file changes under it. */
#include "python/core.h"

#include <stdatomic.h>

#include "os/file.h"
#include "os/machine.h"
#include "os/memory.h"

typedef struct {
    PyObject_HEAD
    const uint8_t *bytes;
    bs_file_watch watch;
    PyObject *path, *label, *identity;
    PyObject *header; /* the bytes that the file began with, or NULL */
} MappingObject;

/* With more files, comparing their headers would cost more than a search. */
#define MOST_HEADERS 4

static void mapping_dealloc(MappingObject *self) {
    if (self->bytes) {
        bs_unmap_file(self->bytes, self->watch.state.size);
    }
    bs_file_close(&self->watch);
    Py_XDECREF(self->path);
    Py_XDECREF(self->label);
    Py_XDECREF(self->identity);
    Py_XDECREF(self->header);
    free_object(self);
}

/* Mapping(descriptor, path, label) takes the descriptor over, also when it fails. */
static PyObject *mapping_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    int descriptor;
    PyObject *path;
    PyObject *label;
    if (!PyArg_ParseTuple(args, "iOU", &descriptor, &path, &label)) {
        return NULL;
    }
    bs_file_watch watch = {descriptor, PyBytes_Check(path) ? PyBytes_AS_STRING(path) : NULL, {0}};
    MappingObject *self = (MappingObject *)type->tp_alloc(type, 0);
    if (!self) {
        bs_file_close(&watch);
        return NULL;
    }
    bs_guard_install();
    self->watch = watch;
    self->path = Py_NewRef(path);
    self->label = Py_NewRef(label);
    bs_file_state *file = &self->watch.state;
    if (!bs_file_read_state(descriptor, NULL, file) ||
        !(self->bytes = bs_map_file(descriptor, file->size))) {
        PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, label);
    } else {
        self->identity = Py_BuildValue("KKLLL", (unsigned long long)file->device,
                                       (unsigned long long)file->inode, (long long)file->size,
                                       (long long)file->modified, (long long)file->changed);
    }
    if (!self->identity) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

const uint8_t *mapping_bytes(PyObject *mapping, int64_t *size) {
    *size = ((MappingObject *)mapping)->watch.state.size;
    return ((MappingObject *)mapping)->bytes;
}

int mapping_duplicate_descriptor(PyObject *mapping) {
    int descriptor;
    Py_BEGIN_CRITICAL_SECTION(mapping);
    descriptor = bs_duplicate_descriptor(((MappingObject *)mapping)->watch.descriptor);
    Py_END_CRITICAL_SECTION();
    return descriptor;
}

static int mapping_getbuffer(MappingObject *self, Py_buffer *view, int flags) {
    return PyBuffer_FillInfo(view, (PyObject *)self, (void *)self->bytes,
                             (Py_ssize_t)self->watch.state.size, 1, flags);
}

static void compare_header(void *context) {
    const MappingObject *self = context;
    size_t size = (size_t)PyBytes_GET_SIZE(self->header);
    if (memcmp(self->bytes, PyBytes_AS_STRING(self->header), size) != 0) {
        bs_abort(BS_FAULT);
    }
}

static bool has_same_header(MappingObject *self) {
    return !self->header || bs_guarded(compare_header, self) == BS_OK;
}

static bool is_unchanged(MappingObject *self) {
    bool unchanged;
    bs_guard_renew();
    Py_BEGIN_CRITICAL_SECTION(self);
    unchanged = bs_file_is_unchanged(&self->watch);
    Py_END_CRITICAL_SECTION();
    unchanged = unchanged && has_same_header(self);
    if (!unchanged) {
        PyErr_Format(state_of_type(Py_TYPE(self))->FileChangedError,
                     "%U was changed in place while it was open; open it again. A writer that "
                     "renames a new file over it, as binsearch.write does, disturbs no reader",
                     self->label);
    }
    return unchanged;
}

bool files_unchanged(PyObject *mappings) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(mappings); i++) {
        if (!is_unchanged((MappingObject *)PyTuple_GET_ITEM(mappings, i))) {
            return false;
        }
    }
    return true;
}

bool files_unchanged_lately(PyObject *mappings, _Atomic int64_t *checked) {
    Py_ssize_t count = PyTuple_GET_SIZE(mappings);
    if (count == 0) {
        return true;
    }
    int64_t now = bs_coarse_clock();
    bool is_recent = now == atomic_load_explicit(checked, memory_order_relaxed);
    for (Py_ssize_t i = 0; is_recent && count <= MOST_HEADERS && i < count; i++) {
        is_recent = has_same_header((MappingObject *)PyTuple_GET_ITEM(mappings, i));
    }
    if (is_recent) {
        return true;
    }
    if (!files_unchanged(mappings)) {
        return false;
    }
    *checked = now;
    return true;
}

static PyObject *mapping_check(MappingObject *self, PyObject *Py_UNUSED(ignored)) {
    return is_unchanged(self) ? Py_NewRef(Py_None) : NULL;
}

/* Only before the mapping is shared. */
static PyObject *mapping_watch_header(MappingObject *self, PyObject *header) {
    if (!PyBytes_Check(header) || PyBytes_GET_SIZE(header) > self->watch.state.size) {
        return PyErr_Format(PyExc_TypeError, "expected the bytes that the file begins with");
    }
    Py_XSETREF(self->header, Py_NewRef(header));
    Py_RETURN_NONE;
}

static PyObject *mapping_close_descriptor(MappingObject *self, PyObject *Py_UNUSED(ignored)) {
    Py_BEGIN_CRITICAL_SECTION(self);
    bs_file_close(&self->watch);
    Py_END_CRITICAL_SECTION();
    Py_RETURN_NONE;
}

static PyObject *mapping_expect_dense_use(MappingObject *self, PyObject *Py_UNUSED(ignored)) {
    if (self->watch.state.size) {
        bs_expect_dense_use(self->bytes, self->watch.state.size);
    }
    Py_RETURN_NONE;
}

/* Without this, touching a header that is on disk also reads the megabytes after it. */
static PyObject *mapping_announce(MappingObject *self, PyObject *args) {
    long long start;
    long long size;
    if (!PyArg_ParseTuple(args, "LL", &start, &size)) {
        return NULL;
    }
    if (start >= 0 && start < self->watch.state.size) {
        bs_announce(self->bytes + start, bs_min(size, self->watch.state.size - start));
    }
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"check", AS_METHOD(mapping_check), METH_NOARGS, NULL},
    {"watch_header", AS_METHOD(mapping_watch_header), METH_O, NULL},
    {"close_descriptor", AS_METHOD(mapping_close_descriptor), METH_NOARGS, NULL},
    {"expect_dense_use", AS_METHOD(mapping_expect_dense_use), METH_NOARGS, NULL},
    {"announce", AS_METHOD(mapping_announce), METH_VARARGS, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"descriptor", Py_T_INT, offsetof(MappingObject, watch.descriptor), Py_READONLY, NULL},
    {"path", Py_T_OBJECT_EX, offsetof(MappingObject, path), Py_READONLY, NULL},
    {"label", Py_T_OBJECT_EX, offsetof(MappingObject, label), Py_READONLY, NULL},
    {"identity", Py_T_OBJECT_EX, offsetof(MappingObject, identity), Py_READONLY, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, mapping_new}, {Py_tp_dealloc, mapping_dealloc},     {Py_tp_methods, methods},
    {Py_tp_members, members}, {Py_bf_getbuffer, mapping_getbuffer}, {0},
};

PyType_Spec mapping_spec = {"binsearch._core.Mapping", sizeof(MappingObject), 0, SEALED, slots};
