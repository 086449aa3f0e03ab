/* Rows of a Parquet column as a chunk table, from the cache of pieces or newly decoded.
 *
 * All that one call decodes has one owner. The cache is a dict from a page's first row to an owner
 * and the number of its piece. Each call gives (chunks, their owners, new items for the cache, the
 * bytes that those hold), and keeps at most about `room` bytes. */
#include "python/pages.h"

#include <stdatomic.h>

#include "os/memory.h"
#include "search/sort.h"

#define PIECE_OVERHEAD 256 /* bytes of the objects around one */
#define FEW_PAGES 4
#define MANY_ROWS 512                /* with fewer, finding their pages keeps the GIL */
#define MOST_REUSED_BYTES (32 << 20) /* that malloc hands out again, with no new faults */

typedef struct {
    bs_buffer wants;
    uint8_t *data; /* of all their pieces */
    int64_t size;
    bool is_huge;
} decoded;

static void free_decoded(PyObject *capsule) {
    decoded *own = PyCapsule_GetPointer(capsule, NULL);
    pq_want *want = (pq_want *)own->wants.bytes;
    for (int64_t i = 0; i < own->wants.size / (int64_t)sizeof *want; i++) {
        if (!want[i].is_at_hand) {
            free(want[i].piece.validity);
            free(want[i].piece.heap);
        }
    }
    bs_buffer_clear(&own->wants);
    if (own->is_huge) {
        bs_release(own->data, own->size);
    } else {
        free(own->data);
    }
    free(own);
}

/* A piece that holds too few of the page's rows is passed over, and the page then kept whole. */
static bool find_in_cache(PyObject *cache, pq_want *want, PyObject *owners) {
    PyObject *key = PyLong_FromLongLong(pq_place_of(want).first_row);
    PyObject *item = NULL;
    int found = key ? PyDict_GetItemRef(cache, key, &item) : -1;
    Py_XDECREF(key);
    if (found <= 0) {
        return found == 0;
    }
    const decoded *own = PyCapsule_GetPointer(PyTuple_GET_ITEM(item, 0), NULL);
    const pq_want *earlier =
        (pq_want *)own->wants.bytes + PyLong_AsSsize_t(PyTuple_GET_ITEM(item, 1));
    want->is_at_hand = earlier->piece.rows >= want->reach;
    want->reach = pq_place_of(want).rows;
    if (want->is_at_hand) {
        want->piece = earlier->piece;
        want->is_picked = false;
    }
    bool fine = !want->is_at_hand || PyList_Append(owners, item) == 0;
    Py_DECREF(item);
    return fine;
}

/* Most pages of a large file come up only once, so a page is kept the second time. Only a short run
 * is kept at once. */
static bool is_worth_keeping(const pq_want *want, int64_t want_count) {
    _Atomic bool *is_used = &want->chunk->is_used[want->page];
    bool was_used = atomic_load_explicit(is_used, memory_order_relaxed);
    atomic_store_explicit(is_used, !was_used, memory_order_relaxed);
    return was_used || (!want->pick_count && want_count <= FEW_PAGES);
}

/* Settles where each piece comes from, and how many rows it has. */
static bool plan_pieces(page_call *call, PyObject *cache, int64_t room, PyObject *owners) {
    int64_t count;
    pq_want *wants = pq_wants(&call->reading, &count);
    for (pq_want *want = wants; want < wants + count; want++) {
        pq_place page = pq_place_of(want);
        want->reach = want->cut_rows > page.rows / 4 ? page.rows : want->reach;
        want->is_picked = want->pick_count > 0;
        if (PyDict_GET_SIZE(cache) && !find_in_cache(cache, want, owners)) {
            return false;
        }
        if (want->is_at_hand) {
            continue;
        }
        int64_t size = bs_max(page.rows * call->reading.type->width, page.size);
        want->is_kept = size <= room && is_worth_keeping(want, count);
        if (want->is_kept) {
            room -= size;
            want->reach = want->is_picked ? page.rows : want->reach;
            want->is_picked = false;
        }
        want->piece.rows = want->is_picked ? want->pick_count : want->reach;
        if (!page_call_admit(call, want->chunk)) {
            return false;
        }
    }
    return true;
}

