#include "python/pages.h"

#include "os/file.h"

#define ITEMS_OF(type) ((int64_t)(sizeof(type) / sizeof(int64_t)))

static void pages_dealloc(PagesObject *self) {
    for (int64_t i = 0; self->column.chunks && i < self->column.group_count; i++) {
        free(self->column.chunks[i]);
    }
    free((void *)self->column.chunks);
    if (self->bytes.obj) {
        PyBuffer_Release(&self->bytes);
    }
    Py_XDECREF(self->arguments);
    free_object(self);
}

static int64_t stored_width(int physical, int64_t length) {
    const int64_t widths[] = {1, 4, 8, 12, 4, 8, sizeof(bs_text), length};
    return physical >= 0 && physical <= PQ_FIXED_BYTES ? widths[physical] : -1;
}

/* Pages(bytes, origin, label, find_codec, groups, metadata, known places,
 *       (physical, length, is_required, conversion, width)) */
static PyObject *pages_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PagesObject *self = (PagesObject *)type->tp_alloc(type, 0);
    PyArrayObject *groups;
    PyArrayObject *metadata;
    PyArrayObject *known;
    int physical;
    long long length;
    int is_required;
    int conversion;
    long long width;
    if (!self ||
        !PyArg_ParseTuple(args, "y*OUOO&O&O&(iLpiL)", &self->bytes, &self->origin, &self->label,
                          &self->find_codec, as_rows, &groups, as_rows, &metadata, as_rows, &known,
                          &physical, &length, &is_required, &conversion, &width)) {
        Py_XDECREF(self);
        return NULL;
    }
    self->state = state_of_type(type);
    self->arguments = Py_NewRef(args);
    self->type = (pq_type){(pq_physical)physical, stored_width(physical, length), is_required,
                           (pq_conversion)conversion, width};
    int64_t count = PyArray_SIZE(groups) / ITEMS_OF(pq_group);
    self->column = (pq_column){self->bytes.buf,
                               self->bytes.len,
                               (pq_physical)physical,
                               PyArray_DATA(groups),
                               PyArray_DATA(metadata),
                               count,
                               PyArray_DATA(known),
                               PyArray_SIZE(known) / ITEMS_OF(pq_place),
                               calloc((size_t)count + 1, sizeof *self->column.chunks)};
    if (!self->column.chunks) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    return (PyObject *)self;
}

/* On any thread. The library lets go of the GIL again while it works. On free-threaded Python it
 * refuses to write to a memoryview. */
static int64_t decompress(void *context, pq_codec codec, bs_text input, uint8_t *output,
                          int64_t size) {
    const page_call *call = context;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *views[] = {PyMemoryView_FromMemory((char *)input.bytes, input.size, PyBUF_READ),
                         PyArray_SimpleNewFromData(1, &(npy_intp){size}, NPY_UINT8, output)};
    PyObject *made =
        views[0] && views[1] ? PyObject_Vectorcall(call->codecs[codec], views, 2, NULL) : NULL;
    int64_t count = made ? PyLong_AsLongLong(made) : -1;
    PyErr_Clear();
    Py_XDECREF(made);
    Py_XDECREF(views[0]);
    Py_XDECREF(views[1]);
    PyGILState_Release(gil);
    return count;
}

bool page_call_begin(page_call *call, PagesObject *pages) {
    *call = (page_call){pages, .reading = {&pages->column, &pages->type,
                                           .source = {pages->bytes.buf, -1, decompress, call}}};
    if (pages->origin == Py_None || Py_IS_TYPE(pages->origin, pages->state->mapping_type)) {
        return true;
    }
    bs_remote *remote = remote_begin(&call->remote, pages->origin);
    call->reading.source.remote = call->reading.finder.remote = remote;
    return remote != NULL;
}

bool page_call_admit(page_call *call, const pq_chunk *chunk) {
    const PagesObject *pages = call->pages;
    pq_source *source = &call->reading.source;
    if (source->descriptor == -1 && Py_IS_TYPE(pages->origin, pages->state->mapping_type)) {
        int descriptor = mapping_duplicate_descriptor(pages->origin);
        source->descriptor = descriptor < 0 ? -2 : descriptor; /* one try is enough */
    }
    PyObject **codec = &call->codecs[chunk->codec];
    return chunk->codec == PQ_UNCOMPRESSED || *codec ||
           (*codec = PyObject_CallFunction(pages->find_codec, "L", (long long)chunk->codec));
}

bool page_call_succeeded(page_call *call, bs_status status) {
    const PagesObject *pages = call->pages;
    const bs_problem *problem = &call->reading.finder.problem;
    if (remote_raises(&call->remote)) {
        return false;
    }
    if (status == BS_CORRUPT && problem->reason) {
        PyErr_Format(pages->state->FormatError,
                     "%U is damaged at byte %lld: %s; write or fetch it again", pages->label,
                     (long long)problem->position, problem->reason);
    } else if (status != BS_OK) {
        raise_status(pages->state, status, pages->label);
    }
    return status == BS_OK;
}

void page_call_end(page_call *call) {
    pq_reading *reading = &call->reading;
    if (reading->source.descriptor >= 0) {
        bs_close_descriptor(reading->source.descriptor);
    }
    for (int i = 0; i < PQ_CODEC_COUNT; i++) {
        Py_XDECREF(call->codecs[i]);
    }
    bs_buffer_clear(&reading->wants);
    bs_buffer_clear(&reading->cuts);
    bs_buffer_clear(&reading->picks);
    bs_list_clear(&reading->finder.found);
    bs_buffer_clear(&reading->finder.fetched);
    remote_end(&call->remote);
}

