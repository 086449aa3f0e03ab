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

BS_INLINE int64_t count_line_fences(const bs_line_node *node, int16_t key) {
    int64_t count = 0;
    for (int64_t third = (BS_LINE_FENCES + 1) / 3; third; third /= 3) {
        const int16_t *fences = node->fences + count - 1;
        count += third * ((fences[third] < key) + (fences[2 * third] < key));
    }
    return count;
}

#include "search/kernels_body.h"
