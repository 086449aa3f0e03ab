/* Merges sorted rows as runs, so that a large input is copied in long stretches.
 *
 * Rows compare as bs_sort orders them. All of this runs guarded. */
#ifndef BS_MERGE_H
#define BS_MERGE_H

#include "base/span.h"
#include "search/column.h"

typedef struct {
    int64_t start, stop;
} bs_row_run;

typedef struct {
    const bs_row_run *items;
    int64_t count;
} bs_row_runs;

typedef struct {
    const bs_column *const *parts; /* of equally many rows */
    int part_count;
} bs_sort_key;

/* Where each of some rows, which come in order, belongs among the sorted rows. Of two rows with
 * one key, the one with the lower number comes first. */
void bs_place_rows(bs_sort_key key, bs_row_run sorted, const int64_t *rows, int64_t count,
                   int64_t *places);

/* Adds the start and stop of runs that hold only the first row of each key, or the last. */
void bs_distinct_runs(bs_sort_key key, bs_row_runs runs, bool keeps_last, bs_list *kept);

typedef struct {
    const bs_column *column; /* of fixed width or BS_OFFSETS, with no dictionary or bits */
    bs_row_runs runs;
    uint8_t *values; /* for texts, one more 64-bit offset than there are rows */
    bool *valid;     /* may be NULL */
    uint8_t *heap;
    int64_t heap_size;
} bs_run_copy;

/* Each takes a bs_run_copy. The first sets heap_size, which the second needs for texts. */
void bs_measure_runs(void *copy);
void bs_copy_runs(void *copy);

#endif
