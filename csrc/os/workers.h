/* Splits a range of work over threads that live only within the call, which keeps fork safe. */
#ifndef BS_WORKERS_H
#define BS_WORKERS_H

#include "base/compiler.h"
#include "base/status.h"

#define BS_MAX_THREADS 256

typedef struct {
    int threads; /* 0 for every available core */
    /* Called now and then on the calling thread; false stops the work. May be NULL. */
    bool (*keep_going)(void *context, int64_t done, int64_t total);
    void *context;
} bs_runner;

typedef struct {
    void (*work)(void *context, int64_t start, int64_t stop); /* runs guarded */
    void *context;
    int64_t total;
    int64_t slice;      /* items handed out at a time, in rising order */
    int64_t per_thread; /* items that make a thread worth starting */
} bs_job;

/* The cores that this process may run on, up to a limit such as its container's quota. */
int bs_usable_cores(void);
void bs_limit_cores(int cores);

/* After a failure, slices under way finish and no more start. */
bs_status bs_run(const bs_runner *runner, const bs_job *job);

#endif
