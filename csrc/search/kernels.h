/* The loops that are compiled once for each instruction set, from kernels_body.h. */
#ifndef BS_KERNELS_H
#define BS_KERNELS_H

#include "search/digest.h"

#define BS_SWEEP_KEYS 32

/* A batch of keys on its way to rows. */
typedef struct {
    const bs_index *index;
    const bs_values *parts;
    int part_count;
    int64_t count;
    bool after; /* place each key after the rows that equal it, not before them */
    bool cold;  /* pages may be on disk, so announce them together before touching any */
    int64_t *positions;
    bool *matched;           /* whether any row equals the key; NULL if not wanted */
    int64_t all_keys;        /* of the call that this batch belongs to */
    const bs_column *values; /* that will be read at the matches, or NULL */
    bool is_current;         /* as bs_index_is_current has found for this call */
} bs_probe;

typedef struct {
    void (*decode)(const uint8_t *data, int64_t stride, int64_t count, const bs_coding *coding,
                   uint64_t *codes);
    /* Plain bisection: how many of these sorted rows have a code below the threshold. */
    int64_t (*count_below)(const uint8_t *data, int64_t stride, int64_t rows,
                           const bs_coding *coding, uint64_t threshold);
    /* For an index with a roomy chunk: by whether it has lines, and whether the key is alone. */
    void (*locate[2][2])(const bs_probe *probe);
} bs_form_kernels;

typedef struct {
    const char *name;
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
