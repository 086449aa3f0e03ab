#ifndef BS_PYTHON_INDEX_H
#define BS_PYTHON_INDEX_H

#include "python/keys.h"

typedef struct {
    PyObject_HEAD
    core_state *state;
    bs_index index;
    key_target targets[BS_MAX_PARTS];
    PyObject *target_tuples;
    PyObject *files;  /* a tuple of the Mappings to check */
    Py_buffer stored; /* holds the nodes, if they come from a file */
    _Atomic int64_t checked;
    _Atomic int64_t warm_until;
} IndexObject;

typedef struct {
    bs_request request;
    key_target ends;      /* of intervals */
    PyArray_Descr *dtype; /* of looked-up values */
} parsed_request;

/* From the Request of binsearch/_request.py, which must outlive it. */
bool parse_request(core_state *state, PyObject *tuple, parsed_request *parsed);

/* A tuple holds a key's leading parts; any other object is its first part. */
PyObject *index_answer(IndexObject *self, const parsed_request *asked, PyObject *keys, int threads);

/* A Python value: int, bool, a pair of ints, or None for BS_MISSING. */
PyObject *box_answer(const bs_request *request, const void *answer);

#define BS_MISSING INT64_MIN

#endif
