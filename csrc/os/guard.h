/* Runs code that reads mapped files, and turns a lost page into a status.
 *
 * Guarded code may be left at any load, so it holds no lock, calls no Python, and keeps whatever
 * it allocates in its caller's context. */
#ifndef BS_GUARD_H
#define BS_GUARD_H

#include "base/status.h"

/* Also takes the handler back from a library, such as faulthandler, that has put in its own. */
void bs_guard_install(void);
/* The same, but at most once for each tick of the coarse clock. */
void bs_guard_renew(void);
bs_status bs_guarded(void (*work)(void *), void *context);

/* Each system's part. The handler returns only if the fault is someone else's. */
void bs_watch_for_lost_pages(void (*handler)(void));

#endif
