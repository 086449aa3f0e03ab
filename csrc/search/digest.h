/* Digests: the leading bytes of a key as words that compare as the key does, ties aside. */
#ifndef BS_DIGEST_H
#define BS_DIGEST_H

#include "search/index.h"

typedef struct {
    uint64_t words[BS_MAX_WORDS];
    bool after;    /* rows with this very digest come before the key */
    bool complete; /* otherwise such rows may lie on either side */
} bs_digest;

/* Of key i, of which only the leading parts may be given. */
void bs_digest_keys(const bs_index *index, const bs_values *parts, int part_count, int64_t count,
                    bool after, bs_digest *digests);
void bs_digest_row(const bs_index *index, int64_t row, bs_digest *digest);

/* Chooses skip and the words of each part from a sample. Returns the mean bytes of a key. */
int64_t bs_plan_digests(bs_index *index);

#endif
