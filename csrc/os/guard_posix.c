#include "os/guard.h"

#ifndef _WIN32
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

static void (*on_lost_page)(void);
static struct sigaction previous;
static volatile sig_atomic_t was_displaced, has_passed_on;

static void on_bus_error(int number, siginfo_t *info, void *machine) {
    (void)info;
    (void)machine;
    on_lost_page();
    /* Not ours. A handler that once displaced us may pass the fault back, or have been turned off
     * and do nothing, so it gets one turn. */
    static const struct sigaction by_default = {.sa_handler = SIG_DFL};
    sigaction(number, has_passed_on ? &by_default : &previous, NULL);
    has_passed_on = was_displaced;
    (void)raise(number);
    if (was_displaced) {
        sigaction(number, &by_default, NULL);
    }
}

void bs_watch_for_lost_pages(void (*handler)(void)) {
    /* SA_NODEFER leaves the signal unblocked, so no call has to save the signal mask. */
    struct sigaction action = {.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    struct sigaction found;
    bool is_first = !on_lost_page;
    if (is_first) {
        on_lost_page = handler;
    }
    action.sa_sigaction = on_bus_error;
    sigemptyset(&action.sa_mask);
    if (sigaction(SIGBUS, &action, &found) == 0 && found.sa_sigaction != on_bus_error) {
        previous = found;
        was_displaced = !is_first;
    }
}
#endif
