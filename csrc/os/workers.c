#include "os/workers.h"

#include <stdatomic.h>

#include "os/guard.h"
#include "os/machine.h"
#include "os/threads.h"

#define POLL_NANOSECONDS 40000000

typedef struct {
    const bs_job *job;
    _Atomic int64_t next;
    _Atomic bs_status status;
} queue;

typedef struct {
    const bs_job *job;
    int64_t start;
} slice;

static _Atomic int most_cores = BS_MAX_THREADS;

int bs_usable_cores(void) { return (int)bs_min(bs_available_cores(), most_cores); }

void bs_limit_cores(int cores) { most_cores = (int)bs_max(bs_min(cores, BS_MAX_THREADS), 1); }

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

static void help(void *shared) {
    while (take_slice(shared)) {
    }
}

/* A thread that cannot start is no error: the others do its share. */
static int start_helpers(const bs_runner *runner, queue *shared, bs_thread *helpers) {
    int64_t wanted = bs_min(shared->job->total / shared->job->per_thread, BS_MAX_THREADS);
    if (wanted < 2) {
        return 0;
    }
    wanted = bs_min(wanted, runner->threads ? runner->threads : bs_usable_cores());
    int started = 0;
    for (; started + 1 < wanted; started++) {
        helpers[started] = (bs_thread){.work = help, .context = shared};
        if (!bs_thread_start(&helpers[started])) {
            break;
        }
    }
    return started;
}

bs_status bs_run(const bs_runner *runner, const bs_job *job) {
    bs_guard_renew();
    if (job->total <= job->slice) {
        slice whole = {job, 0};
        return job->total ? bs_guarded(run_slice, &whole) : BS_OK;
    }
    queue shared = {job, 0, BS_OK};
    bs_thread helpers[BS_MAX_THREADS];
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
        bs_thread_join(&helpers[--started]);
    }
    return interrupted ? BS_INTERRUPTED : shared.status;
}
