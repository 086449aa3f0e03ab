/* Which of many ranges meet another, where the ranges may overlap and nest.
 *
 * The ranges are in order of their starts, and each has a reach: a word that rises with its end.
 * Those that meet a range are then the ones in some run of rows whose reach is at least some
 * threshold. A tree of greatest reaches leads from one to the next, so that a long range costs the
 * others nothing. */
#ifndef BS_OVERLAP_H
#define BS_OVERLAP_H

#include "os/workers.h"
#include "search/keys.h"

#define BS_REACH_LEVELS 17

typedef struct {
    const uint64_t *levels[BS_REACH_LEVELS]; /* the first has each row's reach */
    int64_t rows;
} bs_reach_tree;

/* How many items the levels take, end to end, for that many rows. */
int64_t bs_reach_tree_items(int64_t rows);
bs_reach_tree bs_reach_tree_over(const uint64_t *items, int64_t rows);

/* A reach is the code of a number, or 0 for a range that holds nothing. BS_UNSUPPORTED if one
 * that holds something has the least or the greatest code, which thresholds keep for themselves. */
bs_status bs_reach_tree_build(uint64_t *items, const bs_column *ends, const bool *holds_some,
                              const bs_runner *runner);

/* Whether each range holds anything, given its two ends as ascending keys. */
void bs_check_ranges(const bs_column *target, const bs_values sides[2], int64_t count, bool may_tie,
                     bool *holds_some);

/* The least reach that gets to each number, or just past it. */
void bs_reaches_needed(const bs_values *lows, int64_t count, bool may_touch, uint64_t *thresholds);

/* The first arrays have an item for each range that is asked about. */
typedef struct {
    bs_reach_tree tree;
    int64_t count;
    const int64_t *firsts, *stops;
    const uint64_t *thresholds;
    const int64_t *offsets; /* count + 1 running totals of the matches */
    const uint64_t *widths; /* for each row, or NULL */
    int64_t *answers;
    _Atomic int64_t budget;
} bs_overlap_search;

/* Answers with each one's number of matches. BS_UNSUPPORTED once they pass the budget in all. */
bs_status bs_count_overlaps(bs_overlap_search *search, const bs_runner *runner);

/* Answers with each one's matches, which rise; given widths, with only the narrowest, or else -1.
 * BS_STALE if the offsets do not fit. */
bs_status bs_find_overlaps(bs_overlap_search *search, const bs_runner *runner);

#endif
