#include "os/memory.h"
#include "search/locate.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define KERNEL_SET bs_neon_kernels
#define KERNEL_NAME "neon"
#define VECTOR_LEAF true

/* One 16-bit lane for each of 8 words: all ones where it is below the key, or equal to it. */
BS_INLINE uint16x8_t compare_lanes(const uint64_t *words, uint64_t key, bool equal) {
    uint32x2_t pairs[4];
    for (int64_t i = 0; i < 4; i++) {
        uint64x2_t two = vld1q_u64(words + 2 * i);
        uint64x2_t keys = vdupq_n_u64(key);
        pairs[i] = vmovn_u64(equal ? vceqq_u64(two, keys) : vcltq_u64(two, keys));
    }
    return vcombine_u16(vmovn_u32(vcombine_u32(pairs[0], pairs[1])),
                        vmovn_u32(vcombine_u32(pairs[2], pairs[3])));
}

BS_INLINE unsigned lanes_to_mask(uint16x8_t lanes) {
    static const uint16_t bits[BS_NODE] = {1, 2, 4, 8, 16, 32, 64, 128};
    return vaddvq_u16(vandq_u16(lanes, vld1q_u16(bits)));
}

BS_INLINE unsigned below_mask(const uint64_t *words, uint64_t key) {
    return lanes_to_mask(compare_lanes(words, key, false));
}

BS_INLINE unsigned below_mask_of_two(const uint64_t *words, uint64_t key) {
    return below_mask(words, key) | below_mask(words + BS_NODE, key) << BS_NODE;
}

BS_INLINE unsigned equal_mask(const uint64_t *words, uint64_t key) {
    return lanes_to_mask(compare_lanes(words, key, true));
}

BS_INLINE int64_t count_in_node(const uint64_t *words, uint64_t key) {
    return vaddvq_u16(vshrq_n_u16(compare_lanes(words, key, false), 15));
}

BS_INLINE int64_t count_line_fences(const bs_line_node *node, int16_t key) {
    int16x8_t keys = vdupq_n_s16(key);
    uint16x8_t counts = vdupq_n_u16(0);
    for (int64_t i = 2; i < BS_LINE_FENCES; i += 8) {
        counts = vsubq_u16(counts, vcltq_s16(vld1q_s16(node->fences + i), keys));
    }
    return vaddvq_u16(counts) + (node->fences[0] < key) + (node->fences[1] < key);
}

#include "search/kernels_body.h"
#endif
