/* The walk down the tree of fences: the first part of kernels_body.h. */

#define CACHED_BYTES (256 << 10) /* below this, a prefetch costs more than it saves */
#define GROUP 8                  /* keys that share the registers */

BS_INLINE const uint64_t *level_nodes(const bs_index *index, int64_t level, int64_t words) {
    return index->nodes + index->level_first[level] * BS_NODE * words;
}

BS_INLINE bool is_distant(const bs_probe *probe, int64_t bytes) {
    return bytes > CACHED_BYTES || probe->cold;
}

/* Keys are thresholds of one word, or else digests. */
typedef struct {
    const uint64_t *thresholds;
    const bs_digest *digests;
    int64_t words;
    bool are_digests;
} tree_keys;

/* From a node to the child, or from a leaf to the block, that holds key i. No threshold passes
 * the padding of a level's last node, but a digest may. */
BS_INLINE int64_t step_down(const uint64_t *nodes, int64_t at, int64_t fanout, int64_t last,
                            tree_keys keys, int64_t i) {
    const uint64_t *node = nodes + at * BS_NODE * keys.words;
    if (!keys.are_digests) {
        return at * fanout + count_in_node(node, keys.thresholds[i]);
    }
    unsigned before = -(unsigned)keys.digests[i].after & 0xFF;
    for (int64_t word = keys.words - 1; word >= 0; word--) {
        const uint64_t *slots = node + word * BS_NODE;
        uint64_t key = keys.digests[i].words[word];
        before = below_mask(slots, key) | (equal_mask(slots, key) & before);
    }
    return bs_min(at * fanout + __builtin_popcount(before), last);
}

BS_INLINE void step_group(const uint64_t *nodes, int64_t fanout, int64_t last, tree_keys keys,
                          int64_t first, int count, int64_t *places) {
    BS_UNROLL(GROUP)
    for (int j = 0; j < count; j++) {
        places[j] = step_down(nodes, places[j], fanout, last, keys, first + j);
        BS_OPAQUE(places[j]);
    }
}

/* Takes some keys through each level from the highest to the lowest, all in registers. */
BS_INLINE void descend_group(const bs_index *index, int64_t highest, int64_t lowest, tree_keys keys,
                             int64_t first, int count, int64_t *restrict at) {
    int64_t places[GROUP];
    BS_UNROLL(GROUP)
    for (int j = 0; j < count; j++) {
        places[j] = at[first + j];
    }
    for (int64_t level = highest; level >= bs_max(lowest, 1); level--) {
        step_group(level_nodes(index, level, keys.words), BS_FANOUT,
                   index->level_nodes[level - 1] - 1, keys, first, count, places);
    }
    if (lowest == 0) {
        step_group(level_nodes(index, 0, keys.words), BS_NODE, index->fences, keys, first, count,
                   places);
    }
    BS_UNROLL(GROUP)
    for (int j = 0; j < count; j++) {
        at[first + j] = places[j];
        BS_OPAQUE(first); /* or the stores become a slow shuffle into a vector */
    }
}

/* Where the rows of each block lie, so that they can be fetched as soon as it is known. */
typedef struct {
    const uint8_t *first; /* any address but NULL where there is nothing to fetch */
    int64_t block_bytes;
    int64_t bytes;         /* to fetch; 0 for none */
    const uint8_t *beyond; /* where blocks are nodes of lines: the first row, or NULL */
} block_rows;

/* A lone key has no others to share its waits with. So this guesses its block from the bounds of
 * its node, and asks for everything on the way there at once. A bad guess costs little. */
BS_INLINE void foresee(const bs_index *index, int64_t node, uint64_t key, block_rows rows) {
    const uint64_t *bounds = index->shortcut.bounds + node;
    uint64_t low = node ? bounds[-1] : index->plan.ends[0][0];
    if (key < low || key >= *bounds) {
        return;
    }
    double place = (double)node + (double)(key - low) / (double)(*bounds - low);
    for (int level = index->shortcut.level - 1; level >= 0; level--) {
        place *= BS_FANOUT;
        bs_fetch(level_nodes(index, level, 1) + ((int64_t)place - !level) * BS_NODE,
                 level ? 1 : 3 * BS_CACHE_LINE);
    }
    bs_fetch(rows.first + (int64_t)(place * BS_NODE - 1) * rows.block_bytes,
             rows.bytes > 1 ? 3 * rows.block_bytes : 1);
    if (rows.beyond) {
        double share = place * BS_NODE / (double)index->plan.line_nodes;
        int64_t row = (int64_t)(share * (double)(index->plan.stop - index->plan.first));
        BS_PREFETCH(rows.beyond + row * index->roomy->stride); /* at least its page, as a rule */
    }
}

