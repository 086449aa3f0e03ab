#include "os/guard.h"

#ifdef _WIN32
#include <windows.h>

static void (*on_lost_page)(void);

/* A mapped file cannot be cut short here, but its disk or its network can go. */
static LONG CALLBACK on_exception(EXCEPTION_POINTERS *exception) {
    if (exception->ExceptionRecord->ExceptionCode == EXCEPTION_IN_PAGE_ERROR) {
        on_lost_page();
    }
    return EXCEPTION_CONTINUE_SEARCH;
}

void bs_watch_for_lost_pages(void (*handler)(void)) {
    if (!on_lost_page) { /* no other handler can displace it */
        on_lost_page = handler;
        AddVectoredExceptionHandler(1, on_exception);
    }
}
#endif
