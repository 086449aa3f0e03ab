/* Threads, as far as the workers need them. */
#ifndef BS_THREADS_H
#define BS_THREADS_H

#include "base/compiler.h"

#define BS_STACK_BYTES (1 << 20)

#ifdef _WIN32
typedef void *bs_thread_handle;
typedef void *bs_once_flag;
#define BS_ONCE_INIT NULL
#else
#include <pthread.h>
typedef pthread_t bs_thread_handle;
typedef pthread_once_t bs_once_flag;
#define BS_ONCE_INIT PTHREAD_ONCE_INIT
#endif

typedef struct {
    void (*work)(void *context);
    void *context;
    bs_thread_handle handle;
} bs_thread;

/* The thread must stay where it is until it is joined. */
bool bs_thread_start(bs_thread *thread);
void bs_thread_join(bs_thread *thread);

void bs_once(bs_once_flag *flag, void (*work)(void));

#endif
