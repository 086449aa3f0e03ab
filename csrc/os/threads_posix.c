#include "os/threads.h"

#ifndef _WIN32
static void *run(void *context) {
    bs_thread *thread = context;
    thread->work(thread->context);
    return NULL;
}

bool bs_thread_start(bs_thread *thread) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) {
        return false;
    }
    pthread_attr_setstacksize(&attributes, BS_STACK_BYTES);
    bool started = pthread_create(&thread->handle, &attributes, run, thread) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

void bs_thread_join(bs_thread *thread) { pthread_join(thread->handle, NULL); }

void bs_once(bs_once_flag *flag, void (*work)(void)) { pthread_once(flag, work); }
#endif
