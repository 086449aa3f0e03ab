#include "os/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>

/* Other models may allocate on first use, which a signal handler must not. */
#ifdef __GLIBC__
#define SIGNAL_SAFE __attribute__((tls_model("initial-exec")))
#else
#define SIGNAL_SAFE
#endif

typedef struct {
    sigjmp_buf exit;
    volatile bs_status status;
} guard;

static _Thread_local guard *volatile active SIGNAL_SAFE;
static struct sigaction previous;

void bs_abort(bs_status status) {
    active->status = status;
    siglongjmp(active->exit, 1);
}

static void on_bus_error(int number, siginfo_t *info, void *machine) {
    (void)info;
    (void)machine;
    if (active) {
        bs_abort(BS_FAULT);
    }
    /* Not ours: step aside for good, so that two handlers cannot pass it back and forth. */
    sigaction(number, &previous, NULL);
    (void)raise(number);
}

static void install(void) {
    /* SA_NODEFER leaves the signal unblocked, so no call has to save the signal mask. */
    struct sigaction action = {.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    action.sa_sigaction = on_bus_error;
    sigemptyset(&action.sa_mask);
    sigaction(SIGBUS, &action, &previous);
}

void bs_guard_install(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
}

bs_status bs_guarded(void (*work)(void *), void *context) {
    guard *outer = active;
    guard inner;
    inner.status = BS_OK;
    if (!sigsetjmp(inner.exit, 0)) {
        active = &inner;
        work(context);
    }
    active = outer;
    return inner.status;
}
