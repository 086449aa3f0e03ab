/* Puts rows in the order that the search expects: ascending, with NaN and then nulls last. */
#ifndef BS_SORT_H
#define BS_SORT_H

#include "os/workers.h"
#include "search/column.h"

/* Writes the row numbers in order of a key whose parts have equally many rows. Equal keys keep
 * their order. It takes 32 bytes a row while it works. */
bs_status bs_sort(const bs_column *const *parts, int part_count, const bs_runner *runner,
                  int64_t *order);

#endif
