/* A remote file, as one call reads it through a ReadAhead of binsearch/_storage/ranged.py. */
#ifndef BS_PYTHON_REMOTE_H
#define BS_PYTHON_REMOTE_H

#include "python/core.h"

#include "formats/remote.h"

typedef struct {
    bs_remote remote;
    PyObject *reads;
    PyObject *_Atomic error; /* the first, on any thread */
} remote_call;

/* `blob` is a RangedBlob. NULL with an exception set. */
bs_remote *remote_begin(remote_call *call, PyObject *blob);
/* Whether a read has failed. If so, it raises that error. */
bool remote_raises(remote_call *call);
void remote_end(remote_call *call);

#endif
