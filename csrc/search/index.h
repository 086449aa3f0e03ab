/* What a search knows about a key: its order, and a tree over every block-th row.
 *
 * A fence is the digest of a block's last row: words that never fall as the row rises. The fences
 * are the leaves of an implicit tree whose nodes hold 8 digests, a cache line for each word. The
 * tree only narrows a search to a window of rows; the data itself gives the answer.
 *
 * A block is a fixed number of rows, or else one node of lines.h. */
#ifndef BS_INDEX_H
#define BS_INDEX_H

#include "search/keys.h"
#include "search/lines.h"
#include "search/shortcut.h"

#define BS_NODE 8
#define BS_FANOUT (BS_NODE + 1)
#define BS_MAX_WORDS 8
#define BS_MAX_LEVELS 12
#define BS_MAX_SKIP 4096
#define BS_MAX_INDEX_BYTES (INT64_C(256) << 20)

/* All that has to be kept beside the nodes. It has no padding, so it is stored as it is. */
typedef struct {
    int64_t first, stop; /* the rows whose first part is not null */
    int64_t descending;
    int64_t nulls_last; /* in the later parts */
    int64_t block;      /* rows; with lines, those of one line */
    int64_t line_nodes; /* which follow the tree; 0 for none */
    int64_t skip;       /* leading bytes that every row shares, left out of digests */
    int64_t words;
    int64_t part_words[BS_MAX_PARTS];
    uint64_t ends[2][BS_MAX_WORDS]; /* digests of the first and the last row */
} bs_plan;

typedef struct bs_index {
    int part_count;
    const bs_column *parts[BS_MAX_PARTS];
    bs_plan plan;
    uint64_t *nodes;
    bs_shortcut shortcut;
    bool nulls_are_placed; /* by the caller, so a proof does not try their other end */
    bool unchecked;        /* give some row rather than BS_STALE, as NumPy does for unsorted data */

    /* Derived by bs_index_lay_out. Level 0 holds the fences. */
    int64_t fences;
    int64_t bytes;
    int levels;
    int64_t level_first[BS_MAX_LEVELS], level_nodes[BS_MAX_LEVELS];
    int64_t window;        /* rows that decide an answer: a block and the row before it */
    bs_column numbers;     /* what the number kernels search: the key, or its leading 8 bytes */
    const bs_chunk *roomy; /* one that holds a window; NULL where the number kernels cannot run */
    bs_divisor stride;     /* of every chunk, where there is a roomy one */
} bs_index;

/* Sets the digests and the block, given the rows. Guarded. */
void bs_index_plan(bs_index *index, int64_t most_fences);

/* False for a plan that does not fit the key, as a damaged stored one may not. */
bool bs_index_lay_out(bs_index *index);

/* Writes the fences of the blocks that end within these rows. Guarded. */
void bs_index_set_fences(bs_index *index, int64_t first, int64_t stop);

/* Builds the levels above the fences, and notes the end rows. Guarded. */
void bs_index_complete(bs_index *index);

/* Aborts with BS_STALE if the first or the last row has changed. */
void bs_index_check_ends(const bs_index *index);

/* Whether every row is a fence, and still equals it. Guarded. */
bool bs_index_is_current(const bs_index *index);

/* Whether the last node of each level is padded, so that no walk leaves the tree. Guarded. */
bool bs_index_is_closed(const bs_index *index);

/* The nodes of the next level down, or the blocks below level 0. */
BS_INLINE int64_t bs_children_below(const bs_index *index, int level) {
    return level ? index->level_nodes[level - 1] : index->fences + 1;
}

BS_INLINE bs_line_node *bs_line_nodes(const bs_index *index) {
    return (bs_line_node *)index->nodes + index->bytes / BS_CACHE_LINE - index->plan.line_nodes;
}

BS_INLINE uint64_t *bs_fence(const bs_index *index, int64_t fence) {
    int64_t node = index->level_first[0] + fence / BS_NODE;
    return index->nodes + node * BS_NODE * index->plan.words + fence % BS_NODE;
}

#endif
