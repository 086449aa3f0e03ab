/* Narrows a column in any order down to the rows that may hold one of some keys. */
#ifndef BS_SIFT_H
#define BS_SIFT_H

#include "base/span.h"
#include "search/column.h"

/* Both columns hold numbers of one type. A bit for each key's hash lets through every row that has
 * a key, and about one in a hundred of the others. `bits` is room to work in. Guarded. */
void bs_sift(const bs_column *values, const bs_column *keys, bs_list *bits, bs_list *rows);

#endif