BS_INLINE void take_shortcut(const bs_index *index, int64_t count, const uint64_t *thresholds,
                             int64_t *restrict at) {
    const bs_shortcut shortcut = index->shortcut;
    const uint64_t *nodes = level_nodes(index, bs_max(shortcut.level, 0), 1);
    for (int64_t i = 0; i < count; i++) {
        at[i] = (int64_t)bs_bucket_of(&shortcut, thresholds[i]);
    }
    BS_UNROLL(2)
    for (int64_t i = 0; i < count; i++) {
        int64_t passed = shortcut.buckets[at[i]];
        at[i] = passed + count_in_node(shortcut.bounds + passed, thresholds[i]);
        if (shortcut.level >= 0) {
            BS_PREFETCH(nodes + at[i] * BS_NODE);
        }
    }
}

/* Puts each key at a node, and gives the level of those. */
BS_INLINE int start_descent(const bs_index *index, int64_t count, tree_keys keys,
                            int64_t *restrict at) {
    if (!keys.are_digests && index->shortcut.bounds) {
        take_shortcut(index, count, keys.thresholds, at);
        return index->shortcut.level;
    }
    memset(at, 0, (size_t)count * sizeof *at);
    return index->levels - 1;
}

/* Finds how many fences come before each key. With a `last_level` of 1, it stops at each one's
 * leaf. */
BS_INLINE void descend(const bs_probe *probe, int64_t count, tree_keys keys, block_rows rows,
                       int last_level, int64_t *restrict at) {
    const bs_index *index = probe->index;
    int64_t node_bytes = keys.words * BS_CACHE_LINE;
    int highest = start_descent(index, count, keys, at);
    if (!keys.are_digests && index->shortcut.bounds && count == 1 && rows.bytes) {
        foresee(index, at[0], keys.thresholds[0], rows);
    }
    int lowest = last_level || (rows.bytes && index->levels);
    while (lowest <= highest &&
           is_distant(probe, index->level_nodes[bs_max(lowest - 1, 0)] * node_bytes)) {
        lowest++;
    }
    int64_t done = lowest > highest ? count : 0;
    for (; done + GROUP <= count; done += GROUP) {
        descend_group(index, highest, lowest, keys, done, GROUP, at);
    }
    for (; done < count; done++) {
        descend_group(index, highest, lowest, keys, done, 1, at);
    }
    for (int level = lowest - 1; level >= last_level; level--) {
        const uint64_t *nodes = level_nodes(index, level, keys.words);
        int64_t last = bs_children_below(index, level) - 1;
        for (int64_t i = 0; probe->cold && i < count; i++) {
            bs_announce(nodes + at[i] * BS_NODE * keys.words, node_bytes);
        }
        const uint8_t *children =
            level ? (const uint8_t *)level_nodes(index, level - 1, keys.words) : 0;
        for (int64_t i = 0; level && i < count; i++) {
            at[i] = step_down(nodes, at[i], BS_FANOUT, last, keys, i);
            bs_fetch(children + at[i] * node_bytes, node_bytes);
        }
        for (int64_t i = 0; !level && i < count; i++) {
            at[i] = step_down(nodes, at[i], BS_NODE, last, keys, i);
            bs_fetch(rows.first + at[i] * rows.block_bytes, rows.bytes);
        }
    }
}

/* These two serve every form of number, which keeps the code small. */
BS_SHARED void descend_alone(const bs_probe *probe, const uint64_t *threshold,
                             const block_rows *rows, int64_t *at) {
    descend(probe, 1, (tree_keys){threshold, NULL, 1, false}, *rows, 0, at);
}

BS_SHARED void descend_together(const bs_probe *probe, const uint64_t *thresholds,
                                const block_rows *rows, int last_level, int64_t *at) {
    descend(probe, probe->count, (tree_keys){thresholds, NULL, 1, false}, *rows, last_level, at);
}

BS_INLINE void find_blocks(const bs_probe *probe, int64_t count, const uint64_t *thresholds,
                           block_rows rows, int last_level, int64_t *at) {
    if (count == 1) {
        descend_alone(probe, thresholds, &rows, at);
    } else {
        descend_together(probe, thresholds, &rows, last_level, at);
    }
}

static void count_fences(const bs_probe *probe, const bs_digest *digests, int64_t *fences) {
    int64_t words = probe->index->plan.words;
    block_rows unknown = {.first = (const uint8_t *)probe};
    if (words == 1) {
        descend(probe, probe->count, (tree_keys){NULL, digests, 1, true}, unknown, 0, fences);
    } else if (words == 2) {
        descend(probe, probe->count, (tree_keys){NULL, digests, 2, true}, unknown, 0, fences);
    } else {
        descend(probe, probe->count, (tree_keys){NULL, digests, words, true}, unknown, 0, fences);
    }
}
