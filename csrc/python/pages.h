/* Pages: one flat column of a Parquet file. */
#ifndef BS_PYTHON_PAGES_H
#define BS_PYTHON_PAGES_H

#include "python/remote.h"

#include "parquet/reading.h"

typedef struct {
    PyObject_HEAD
    core_state *state;
    pq_column column;
    pq_type type;
    Py_buffer bytes;
    PyObject *arguments; /* which keep all else alive */
    PyObject *origin; /* the Mapping of the bytes, the RangedBlob whose footer they are, or None */
    PyObject *label, *find_codec;
} PagesObject;

/* What one call holds while it reads. */
typedef struct {
    PagesObject *pages;
    pq_reading reading;
    PyObject *codecs[PQ_CODEC_COUNT];
    remote_call remote;
} page_call;

/* False with an exception set. */
bool page_call_begin(page_call *call, PagesObject *pages);
/* Gets ready to decode that chunk's pages. False with an exception set. */
bool page_call_admit(page_call *call, const pq_chunk *chunk);
/* Whether the status is BS_OK. If not, it raises. */
bool page_call_succeeded(page_call *call, bs_status status);
void page_call_end(page_call *call);

/* page_rows.c */
PyObject *pages_read(PagesObject *self, PyObject *args);
PyObject *pages_take(PagesObject *self, PyObject *args);

#endif
