/* What the files that bind csrc/binlog share. */
#ifndef BS_PYTHON_BINLOG_H
#define BS_PYTHON_BINLOG_H

#include "python/core.h"

#include "binlog/rows.h"

typedef struct {
    PyObject_HEAD
    bl_shape shape;
    PyObject *name, *names, *description;
    bs_text *labels;
} ShapeObject;

BS_INLINE ShapeObject *shape_object(const bl_shape *shape) {
    return (ShapeObject *)((char *)shape - offsetof(ShapeObject, shape));
}

/* One file, and the Python object that converts bytes and resolves table maps for it. */
typedef struct {
    PyObject_HEAD
    core_state *state;
    Py_buffer contents, part; /* the whole file; or its head, and a part of it */
    long long part_position;
    PyObject *host, *items, *skips;
    PyObject *shapes; /* a set that keeps what the host resolved alive */
    bl_reader reader;
    bool was_in_use;
} ReaderObject;

/* Runs guarded work, without the GIL if it makes no objects. False with an exception set. */
bool reader_run(ReaderObject *self, void (*work)(void *), void *context, bool frees_gil);

/* A uint8 array that takes the buffer's bytes over. */
PyObject *array_of_buffer(bs_buffer *buffer);

/* binlog_columns.c */
PyObject *reader_tables(ReaderObject *self, PyObject *args);

/* binlog_tally.c */
PyObject *reader_tally(ReaderObject *self, PyObject *args);
PyObject *spell_gtids(PyObject *module, PyObject *args);

/* binlog_text.c */
PyObject *reader_changes_as_text(ReaderObject *self, PyObject *args);
PyObject *reader_events_as_text(ReaderObject *self, PyObject *args);

/* binlog_objects.c */
PyObject *reader_changes(ReaderObject *self, PyObject *args);
PyObject *reader_event(ReaderObject *self, PyObject *args);

#endif
