#include "os/workers.h"

#include <pthread.h>
#include <stdatomic.h>

#include "os/guard.h"
#include "os/machine.h"

#define POLL_NANOSECONDS 40000000
#define STACK_BYTES (1 << 20)

typedef struct {
    const bs_job *job;
    _Atomic int64_t next;
    _Atomic bs_status status;
} queue;

typedef struct {
    const bs_job *job;
    int64_t start;
} slice;

static void run_slice(void *context) {
    const slice *task = context;
    const bs_job *job = task->job;
    job->work(job->context, task->start, bs_min(task->start + job->slice, job->total));
}

static bool take_slice(queue *shared) {
    if (shared->status != BS_OK) {
        return false;
    }
    slice task = {shared->job, atomic_fetch_add(&shared->next, shared->job->slice)};
    if (task.start >= shared->job->total) {
        return false;
    }
    bs_status status = bs_guarded(run_slice, &task);
    if (status != BS_OK) {
        bs_status none = BS_OK;
        atomic_compare_exchange_strong(&shared->status, &none, status);
    }
    return true;
}

static void *help(void *shared) {
    while (take_slice(shared)) {
    }
    return NULL;
}

/* A thread that cannot start is no error: the others do its share. */
static int start_helpers(const bs_runner *runner, queue *shared, pthread_t *helpers) {
    int64_t wanted = bs_min(shared->job->total / shared->job->per_thread, BS_MAX_THREADS);
    pthread_attr_t attributes;
    if (wanted < 2 || runner->threads == 1 || pthread_attr_init(&attributes) != 0) {
        return 0;
    }
    wanted = bs_min(wanted, runner->threads ? runner->threads : bs_available_cores());
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int started = 0;
    while (started + 1 < wanted && !pthread_create(&helpers[started], &attributes, help, shared)) {
        started++;
    }
    pthread_attr_destroy(&attributes);
    return started;
}

bs_status bs_run(const bs_runner *runner, const bs_job *job) {
    if (job->total <= job->slice) {
        slice whole = {job, 0};
        return job->total ? bs_guarded(run_slice, &whole) : BS_OK;
    }
    queue shared = {job, 0, BS_OK};
    pthread_t helpers[BS_MAX_THREADS];
    int started = start_helpers(runner, &shared, helpers);
    int64_t polled = bs_coarse_clock();
    bool interrupted = false;
    while (take_slice(&shared)) {
        if (runner->keep_going && bs_coarse_clock() - polled > POLL_NANOSECONDS) {
            if (!runner->keep_going(runner->context, bs_min(shared.next, job->total), job->total)) {
                interrupted = true;
                shared.status = BS_INTERRUPTED;
            }
            polled = bs_coarse_clock();
        }
    }
    while (started) {
        pthread_join(helpers[--started], NULL);
    }
    return interrupted ? BS_INTERRUPTED : shared.status;
}
