#include "os/memory.h"
#include "search/locate.h"

#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL_SET bs_avx512_kernels
#define KERNEL_NAME "avx512"
#define VECTOR_LEAF true

BS_TARGET_BEGIN("avx512f,avx512bw,avx512dq,avx512vl,bmi,bmi2,popcnt")

BS_INLINE unsigned below_mask(const uint64_t *words, uint64_t key) {
    return _mm512_cmpgt_epu64_mask(_mm512_set1_epi64((int64_t)key), _mm512_loadu_si512(words));
}

BS_INLINE unsigned below_mask_of_two(const uint64_t *words, uint64_t key) {
    return _mm512_kunpackb((__mmask16)below_mask(words + BS_NODE, key),
                           (__mmask16)below_mask(words, key));
}

BS_INLINE unsigned equal_mask(const uint64_t *words, uint64_t key) {
    return _mm512_cmpeq_epu64_mask(_mm512_set1_epi64((int64_t)key), _mm512_loadu_si512(words));
}

BS_INLINE int64_t count_in_node(const uint64_t *words, uint64_t key) {
    return __builtin_popcountll(below_mask(words, key));
}

BS_INLINE int64_t count_line_fences(const bs_line_node *node, int16_t key) {
    unsigned below = _mm512_cmpgt_epi16_mask(_mm512_set1_epi16(key), _mm512_loadu_si512(node));
    return __builtin_popcountll(below >> BS_HEADER_LANES);
}

#include "search/kernels_body.h"

BS_TARGET_END
#endif
