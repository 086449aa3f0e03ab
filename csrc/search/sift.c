#include "search/sift.h"

#include "search/order.h"

#define LEAST_BITS 17 /* as a power of 2 */
#define MOST_BITS 28
#define BITS_A_KEY 7

BS_INLINE uint64_t hash_of(uint64_t code, int shift) {
    return code * UINT64_C(0x9E3779B97F4A7C15) >> shift;
}

void bs_sift(const bs_column *values, const bs_column *keys, bs_list *bits, bs_list *rows) {
    int width = 64 - __builtin_clzll((uint64_t)keys->rows | 1) + BITS_A_KEY;
    width = (int)bs_min(bs_max(width, LEAST_BITS), MOST_BITS);
    uint64_t codes[BS_TILE] = {0};
    while (bits->count < INT64_C(1) << (width - 6)) {
        bs_list_extend(bits, (const int64_t *)codes, BS_TILE);
    }
    uint64_t *words = (uint64_t *)bits->items;
    for (int64_t first = 0; first < keys->rows; first += BS_TILE) {
        int64_t count = bs_min(BS_TILE, keys->rows - first);
        bs_read_codes(keys, false, first, count, codes);
        for (int64_t i = 0; i < count; i++) {
            uint64_t hash = hash_of(codes[i], 64 - width);
            words[hash >> 6] |= UINT64_C(1) << (hash & 63);
        }
    }
    for (int64_t first = 0; first < values->rows; first += BS_TILE) {
        int64_t count = bs_min(BS_TILE, values->rows - first);
        int64_t passed[BS_TILE];
        int64_t passed_count = 0;
        bs_read_codes(values, false, first, count, codes);
        BS_UNROLL(4)
        for (int64_t i = 0; i < count; i++) {
            uint64_t hash = hash_of(codes[i], 64 - width);
            if (BS_UNLIKELY(words[hash >> 6] >> (hash & 63) & 1)) {
                passed[passed_count++] = first + i;
            }
        }
        bs_list_extend(rows, passed, passed_count);
    }
}