/* Gives the pieces their room, and an owner that has the wants from now on. */
static PyObject *new_owner(const pq_reading *reading) {
    int64_t count;
    pq_want *wants = pq_wants(reading, &count);
    int64_t size = 0;
    bool is_kept = false;
    for (int64_t i = 0; i < count; i++) {
        size += pq_data_bytes(reading, &wants[i]);
        is_kept |= wants[i].is_kept;
    }
    decoded *own = calloc(1, sizeof *own);
    if (!own) {
        return PyErr_NoMemory();
    }
    PyObject *capsule = PyCapsule_New(own, NULL, free_decoded);
    if (!capsule) {
        free(own);
        return NULL;
    }
    own->is_huge = size >= (is_kept ? BS_HUGE_PAGE : MOST_REUSED_BYTES);
    own->data = own->is_huge ? bs_allocate(size) : malloc((size_t)size + 1);
    if (!own->data) {
        Py_DECREF(capsule);
        return PyErr_NoMemory();
    }
    if (!own->is_huge && size >= BS_HUGE_PAGE) {
        bs_expect_dense_use(own->data, size);
    }
    own->wants = reading->wants;
    for (int64_t i = 0; i < count; own->size += pq_data_bytes(reading, &wants[i++])) {
        wants[i].piece.data = wants[i].is_at_hand ? wants[i].piece.data : own->data + own->size;
    }
    return capsule;
}

static PyObject *new_cache_items(const pq_reading *reading, PyObject *owner, long long *size) {
    int64_t count;
    const pq_want *wants = pq_wants(reading, &count);
    PyObject *items = PyDict_New();
    const decoded *own = PyCapsule_GetPointer(owner, NULL);
    *size = own->size + (own->is_huge ? -own->size & (BS_HUGE_PAGE - 1) : 0);
    for (int64_t i = 0; items && i < count; i++) {
        const pq_piece *piece = &wants[i].piece;
        *size += PIECE_OVERHEAD + (wants[i].is_at_hand ? 0 : piece->heap_size + piece->rows / 8);
        if (wants[i].is_kept) {
            PyObject *key = PyLong_FromLongLong(pq_place_of(&wants[i]).first_row);
            PyObject *item = key ? Py_BuildValue("OL", owner, (long long)i) : NULL;
            if (!item || PyDict_SetItem(items, key, item) < 0) {
                Py_CLEAR(items);
            }
            Py_XDECREF(key);
            Py_XDECREF(item);
        }
    }
    return items;
}

/* With no cuts, a chunk is a whole piece. Codes get their row group as their first entry. */
static PyObject *new_chunks(const pq_reading *reading) {
    int64_t count;
    const pq_want *wants = pq_wants(reading, &count);
    const pq_cut *cuts = (const pq_cut *)reading->cuts.bytes;
    count = cuts ? reading->cuts.size / (int64_t)sizeof *cuts : count;
    int64_t (*chunks)[CHUNK_FIELDS] = calloc((size_t)count + 1, sizeof *chunks);
    if (!chunks) {
        return PyErr_NoMemory();
    }
    int64_t width = reading->type->width;
    npy_intp shape[2] = {0, CHUNK_FIELDS};
    int64_t joins_at = 0; /* the address at which plain values would carry on the last chunk */
    for (int64_t i = 0; i < count; i++) {
        pq_cut cut = cuts ? cuts[i] : (pq_cut){i, 0, wants[i].piece.rows};
        const pq_piece *piece = &wants[cut.want].piece;
        int64_t data = (int64_t)(uintptr_t)piece->data;
        bool is_plain =
            !piece->validity && !piece->heap && reading->type->conversion != PQ_TO_CODES;
        if (is_plain && joins_at == data + cut.offset * width) {
            chunks[shape[0] - 1][CHUNK_ROWS] += cut.rows;
        } else {
            int64_t *chunk = chunks[shape[0]++];
            chunk[CHUNK_ROWS] = cut.rows;
            chunk[CHUNK_OFFSET] = cut.offset;
            chunk[CHUNK_VALIDITY] = (int64_t)(uintptr_t)piece->validity;
            chunk[CHUNK_DATA] = data;
            chunk[CHUNK_STRIDE] = width;
            chunk[CHUNK_HEAP] = (int64_t)(uintptr_t)piece->heap;
            chunk[CHUNK_HEAP_SIZE] = piece->heap_size;
            chunk[CHUNK_FIRST_ENTRY] =
                reading->type->conversion == PQ_TO_CODES ? wants[cut.want].chunk->group : 0;
        }
        joins_at = is_plain ? data + (cut.offset + cut.rows) * width : 0;
    }
    PyObject *table = PyArray_SimpleNew(2, shape, NPY_INT64);
    if (table) {
        memcpy(PyArray_DATA((PyArrayObject *)table), chunks, (size_t)shape[0] * sizeof *chunks);
    }
    free(chunks);
    return table;
}

static bool decode(page_call *call, int threads) {
    long_work work;
    /* Codecs take the GIL on other threads, so this one must never hold it. */
    if (!work_begin(call->pages->state, &work, threads, NULL, INT64_MAX)) {
        return false;
    }
    bs_status status = pq_decode_wants(&call->reading, &work.runner);
    work_end(&work);
    return page_call_succeeded(call, status);
}

