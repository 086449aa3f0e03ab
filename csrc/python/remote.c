#include "python/remote.h"

#include <stdatomic.h>

#include "base/status.h"

/* Lets go of the GIL, and leaves the guarded work if Python has raised. */
static void leave_python(remote_call *call, PyGILState_STATE gil) {
    PyObject *error = PyErr_GetRaisedException();
    PyObject *none = NULL;
    if (error && !atomic_compare_exchange_strong(&call->error, &none, error)) {
        Py_DECREF(error);
    }
    PyGILState_Release(gil);
    if (error) {
        bs_abort(BS_INTERRUPTED);
    }
}

static void read_bytes(bs_remote *self, int64_t position, int64_t size, uint8_t *into) {
    remote_call *call = (remote_call *)self;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *bytes =
        PyObject_CallMethod(call->reads, "read", "LL", (long long)position, (long long)size);
    Py_buffer view;
    if (bytes && PyObject_GetBuffer(bytes, &view, PyBUF_SIMPLE) == 0) {
        PyBuffer_ToContiguous(into, &view, (Py_ssize_t)size, 'C'); /* which checks the size */
        PyBuffer_Release(&view);
    }
    Py_XDECREF(bytes);
    leave_python(call, gil);
}

static void expect_ranges(bs_remote *self, const bs_list *ranges) {
    remote_call *call = (remote_call *)self;
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_XDECREF(PyObject_CallMethod(call->reads, "expect", "N", array_of_list(ranges)));
    leave_python(call, gil);
}

bs_remote *remote_begin(remote_call *call, PyObject *blob) {
    call->remote = (bs_remote){read_bytes, expect_ranges};
    call->reads = PyObject_CallMethod(blob, "read_ahead", NULL);
    return call->reads ? &call->remote : NULL;
}

bool remote_raises(remote_call *call) {
    PyObject *error = atomic_exchange(&call->error, NULL);
    if (error) {
        PyErr_SetRaisedException(error);
    }
    return error != NULL;
}

void remote_end(remote_call *call) {
    Py_XDECREF(atomic_exchange(&call->error, NULL));
    Py_CLEAR(call->reads);
}
