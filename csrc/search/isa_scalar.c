#include "os/memory.h"
#include "search/locate.h"

#define KERNEL_SET bs_scalar_kernels
#define KERNEL_NAME "scalar"
#define VECTOR_LEAF false

BS_INLINE unsigned below_mask(const uint64_t *words, uint64_t key) {
    unsigned mask = 0;
    for (int i = 0; i < BS_NODE; i++) {
        mask |= (unsigned)(words[i] < key) << i;
    }
    return mask;
}

BS_INLINE unsigned below_mask_of_two(const uint64_t *words, uint64_t key) {
    return below_mask(words, key) | below_mask(words + BS_NODE, key) << BS_NODE;
}

BS_INLINE unsigned equal_mask(const uint64_t *words, uint64_t key) {
    unsigned mask = 0;
    for (int i = 0; i < BS_NODE; i++) {
        mask |= (unsigned)(words[i] == key) << i;
    }
    return mask;
}

BS_INLINE int64_t count_in_node(const uint64_t *words, uint64_t key) {
    int64_t third = (words[2] < key) + (words[5] < key);
    return 3 * third + (words[3 * third] < key) + (words[3 * third + 1] < key);
}

#include "search/kernels_body.h"
