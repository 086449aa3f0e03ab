/* Many files in one call, without the GIL. Whatever fails here is for Python to try again, and to
 * explain. */
#include "python/core.h"

#include "os/file.h"

#define STATES_AT_A_TIME 256

typedef struct {
    const char **paths;
    int64_t count;
    int64_t *numbers;
    uint8_t *bytes;
    int64_t most_bytes;
} file_job;

/* The paths are one bytes object, in which each ends with a zero. */
static bool list_paths(const char *text, Py_ssize_t size, file_job *job) {
    for (Py_ssize_t i = 0; i < size; i++) {
        job->count += !text[i];
    }
    job->paths = (const char **)PyMem_Calloc((size_t)job->count + 1, sizeof *job->paths);
    for (int64_t i = 0; job->paths && i < job->count; text += strlen(text) + 1) {
        job->paths[i++] = text;
    }
    return job->paths || PyErr_NoMemory();
}

/* Gives the job's numbers, of which each path has that many. */
static PyObject *run_on_paths(PyObject *module, file_job *job, int64_t each, bs_job work) {
    core_state *state = PyModule_GetState(module);
    PyArrayObject *numbers = new_vector(each * job->count, NPY_INT64);
    long_work running;
    bs_status status = BS_INTERRUPTED;
    if (numbers && work_begin(state, &running, 0, NULL, INT64_MAX)) {
        job->numbers = PyArray_DATA(numbers);
        status = bs_run(&running.runner, &work);
        work_end(&running);
    }
    PyMem_Free((void *)job->paths);
    if (status != BS_OK) {
        Py_XDECREF(numbers);
        return raise_status(state, status, Py_None);
    }
    return (PyObject *)numbers;
}

static void read_stamps(void *context, int64_t start, int64_t stop) {
    const file_job *job = context;
    for (int64_t i = start; i < stop; i++) {
        bs_file_state file;
        bool is_there = bs_file_read_state(-1, job->paths[i], &file);
        job->numbers[2 * i] = is_there ? file.size : -1;
        job->numbers[2 * i + 1] = is_there ? file.modified : -1;
    }
}

/* stamps(paths) -> each file's size and time of modification in turn, or else -1 */
static PyObject *stamps(PyObject *module, PyObject *args) {
    const char *text;
    Py_ssize_t size;
    file_job job = {0};
    if (!PyArg_ParseTuple(args, "y#", &text, &size) || !list_paths(text, size, &job)) {
        return NULL;
    }
    return run_on_paths(
        module, &job, 2,
        (bs_job){read_stamps, &job, job.count, STATES_AT_A_TIME / 4, STATES_AT_A_TIME});
}

static void read_contents(void *context, int64_t start, int64_t stop) {
    file_job *job = context;
    for (int64_t i = start; i < stop; i++) {
        int64_t room = job->most_bytes - (i ? job->numbers[i - 1] : 0);
        int64_t size = bs_file_read_whole(job->paths[i], job->bytes + job->most_bytes - room, room);
        if (size < 0) {
            bs_abort(BS_UNSUPPORTED);
        }
        job->numbers[i] = job->most_bytes - room + size;
    }
}

/* read_files(paths, room) -> where each one's bytes stop, as they lie end to end in the room */
static PyObject *read_files(PyObject *module, PyObject *args) {
    const char *text;
    Py_ssize_t size;
    Py_buffer room;
    if (!PyArg_ParseTuple(args, "y#w*", &text, &size, &room)) {
        return NULL;
    }
    file_job job = {.bytes = room.buf, .most_bytes = room.len};
    PyObject *stops = NULL;
    if (list_paths(text, size, &job)) {
        stops =
            run_on_paths(module, &job, 1, (bs_job){read_contents, &job, job.count, job.count, 1});
    }
    PyBuffer_Release(&room);
    return stops;
}

PyMethodDef file_functions[] = {
    {"stamps", stamps, METH_VARARGS, NULL},
    {"read_files", read_files, METH_VARARGS, NULL},
    {0},
};
