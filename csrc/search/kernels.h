/* The loops that are compiled once for each instruction set, from kernels_body.h. */
#ifndef BS_KERNELS_H
#define BS_KERNELS_H

#include "search/digest.h"

#define BS_SWEEP_KEYS 32
#define BS_STREAMED_KEYS (INT64_C(16) * BS_BATCH)
#define BS_UNSETTLED (-1)

/* A batch of keys on its way to rows. */
typedef struct bs_probe {
    const bs_index *index;
    const bs_values *parts;
    int part_count;
    int64_t count;
    bool after; /* place each key after the rows that equal it, not before them */
    bool cold;  /* pages may be on disk, so announce them together before touching any */
    int64_t *positions;
    bool *matched;                  /* whether any row equals the key; NULL if not wanted */
    int64_t all_keys;               /* of the call that this batch belongs to */
    const struct bs_probe *located; /* the same keys with their answers, or NULL */
} bs_probe;

typedef struct {
    void (*decode)(const uint8_t *data, int64_t stride, int64_t count, const bs_coding *coding,
                   uint64_t *codes);
    /* Plain bisection: how many of these sorted rows have a code below the threshold. */
    int64_t (*count_below)(const uint8_t *data, int64_t stride, int64_t rows,
                           const bs_coding *coding, uint64_t threshold);
    /* For an index with a roomy chunk. */
    void (*locate)(const bs_probe *probe);
    void (*locate_one)(const bs_probe *probe);
    /* For BS_BATCH to BS_STREAMED_KEYS keys with no excess. It leaves some BS_UNSETTLED. */
    void (*stream)(const bs_probe *probe);
} bs_form_kernels;

typedef struct {
    const char *name;
    int64_t leaf_bytes; /* of rows that are compared at once; 0 if they are bisected */
    /* Where steps[i] is 0, sets it to the sign of codes[i + 1] - codes[i]. */
    void (*break_ties)(const uint64_t *codes, int64_t count, int8_t *steps);
    /* How many fences come before each digest. */
    void (*count_fences)(const bs_probe *probe, const bs_digest *digests, int64_t *fences);
    bool (*never_fall)(const uint64_t *codes, int64_t count);
    /* Adds to base how many rows come before each key, for BS_SWEEP_KEYS keys or more. Where both
     * are rising, each group of keys meets only the rows that it spans. */
    void (*count_rows_below)(const uint64_t *rows, int64_t row_count, const uint64_t *keys,
                             int64_t count, bool after, bool rising, int64_t base,
                             int64_t *positions);
    bs_form_kernels forms[BS_FORM_COUNT];
} bs_kernel_set;

extern const bs_kernel_set *bs_kernels;
extern const bs_kernel_set bs_scalar_kernels, bs_avx2_kernels, bs_avx512_kernels, bs_neon_kernels;

/* The sets that this processor runs, slowest first. Returns how many. */
int bs_usable_kernels(const bs_kernel_set *sets[3]);

#endif
