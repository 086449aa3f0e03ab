/* The pass that proves a key's order and builds its index. */
#ifndef BS_ORDER_H
#define BS_ORDER_H

#include "os/workers.h"
#include "search/index.h"

typedef enum {
    BS_PROVE, /* read every row; where both directions fit, keep the plan's */
    BS_GUESS, /* take the direction from the end rows */
    BS_TRUST, /* take the plan's direction */
} bs_proof;

/* Given the parts, fills in the rest. The caller frees the nodes with bs_index_clear, also after
 * a failure. For BS_OUT_OF_ORDER, bad_row is the first row that fits no order. */
bs_status bs_index_build(bs_index *index, bs_proof proof, int64_t most_fences,
                         const bs_runner *runner, int64_t *bad_row);
void bs_index_clear(bs_index *index);

#define BS_TILE 1024

/* For rows first + 1 to first + count, at most BS_TILE: 1 where the leading parts rise from the
 * row before, 0 where they tie, and -1 where they fall. Guarded. */
void bs_read_steps(const bs_index *index, int part_count, int64_t first, int64_t count,
                   int8_t *steps);

/* Lowers a shared row number to this one. */
void bs_note_row(_Atomic int64_t *lowest, int64_t row);

#endif