typedef struct {
    page_call call;
    long long first, stop; /* of the row groups */
    bs_buffer places;
    bool is_indexed;
} listing;

/* False with an exception set. In either case, the caller ends the call. */
static bool run_listing(PagesObject *self, void (*work)(void *), listing *task) {
    if (!page_call_begin(&task->call, self)) {
        return false;
    }
    PyThreadState *saved = PyEval_SaveThread();
    bs_status status = bs_guarded(work, task);
    PyEval_RestoreThread(saved);
    return page_call_succeeded(&task->call, status);
}

static void list_places(void *context) {
    listing *task = context;
    pq_reading *reading = &task->call.reading;
    int64_t stop = bs_min(task->stop, reading->column->group_count);
    for (int64_t i = bs_max(task->first, 0); i < stop; i++) {
        const pq_chunk *chunk = pq_chunk_at(reading->column, i, &reading->finder);
        bs_put(&task->places, chunk->pages, chunk->page_count * (int64_t)sizeof(pq_place));
        task->is_indexed &= chunk->is_indexed || !chunk->page_count;
    }
}

/* places([first group, stop]) -> (the bytes of each page's pq_place, whether the file lists them)
 */
static PyObject *pages_places(PagesObject *self, PyObject *args) {
    listing task = {.stop = INT64_MAX, .is_indexed = true};
    if (!PyArg_ParseTuple(args, "|LL", &task.first, &task.stop)) {
        return NULL;
    }
    PyObject *result = NULL;
    if (run_listing(self, list_places, &task)) {
        result = Py_BuildValue(
            "NO", PyBytes_FromStringAndSize((char *)task.places.bytes, task.places.size),
            task.is_indexed ? Py_True : Py_False);
    }
    bs_buffer_clear(&task.places);
    page_call_end(&task.call);
    return result;
}

static void list_chunks(void *context) {
    pq_reading *reading = &((listing *)context)->call.reading;
    for (int64_t i = 0; i < reading->column->group_count; i++) {
        pq_describe_chunk(reading->column, i, &reading->finder);
    }
}

/* chunks() -> the numbers of pq_describe_chunk, for every row group */
static PyObject *pages_chunks(PagesObject *self, PyObject *Py_UNUSED(ignored)) {
    listing task = {0};
    bool fine = run_listing(self, list_chunks, &task);
    PyObject *result = fine ? array_of_list(&task.call.reading.finder.found) : NULL;
    page_call_end(&task.call);
    return result;
}

typedef struct {
    pq_decoder *decoder;
    const pq_chunk *chunk;
    bs_buffer offsets, heap;
} copying;

static void copy_dictionary(void *context) {
    copying *task = context;
    int64_t count;
    const bs_text *texts = pq_dictionary_texts(task->decoder, task->chunk, &count);
    for (int64_t i = 0; i <= count; i++) {
        bs_put(&task->offsets, &task->heap.size, sizeof(int64_t));
        if (i < count) {
            bs_put(&task->heap, texts[i].bytes, texts[i].size);
        }
    }
}

/* dictionary(group) -> (int64 offsets, heap) as bytes, for a group whose codes have been read */
static PyObject *pages_dictionary(PagesObject *self, PyObject *argument) {
    int64_t group = PyLong_AsLongLong(argument);
    const pq_column *column = &self->column;
    if (group < 0 || group >= column->group_count || !column->chunks[group] ||
        column->physical != PQ_BYTE_ARRAY) {
        return PyErr_Format(PyExc_IndexError, "no such dictionary");
    }
    page_call call;
    if (!page_call_begin(&call, self)) {
        return NULL;
    }
    copying task = {
        pq_decoder_new(&call.reading.source, &self->type), column->chunks[group], {0}, {0}};
    PyObject *result = task.decoder ? NULL : PyErr_NoMemory();
    if (task.decoder && page_call_admit(&call, task.chunk)) {
        PyThreadState *saved = PyEval_SaveThread();
        bs_status status = bs_guarded(copy_dictionary, &task);
        PyEval_RestoreThread(saved);
        call.reading.finder.problem =
            (bs_problem){task.decoder->problem.reason, task.decoder->page_start};
        if (page_call_succeeded(&call, status)) {
            result = Py_BuildValue(
                "NN", PyBytes_FromStringAndSize((char *)task.offsets.bytes, task.offsets.size),
                PyBytes_FromStringAndSize((char *)task.heap.bytes, task.heap.size));
        }
    }
    pq_decoder_free(task.decoder);
    bs_buffer_clear(&task.offsets);
    bs_buffer_clear(&task.heap);
    page_call_end(&call);
    return result;
}

static PyMethodDef methods[] = {
    {"places", AS_METHOD(pages_places), METH_VARARGS, NULL},
    {"chunks", AS_METHOD(pages_chunks), METH_NOARGS, NULL},
    {"dictionary", AS_METHOD(pages_dictionary), METH_O, NULL},
    {"read", AS_METHOD(pages_read), METH_VARARGS, NULL},
    {"take", AS_METHOD(pages_take), METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, pages_new}, {Py_tp_dealloc, pages_dealloc}, {Py_tp_methods, methods}, {0}};

PyType_Spec pages_spec = {"binsearch._core.Pages", sizeof(PagesObject), 0, SEALED, slots};