typedef struct {
    pq_reading *reading;
    const int64_t *rows, *order; /* for runs, pairs of a start and a stop */
    int64_t count;
    PyArrayObject *places; /* NULL for runs */
} request;

static void find_pages(void *context) {
    const request *asked = context;
    bs_extend(&asked->reading->wants, 0); /* so that even no wants have an address */
    if (asked->places) {
        pq_want_rows(asked->reading, asked->rows, asked->order, asked->count);
    }
    for (int64_t i = 0; !asked->places && i + 1 < asked->count; i += 2) {
        pq_want_run(asked->reading, asked->rows[i], asked->rows[i + 1]);
    }
}

static PyObject *serve(PagesObject *self, request asked, PyObject *cache, int64_t room,
                       int threads) {
    page_call call;
    if (!page_call_begin(&call, self)) {
        return NULL;
    }
    pq_reading *reading = asked.reading = &call.reading;
    bs_guard_renew();
    PyThreadState *saved = asked.count < MANY_ROWS ? NULL : PyEval_SaveThread();
    bs_status status = bs_guarded(find_pages, &asked);
    if (saved) {
        PyEval_RestoreThread(saved);
    }
    PyObject *owners = page_call_succeeded(&call, status) ? PyList_New(0) : NULL;
    PyObject *owner = owners && plan_pieces(&call, cache, room, owners) ? new_owner(reading) : NULL;
    long long size = 0;
    PyObject *items =
        owner && decode(&call, threads) ? new_cache_items(reading, owner, &size) : NULL;
    PyObject *chunks = items ? new_chunks(reading) : NULL;
    if (chunks && asked.places) {
        pq_place_rows(reading, asked.rows, asked.order, asked.count, PyArray_DATA(asked.places));
    }
    PyObject *result = chunks ? Py_BuildValue("N(OO)OL", chunks, owner, owners, items, size) : NULL;
    reading->wants = owner ? (bs_buffer){0} : reading->wants;
    Py_XDECREF(owner);
    Py_XDECREF(owners);
    Py_XDECREF(items);
    page_call_end(&call);
    return result;
}

/* read(pairs of a start and a stop, cache, room, threads) */
PyObject *pages_read(PagesObject *self, PyObject *args) {
    PyArrayObject *runs;
    PyObject *cache;
    long long room;
    int threads;
    if (!PyArg_ParseTuple(args, "O&O!Li", as_rows, &runs, &PyDict_Type, &cache, &room, &threads)) {
        return NULL;
    }
    request asked = {.rows = PyArray_DATA(runs), .count = PyArray_SIZE(runs)};
    return serve(self, asked, cache, room, threads);
}

/* The order of the rows, or None where they have it already. */
static PyObject *order_of(PagesObject *self, PyArrayObject *rows, int threads) {
    const int64_t *row = PyArray_DATA(rows);
    npy_intp sorted = 1;
    while (sorted < PyArray_SIZE(rows) && row[sorted - 1] <= row[sorted]) {
        sorted++;
    }
    if (sorted >= PyArray_SIZE(rows)) {
        Py_RETURN_NONE;
    }
    bs_column column;
    bs_chunk chunk;
    const bs_column *parts[] = {&column};
    describe_array(rows, &column, &chunk);
    PyArrayObject *order = new_vector(column.rows, NPY_INT64);
    long_work work;
    if (!order || !work_begin(self->state, &work, threads, NULL, column.rows)) {
        Py_XDECREF(order);
        return NULL;
    }
    bs_status status = bs_sort(parts, 1, &work.runner, PyArray_DATA(order));
    work_end(&work);
    if (status != BS_OK) {
        Py_DECREF(order);
        return raise_status(self->state, status, self->label);
    }
    return (PyObject *)order;
}

/* take(rows, places, cache, room, threads) also fills in where each row lies in the chunks */
PyObject *pages_take(PagesObject *self, PyObject *args) {
    PyArrayObject *rows;
    PyArrayObject *places;
    PyObject *cache;
    long long room;
    int threads;
    if (!PyArg_ParseTuple(args, "O&O&O!Li", as_rows, &rows, as_rows, &places, &PyDict_Type, &cache,
                          &room, &threads)) {
        return NULL;
    }
    if (PyArray_NDIM(rows) != 1 || PyArray_SIZE(places) != PyArray_SIZE(rows)) {
        return PyErr_Format(PyExc_TypeError, "expected a place for each row");
    }
    PyObject *order = order_of(self, rows, threads);
    if (!order) {
        return NULL;
    }
    request asked = {.rows = PyArray_DATA(rows),
                     .order = order == Py_None ? NULL : PyArray_DATA((PyArrayObject *)order),
                     .count = PyArray_SIZE(rows),
                     .places = places};
    PyObject *result = serve(self, asked, cache, room, threads);
    Py_DECREF(order);
    return result;
}
