/* Exact matches by hashing, for a batch with many more keys than the table has rows.
 *
 * The slots are filled from the data for one batch, and each match is compared with its row. */
#ifndef BS_HASHED_H
#define BS_HASHED_H

#include "search/kernels.h"

typedef struct {
    uint64_t *slots; /* the low half of a hash, then 1 + its row; NULL where keys are searched */
    int shift;       /* from a hash to its slot */
} bs_hashed;

/* Enters each key's first row, or with after its last, if that pays. The caller frees the slots. */
bs_status bs_hash_rows(const bs_index *index, int part_count, bool after, int64_t key_count,
                       bs_hashed *hashed);

/* As bs_locate, but only the positions of the keys that match mean anything. */
void bs_locate_hashed(const bs_hashed *hashed, const bs_probe *probe);

#endif
