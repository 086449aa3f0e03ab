/* Rows of a Parquet column as a chunk table, from the cache of pieces or newly decoded.
 *
 * The cache is a dict from a page's first row to (a capsule of its pq_piece, its size). Each call
 * gives (chunks, what keeps them alive, new items for the cache), and keeps at most `room` bytes.
 */
#include "python/pages.h"

#include <stdatomic.h>

#include "search/sort.h"

#define PIECE_OVERHEAD 256 /* bytes of the objects around one */
#define MANY_ROWS 512      /* with fewer, finding their pages keeps the GIL */

static void free_piece(PyObject *capsule) {
    pq_piece *piece = PyCapsule_GetPointer(capsule, NULL);
    free(piece->data);
    free(piece->validity);
    free(piece->heap);
    free(piece);
}

static void free_loose_pieces(bs_buffer *wants) {
    pq_want *want = (pq_want *)wants->bytes;
    for (int64_t i = 0; i < wants->size / (int64_t)sizeof *want; i++) {
        if (!want[i].is_at_hand) {
            free(want[i].is_kept ? want[i].piece.data : NULL);
            free(want[i].piece.validity);
            free(want[i].piece.heap);
        }
    }
    bs_buffer_clear(wants);
}

static void free_wants(PyObject *capsule) {
    bs_buffer *wants = PyCapsule_GetPointer(capsule, NULL);
    free_loose_pieces(wants);
    free(wants);
}

/* Appends an object, whose reference it takes over. */
static bool append_new(PyObject *list, PyObject *item) {
    bool fine = item && PyList_Append(list, item) == 0;
    Py_XDECREF(item);
    return fine;
}

static bool find_in_cache(PyObject *cache, pq_want *want, PyObject *owners) {
    PyObject *key = PyLong_FromLongLong(pq_place_of(want).first_row);
    PyObject *item = NULL;
    int found = key ? PyDict_GetItemRef(cache, key, &item) : -1;
    Py_XDECREF(key);
    if (found > 0) {
        want->piece = *(pq_piece *)PyCapsule_GetPointer(PyTuple_GET_ITEM(item, 0), NULL);
        want->is_at_hand = true;
    }
    return found == 0 || (found > 0 && append_new(owners, item));
}

/* Rows are only picked from a page the first time, as most pages of a large file come up once. */
static bool is_worth_keeping(const pq_want *want) {
    _Atomic bool *is_used = &want->chunk->is_used[want->page];
    bool was_used = atomic_load_explicit(is_used, memory_order_relaxed);
    atomic_store_explicit(is_used, !was_used, memory_order_relaxed);
    return was_used || !want->pick_count;
}

/* Settles where each piece comes from. Those that are not kept share one array. */
static bool find_room(page_call *call, PyObject *cache, int64_t room, PyObject *owners) {
    pq_reading *reading = &call->reading;
    int64_t count;
    pq_want *wants = pq_wants(reading, &count);
    int64_t shared = 0;
    for (pq_want *want = wants; want < wants + count; want++) {
        if (PyDict_GET_SIZE(cache) && !find_in_cache(cache, want, owners)) {
            return false;
        }
        if (!want->is_at_hand) {
            pq_place page = pq_place_of(want);
            int64_t size = bs_max(page.rows * reading->type->width, page.size);
            want->is_kept = size <= room && is_worth_keeping(want);
            room -= want->is_kept ? size : 0;
            shared += want->is_kept ? 0 : pq_data_bytes(reading, want);
            if (!page_call_admit(call, want->chunk)) {
                return false;
            }
        }
    }
    PyArrayObject *array = new_vector(shared, NPY_UINT8);
    uint8_t *next = array ? PyArray_DATA(array) : NULL;
    for (pq_want *want = wants; array && want < wants + count; want++) {
        if (!want->is_at_hand && !want->is_kept) {
            want->piece.data = next;
            next += pq_data_bytes(reading, want);
        }
    }
    return append_new(owners, (PyObject *)array);
}

/* Hands each piece that is kept to a capsule of its own. */
static PyObject *new_cache_items(const pq_reading *reading, PyObject *owners) {
    int64_t count;
    pq_want *wants = pq_wants(reading, &count);
    PyObject *items = PyDict_New();
    for (pq_want *want = wants; items && want < wants + count; want++) {
        if (!want->is_kept) {
            continue;
        }
        pq_piece *piece = malloc(sizeof *piece);
        PyObject *capsule = piece ? PyCapsule_New(piece, NULL, free_piece) : PyErr_NoMemory();
        if (!capsule) {
            free(piece);
            Py_DECREF(items);
            return NULL;
        }
        *piece = want->piece;
        want->is_at_hand = true;
        long long size = pq_data_bytes(reading, want) + piece->heap_size + piece->rows / 8;
        PyObject *key = PyLong_FromLongLong(pq_place_of(want).first_row);
        PyObject *item = Py_BuildValue("NL", capsule, size + PIECE_OVERHEAD);
        if (!key || !item || PyDict_SetItem(items, key, item) < 0 ||
            PyList_Append(owners, item) < 0) {
            Py_CLEAR(items);
        }
        Py_XDECREF(key);
        Py_XDECREF(item);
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
        bool is_plain = !wants[cut.want].is_at_hand && !piece->validity && !piece->heap &&
                        reading->type->conversion != PQ_TO_CODES;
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
    page_call_begin(&call, self);
    pq_reading *reading = asked.reading = &call.reading;
    bs_guard_renew();
    PyThreadState *saved = asked.count < MANY_ROWS ? NULL : PyEval_SaveThread();
    bs_status status = bs_guarded(find_pages, &asked);
    if (saved) {
        PyEval_RestoreThread(saved);
    }
    PyObject *owners = page_call_succeeded(&call, status) ? PyList_New(0) : NULL;
    PyObject *items = owners && find_room(&call, cache, room, owners) && decode(&call, threads)
                          ? new_cache_items(reading, owners)
                          : NULL;
    PyObject *chunks = items ? new_chunks(reading) : NULL;
    if (chunks && asked.places) {
        pq_place_rows(reading, asked.rows, asked.order, asked.count, PyArray_DATA(asked.places));
    }
    bs_buffer *wants = chunks ? malloc(sizeof *wants) : NULL;
    PyObject *capsule = wants ? PyCapsule_New(wants, NULL, free_wants) : NULL;
    if (capsule) {
        *wants = reading->wants;
        reading->wants = (bs_buffer){0};
    } else {
        free(wants);
        free_loose_pieces(&reading->wants);
    }
    PyObject *result = capsule            ? Py_BuildValue("O(ON)O", chunks, owners, capsule, items)
                       : PyErr_Occurred() ? NULL
                                          : PyErr_NoMemory();
    Py_XDECREF(chunks);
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
