/* Sums up runs of a column's rows. Nulls and NaT are passed over. */
#ifndef BS_WINDOW_H
#define BS_WINDOW_H

#include "os/workers.h"
#include "search/column.h"

#define BS_AGGREGATES(X) X(COUNT) X(SUM) X(LEAST) X(GREATEST) X(FIRST) X(LAST)
#define BS_AGGREGATE_ID(name) BS_##name,
typedef enum { BS_AGGREGATES(BS_AGGREGATE_ID) } bs_aggregate;

/* Only what the aggregate needs is set. With a count of 0, nothing else is. */
typedef struct {
    int64_t count;
    int64_t row;  /* of the value that was chosen */
    double real;  /* a sum of floats */
    uint64_t low; /* a sum of integers, in two's complement: up to 128 bits each, so 192 in all */
    uint64_t middle;
    int64_t high;
} bs_summary;

typedef struct {
    const bs_column *column; /* for a sum: numbers, durations, or decimals of up to 16 bytes */
    bs_aggregate aggregate;
    bool skips_nan;
    const int64_t *starts, *stops;
    int64_t count;
    bs_summary *summaries;
} bs_windows;

/* Long windows share sums of blocks, so the time does not grow with their length. */
bs_status bs_sum_up(const bs_windows *windows, const bs_runner *runner);

#endif
