/* Compiler quirks, in one place. */
#ifndef BS_COMPILER_H
#define BS_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BS_INLINE static inline __attribute__((always_inline, unused))
/* One copy, for code that is slow to compile. */
#define BS_SHARED static __attribute__((noinline))
#define BS_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define BS_PREFETCH(address) __builtin_prefetch(address)
#define BS_PREFETCH_ONCE(address) __builtin_prefetch(address, 0, 0)
/* Hides a value from the optimizer, which would turn a mask back into a jump. */
#define BS_OPAQUE(value) __asm__("" : "+r"(value))

#define BS_PRAGMA(text) _Pragma(#text)
/* A short loop that is unrolled early is no longer turned into vectors; 1 prevents that. */
#define BS_UNROLL(times) BS_PRAGMA(GCC unroll times)
#ifdef __clang__
#define BS_TARGET_BEGIN(isa)                                                                       \
    BS_PRAGMA(clang attribute push(__attribute__((target(isa))), apply_to = function))
#define BS_TARGET_END BS_PRAGMA(clang attribute pop)
#else
#define BS_TARGET_BEGIN(isa) BS_PRAGMA(GCC push_options) BS_PRAGMA(GCC target(isa))
#define BS_TARGET_END BS_PRAGMA(GCC pop_options)
#endif

#define BS_BIG_ENDIAN (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)
#define BS_CACHE_LINE 64

BS_INLINE int64_t bs_min(int64_t a, int64_t b) { return a < b ? a : b; }
BS_INLINE int64_t bs_max(int64_t a, int64_t b) { return a > b ? a : b; }
BS_INLINE int64_t bs_divide_up(int64_t a, int64_t b) { return a / b + (a % b != 0); }

BS_INLINE void bs_fetch(const void *address, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += BS_CACHE_LINE) {
        BS_PREFETCH((const uint8_t *)address + at);
    }
}

/* Division of a multiple is a shift and a multiplication by the odd part's inverse modulo 2^64. */
typedef struct {
    int64_t shift;
    uint64_t inverse;
} bs_divisor;

BS_INLINE bs_divisor bs_divisor_of(int64_t nonzero) {
    int shift = __builtin_ctzll((uint64_t)nonzero);
    uint64_t odd = (uint64_t)(nonzero >> shift);
    uint64_t inverse = odd;
    while (odd * inverse != 1) { /* each round doubles the bits that are right */
        inverse *= 2 - odd * inverse;
    }
    return (bs_divisor){shift, inverse};
}

BS_INLINE int64_t bs_divide_exactly(int64_t multiple, bs_divisor divisor) {
    return (int64_t)((uint64_t)(multiple >> divisor.shift) * divisor.inverse);
}

/* All ones where the condition holds, with no jump. */
BS_INLINE int64_t bs_mask_if(bool condition) {
    int64_t mask = -(int64_t)condition;
    BS_OPAQUE(mask);
    return mask;
}

/* An unsigned integer of 1, 2, 4 or 8 bytes at any alignment. */
BS_INLINE uint64_t bs_load(const uint8_t *at, int64_t width, bool swap) {
    if (width == 8) {
        uint64_t value;
        memcpy(&value, at, sizeof value);
        return swap ? __builtin_bswap64(value) : value;
    }
    if (width == 4) {
        uint32_t value;
        memcpy(&value, at, sizeof value);
        return swap ? __builtin_bswap32(value) : value;
    }
    if (width == 2) {
        uint16_t value;
        memcpy(&value, at, sizeof value);
        return swap ? __builtin_bswap16(value) : value;
    }
    return *at;
}

/* The low 1, 2, 4 or 8 bytes, least significant first. */
BS_INLINE void bs_store_little(uint8_t *at, uint64_t value, int64_t width) {
    value = BS_BIG_ENDIAN ? __builtin_bswap64(value) : value;
    memcpy(at, &value, (size_t)width);
}

BS_INLINE int64_t bs_load_signed(const uint8_t *at, int64_t width, bool swap) {
    uint64_t sign = UINT64_C(1) << (8 * width - 1);
    return (int64_t)((bs_load(at, width, swap) ^ sign) - sign);
}

#endif
