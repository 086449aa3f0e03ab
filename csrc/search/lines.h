/* The lowest level of a large index of numbers: a 16-bit fence for each cache line of the rows.
 *
 * Each block of the tree is then one node of such fences, so a key costs two lines from main
 * memory. Sixteen bits may tie where the rows differ. That only costs a look at another line.
 * Lines that only repeat the row before them hold no answer, so nodes may pass over them. */
#ifndef BS_LINES_H
#define BS_LINES_H

#include "os/workers.h"
#include "search/column.h"

#define BS_LINE_FENCES 26 /* the last line of a node needs none */
#define BS_HEADER_LANES 6
#define BS_MOST_STEPS (UINT16_MAX - 1)

typedef struct {
    uint64_t base;     /* its lowest byte is the shift */
    int32_t first_row; /* of the first line, which may begin before its chunk */
    int16_t fences[BS_LINE_FENCES];
} bs_line_node;

_Static_assert(sizeof(bs_line_node) == BS_CACHE_LINE, "a node is one cache line");

/* What a node makes of a code. It never falls as the code rises, and stays below the padding. */
BS_INLINE int16_t bs_line_fence(uint64_t base, uint64_t code) {
    uint64_t steps = ((code > base ? code : base) - base) >> (base & 63);
    return (int16_t)((int64_t)(steps < BS_MOST_STEPS ? steps : BS_MOST_STEPS) + INT16_MIN);
}

struct bs_index;

/* Nodes may end early, so their number shows only after the pass. Until then, each slice of the
 * rows has room of its own. */
typedef struct {
    struct bs_index *index;
    int64_t slice_rows, slices, room;
    bs_line_node *nodes;
    uint64_t *bounds; /* the code of each node's last row */
    int64_t *counts;  /* for each slice */
} bs_line_draft;

/* Changes the plan to one with lines, if the key and that many fences allow it. Guarded. */
void bs_plan_lines(struct bs_index *index, int64_t most_fences);

/* Clear a draft even after a failure. */
bs_status bs_line_draft_begin(bs_line_draft *draft, struct bs_index *index, int64_t slice_rows);
void bs_line_draft_clear(bs_line_draft *draft);

/* The rows are one slice, counted from the plan's first. Guarded. */
void bs_line_draft_fill(void *context, int64_t start, int64_t stop);

/* Gives the index its nodes and the tree's fences. */
bs_status bs_line_draft_finish(bs_line_draft *draft, const bs_runner *runner);

#endif
