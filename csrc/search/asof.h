/* Rows near a key: as-of matches, and ranges that hold it. Leading parts must match exactly. */
#ifndef BS_ASOF_H
#define BS_ASOF_H

#include "search/answer.h"
#include "search/locate.h"

/* Whether the row that is wanted, or tried first, comes before its key in row order. */
BS_INLINE bool bs_looks_before(const bs_index *index, const bs_request *request) {
    return (request->direction != BS_FORWARD) != index->plan.descending;
}

void bs_find_asof(const bs_probe *probe, const bs_request *request, int64_t *rows);
void bs_find_intervals(const bs_probe *probe, const bs_request *request, int64_t *rows);

/* Proves that no range ends before it starts or reaches into the next. starts gives the key's
 * last part in the terms of the ends. For BS_OUT_OF_ORDER, bad_row is the range at fault. */
bs_status bs_check_intervals(const bs_index *index, const bs_key_source *starts,
                             const bs_column *ends, bool may_touch, const bs_runner *runner,
                             int64_t *bad_row);

#endif
