#include "os/threads.h"

#ifdef _WIN32
#include <process.h>
#include <windows.h>

static unsigned __stdcall run(void *context) {
    bs_thread *thread = context;
    thread->work(thread->context);
    return 0;
}

bool bs_thread_start(bs_thread *thread) {
    thread->handle = (HANDLE)_beginthreadex(NULL, BS_STACK_BYTES, run, thread,
                                            STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle != NULL;
}

void bs_thread_join(bs_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void bs_once(bs_once_flag *flag, void (*work)(void)) {
    BOOL is_first;
    if (InitOnceBeginInitialize((INIT_ONCE *)flag, 0, &is_first, NULL) && is_first) {
        work();
        InitOnceComplete((INIT_ONCE *)flag, 0, NULL);
    }
}
#endif
