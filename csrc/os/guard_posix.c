#include "os/guard.h"

#ifndef _WIN32
#include <signal.h>
#include <stddef.h>

static void (*on_lost_page)(void);
static struct sigaction previous;

static void on_bus_error(int number, siginfo_t *info, void *machine) {
    (void)info;
    (void)machine;
    on_lost_page();
    /* Not ours: step aside for good, so that two handlers cannot pass it back and forth. */
    sigaction(number, &previous, NULL);
    (void)raise(number);
}

void bs_watch_for_lost_pages(void (*handler)(void)) {
    on_lost_page = handler;
    /* SA_NODEFER leaves the signal unblocked, so no call has to save the signal mask. */
    struct sigaction action = {.sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};
    action.sa_sigaction = on_bus_error;
    sigemptyset(&action.sa_mask);
    sigaction(SIGBUS, &action, &previous);
}
#endif
