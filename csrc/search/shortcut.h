/* A jump past the top of a tree whose digests are one word.
 *
 * A key's top bits choose a bucket, the bucket gives a place among the bounds of one level's nodes,
 * and the next 8 bounds settle the node. The level is the lowest at which no bucket holds more than
 * 8 bounds, so evenly spread keys skip the most and no key is searched twice. Where each row is a
 * fence, it may be -1: the blocks themselves. */
#ifndef BS_SHORTCUT_H
#define BS_SHORTCUT_H

#include "base/compiler.h"

typedef struct {
    uint64_t *bounds; /* the last fence under each node but the last, then padding; NULL for none */
    uint16_t *buckets; /* how many bounds lie before each */
    uint64_t lowest, span;
    int shift, level;
} bs_shortcut;

struct bs_index;

/* With no memory to spare, there is no shortcut. Guarded. */
void bs_shortcut_build(struct bs_index *index);

BS_INLINE uint64_t bs_bucket_of(const bs_shortcut *shortcut, uint64_t key) {
    uint64_t above = (key > shortcut->lowest ? key : shortcut->lowest) - shortcut->lowest;
    return (above < shortcut->span ? above : shortcut->span) >> shortcut->shift;
}

#endif
