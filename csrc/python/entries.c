/* The catalog's entries in bulk: making them, and writing them as JSON through a template. */
#include "python/core.h"

#include "base/buffer.h"
#include "os/guard.h"

typedef struct {
    PyObject *rows, *template;
    bs_buffer out;
    PyObject *scratch; /* held here, as running out of memory leaves the writer at once */
    bool is_done;
} rendering;

static bool put_text(bs_buffer *out, PyObject *text, bool is_quoted) {
    Py_ssize_t size;
    const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, &size) : NULL;
    if (bytes) {
        (is_quoted ? bs_put_json_string : bs_put)(out, bytes, size);
    }
    return bytes != NULL;
}

static bool put_scalar(rendering *task, PyObject *value) {
    if (PyUnicode_Check(value)) {
        return put_text(&task->out, value, true);
    }
    if (value == Py_None || PyBool_Check(value)) {
        const char *truth = value == Py_True ? "true" : "false";
        bs_put_words(&task->out, value == Py_None ? "null" : truth);
    } else if (PyLong_CheckExact(value)) {
        int overflow;
        long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (overflow) {
            Py_XSETREF(task->scratch, PyObject_Str(value));
            return put_text(&task->out, task->scratch, false);
        }
        bs_put_signed(&task->out, number);
    } else if (PyFloat_CheckExact(value) && isfinite(PyFloat_AS_DOUBLE(value))) {
        bs_put_double(&task->out, PyFloat_AS_DOUBLE(value));
    } else {
        PyErr_Format(PyExc_TypeError, "JSON cannot hold this %s", Py_TYPE(value)->tp_name);
        return false;
    }
    return true;
}

static bool put_value(rendering *task, PyObject *value) {
    if (!PyDict_CheckExact(value)) {
        return put_scalar(task, value);
    }
    PyObject *name;
    PyObject *item;
    bs_put_char(&task->out, '{');
    for (Py_ssize_t at = 0, count = 0; PyDict_Next(value, &at, &name, &item); count++) {
        bs_put(&task->out, ",", count > 0);
        if (!put_text(&task->out, name, true)) {
            return false;
        }
        bs_put_char(&task->out, ':');
        if (!put_scalar(task, item)) {
            return false;
        }
    }
    bs_put_char(&task->out, '}');
    return true;
}

static bool put_part(rendering *task, PyObject *part, Py_ssize_t number) {
    if (PyBytes_Check(part)) {
        bs_put(&task->out, PyBytes_AS_STRING(part), PyBytes_GET_SIZE(part));
        return true;
    }
    Py_ssize_t field = PyLong_AsSsize_t(part);
    if (field < 0) {
        bs_put_signed(&task->out, number + 1);
        return !PyErr_Occurred();
    }
    PyObject *value = PyTuple_GetItem(PyTuple_GET_ITEM(task->rows, number), field);
    return value && put_value(task, value);
}

static void put_rows(void *context) {
    rendering *task = context;
    for (Py_ssize_t row = 0; row < PyTuple_GET_SIZE(task->rows); row++) {
        bs_put(&task->out, ",", row > 0);
        for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(task->template); at++) {
            if (!put_part(task, PyTuple_GET_ITEM(task->template, at), row)) {
                return;
            }
        }
    }
    task->is_done = true;
}

/* json_rows(rows, template) -> the rows, parted by commas. In the template, bytes stand for
 * themselves, a number for that field, and -1 for the row's number from 1. */
static PyObject *json_rows(PyObject *Py_UNUSED(module), PyObject *args) {
    rendering task = {0};
    if (!PyArg_ParseTuple(args, "O!O!", &PyTuple_Type, &task.rows, &PyTuple_Type, &task.template)) {
        return NULL;
    }
    PyObject *text = NULL;
    if (bs_guarded(put_rows, &task) != BS_OK) {
        PyErr_NoMemory();
    } else if (task.is_done) {
        text = PyBytes_FromStringAndSize((const char *)task.out.bytes, (Py_ssize_t)task.out.size);
    }
    Py_XDECREF(task.scratch);
    bs_buffer_clear(&task.out);
    return text;
}

static PyObject *record_of(PyTypeObject *type, PyObject *row) {
    PyObject *fields = PySequence_Fast(row, "a row must be a sequence");
    PyObject *record = fields ? type->tp_alloc(type, PySequence_Fast_GET_SIZE(fields)) : NULL;
    for (Py_ssize_t at = 0; record && at < Py_SIZE(record); at++) {
        PyTuple_SET_ITEM(record, at, Py_NewRef(PySequence_Fast_GET_ITEM(fields, at)));
    }
    if (record) {
        PyObject_GC_UnTrack(record);
    }
    Py_XDECREF(fields);
    return record;
}

/* records(type, rows) -> a list of named tuples. The rows must be part of no cycle: the collector
 * is not told of them, as it would walk them again and again. */
static PyObject *records(PyObject *Py_UNUSED(module), PyObject *args) {
    PyTypeObject *type;
    PyObject *source;
    if (!PyArg_ParseTuple(args, "O!O", &PyType_Type, &type, &source)) {
        return NULL;
    }
    if (!PyType_IsSubtype(type, &PyTuple_Type)) {
        return PyErr_Format(PyExc_TypeError, "%s is no tuple", type->tp_name);
    }
    PyObject *rows = PyObject_GetIter(source);
    PyObject *made = rows ? PyList_New(0) : NULL;
    for (PyObject *row; made && (row = PyIter_Next(rows));) {
        PyObject *record = record_of(type, row);
        if (!record || PyList_Append(made, record) < 0) {
            Py_CLEAR(made);
        }
        Py_XDECREF(record);
        Py_DECREF(row);
    }
    if (PyErr_Occurred()) {
        Py_CLEAR(made);
    }
    Py_XDECREF(rows);
    return made;
}

PyMethodDef entry_functions[] = {
    {"json_rows", json_rows, METH_VARARGS, NULL},
    {"records", records, METH_VARARGS, NULL},
    {0},
};
