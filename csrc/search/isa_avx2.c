#include "os/memory.h"
#include "search/locate.h"

#ifdef __x86_64__
#include <immintrin.h>

#define KERNEL_SET bs_avx2_kernels
#define KERNEL_NAME "avx2"
#define VECTOR_LEAF true

BS_TARGET_BEGIN("avx2,bmi,bmi2,popcnt")

BS_INLINE __m256i load_four(const uint64_t *words) {
    return _mm256_loadu_si256((const __m256i *)words);
}

BS_INLINE unsigned join_masks(__m256i low, __m256i high) {
    return (unsigned)_mm256_movemask_pd(_mm256_castsi256_pd(low)) |
           (unsigned)_mm256_movemask_pd(_mm256_castsi256_pd(high)) << 4;
}

/* AVX2 compares only signed words, so both sides have their top bit flipped. */
BS_INLINE __m256i four_below(const uint64_t *words, uint64_t key) {
    __m256i sign = _mm256_set1_epi64x(INT64_MIN);
    return _mm256_cmpgt_epi64(_mm256_xor_si256(_mm256_set1_epi64x((int64_t)key), sign),
                              _mm256_xor_si256(load_four(words), sign));
}

BS_INLINE unsigned below_mask(const uint64_t *words, uint64_t key) {
    return join_masks(four_below(words, key), four_below(words + 4, key));
}

BS_INLINE unsigned below_mask_of_two(const uint64_t *words, uint64_t key) {
    return below_mask(words, key) | below_mask(words + BS_NODE, key) << BS_NODE;
}

BS_INLINE unsigned equal_mask(const uint64_t *words, uint64_t key) {
    __m256i keys = _mm256_set1_epi64x((int64_t)key);
    return join_masks(_mm256_cmpeq_epi64(keys, load_four(words)),
                      _mm256_cmpeq_epi64(keys, load_four(words + 4)));
}

BS_INLINE int64_t count_in_node(const uint64_t *words, uint64_t key) {
    __m256i mixed = _mm256_blend_epi32(four_below(words, key), four_below(words + 4, key), 0xAA);
    return __builtin_popcountll((unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(mixed)));
}

BS_INLINE int64_t count_line_fences(const bs_line_node *node, int16_t key) {
    const __m256i *lanes = (const __m256i *)node;
    __m256i keys = _mm256_set1_epi16(key);
    __m256i below = _mm256_packs_epi16(_mm256_cmpgt_epi16(keys, _mm256_loadu_si256(lanes)),
                                       _mm256_cmpgt_epi16(keys, _mm256_loadu_si256(lanes + 1)));
    return __builtin_popcountll((unsigned)_mm256_movemask_epi8(below) >> BS_HEADER_LANES);
}

#include "search/kernels_body.h"

BS_TARGET_END
#endif
