#include "os/guard.h"

#include <setjmp.h>
#include <stdatomic.h>
#include <stddef.h>

#include "os/machine.h"
#include "os/threads.h"

/* Other models may allocate on first use, which a signal handler must not. */
#ifdef __GLIBC__
#define SIGNAL_SAFE __attribute__((tls_model("initial-exec")))
#else
#define SIGNAL_SAFE
#endif

#ifdef _WIN32
#define sigjmp_buf jmp_buf
#define sigsetjmp(buffer, saves_mask) setjmp(buffer)
#define siglongjmp longjmp
#endif

typedef struct {
    sigjmp_buf exit;
    volatile bs_status status;
} guard;

static _Thread_local guard *volatile active SIGNAL_SAFE;

void bs_abort(bs_status status) {
    active->status = status;
    siglongjmp(active->exit, 1);
}

static void on_lost_page(void) {
    if (active) {
        bs_abort(BS_FAULT);
    }
}

static void install(void) { bs_watch_for_lost_pages(on_lost_page); }

void bs_guard_install(void) {
    static bs_once_flag once = BS_ONCE_INIT;
    bs_once(&once, install);
    install();
}

void bs_guard_renew(void) {
    static _Atomic int64_t renewed;
    int64_t now = bs_coarse_clock();
    if (now != atomic_load_explicit(&renewed, memory_order_relaxed)) {
        renewed = now;
        bs_guard_install();
    }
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
