/* How a piece of work ended. Each failure maps to one Python exception. */
#ifndef BS_STATUS_H
#define BS_STATUS_H

typedef enum {
    BS_OK,
    BS_FAULT,        /* a mapped page is gone */
    BS_STALE,        /* the data contradicts the index */
    BS_OUT_OF_ORDER, /* rows are unsorted, or ranges overlap */
    BS_CORRUPT,      /* an offset or a code points outside its buffer */
    BS_UNSUPPORTED,  /* sound data, in a form that is left to a library */
    BS_NO_SUCH_ROW,
    BS_INTERRUPTED,
    BS_NO_MEMORY,
} bs_status;

/* Leaves the innermost bs_guarded call (os/guard.h) of this thread with that status. */
_Noreturn void bs_abort(bs_status status);

#endif
