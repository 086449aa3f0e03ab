/* A sink that counts each transaction's changes by table, and notes its first statement. */
#include "python/binlog.h"

#include "binlog/columns.h"

typedef struct {
    int64_t item;
    int64_t shape; /* the id of its object */
    int64_t counts[3];
} tally;

typedef struct {
    bl_reader *reader;
    int wants_statements;
    bs_buffer tallies;
    bs_buffer statements; /* two int64 each: the item, and where its text ends */
    bs_buffer text;
} counting;

static void count_change(void *context, bl_decoder *Py_UNUSED(decoder), const bl_change *change) {
    counting *task = context;
    bs_buffer *tallies = &task->tallies;
    tally own = {
        change->item - task->reader->items, (int64_t)(intptr_t)shape_object(change->shape), {0}};
    tally *last = tallies->size ? (tally *)(tallies->bytes + tallies->size) - 1 : NULL;
    if (!last || last->item != own.item || last->shape != own.shape) {
        last = memcpy(bs_extend(tallies, sizeof own), &own, sizeof own);
    }
    last->counts[change->operation]++;
}

/* Empty unless the event holds a statement that a client sent. */
static bs_text statement_in(bl_cursor *cursor, const bl_event *event) {
    if (bl_is_query(event->type)) {
        bs_text text = bl_read_query(cursor, event).text;
        return bl_is_control(text) ? (bs_text){0} : text;
    }
    bs_span body = event->body;
    bl_take(&body, event->type == BL_ROWS_QUERY); /* a length that is too short to be of use */
    return event->type == BL_ROWS_QUERY || event->type == BL_ANNOTATE ? bl_text_of(body)
                                                                      : (bs_text){0};
}

static void count_changes(void *context) {
    counting *task = context;
    bl_reader *reader = task->reader;
    int64_t noted = -1;
    for (bl_event event; bl_read_event(reader, &(bl_sink){count_change, task}, &event);) {
        bool is_due = task->wants_statements && noted != reader->item;
        bs_text text = is_due ? statement_in(&reader->decoder.cursor, &event) : (bs_text){0};
        if (text.size) {
            bs_put(&task->text, text.bytes, text.size);
            int64_t mark[] = {noted = reader->item, task->text.size};
            bs_put(&task->statements, mark, sizeof mark);
        }
    }
}

/* tally(wants_statements) reads every item -> (tallies, statements, text), as bytes */
PyObject *reader_tally(ReaderObject *self, PyObject *args) {
    counting task = {.reader = &self->reader};
    PyObject *result = NULL;
    if (PyArg_ParseTuple(args, "p", &task.wants_statements) &&
        reader_run(self, count_changes, &task, true)) {
        result = Py_BuildValue("NNN", array_of_buffer(&task.tallies),
                               array_of_buffer(&task.statements), array_of_buffer(&task.text));
    }
    bs_buffer_clear(&task.tallies);
    bs_buffer_clear(&task.statements);
    bs_buffer_clear(&task.text);
    return result;
}

typedef struct {
    const char *transactions, *sources;
    Py_ssize_t size;
    bs_buffer ends, heap;
} spelling;

static void put_gtids(void *context) {
    spelling *task = context;
    bs_put(&task->ends, &task->heap.size, sizeof(int64_t));
    for (size_t i = 0; i < (size_t)task->size / sizeof(bl_transaction); i++) {
        bl_put_gtid(&task->heap, (const uint8_t *)task->sources,
                    (const bl_transaction *)task->transactions + i);
        bs_put(&task->ends, &task->heap.size, sizeof(int64_t));
    }
}

/* spell_gtids(transactions, sources) -> the offsets and the heap of a column of text */
PyObject *spell_gtids(PyObject *Py_UNUSED(module), PyObject *args) {
    spelling task = {0};
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#y#", &task.transactions, &task.size, &task.sources, &size)) {
        return NULL;
    }
    PyObject *result =
        bs_guarded(put_gtids, &task) == BS_OK
            ? Py_BuildValue("NN", array_of_buffer(&task.ends), array_of_buffer(&task.heap))
            : PyErr_NoMemory();
    bs_buffer_clear(&task.ends);
    bs_buffer_clear(&task.heap);
    return result;
}
