#include "formats/crc.h"

#include "os/machine.h"
#include "os/threads.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define POLYNOMIAL 0xEDB88320U
#define STEP 16
#define LANES INT64_C(8)
#define STRIDE (16 * LANES)

/* tables[n][b] is what the byte b adds to the remainder once n more bytes have followed it. */
static uint32_t tables[STEP][256];

static uint64_t fold_factors[2]; /* for the halves of a lane */

/* x to that power, modulo the polynomial, with its bits reversed as the CRC has them. */
static uint64_t power_of_x(int64_t exponent) {
    uint32_t remainder = UINT32_C(1) << 31;
    while (exponent--) {
        remainder = remainder >> 1 ^ (POLYNOMIAL & -(remainder & 1));
    }
    return (uint64_t)remainder << 1;
}

static void fill_tables(void) {
    fold_factors[0] = power_of_x(8 * STRIDE + 32);
    fold_factors[1] = power_of_x(8 * STRIDE - 32);
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8 * STEP; bit++) {
            remainder = remainder >> 1 ^ (POLYNOMIAL & -(remainder & 1));
            tables[bit / 8][byte] = remainder;
        }
    }
}

void bs_crc_prepare(void) {
    static bs_once_flag once = BS_ONCE_INIT;
    bs_once(&once, fill_tables);
}

BS_INLINE uint32_t advance(uint32_t crc, const uint8_t *bytes, int size) {
    uint32_t first = crc ^ (uint32_t)bs_load(bytes, 4, BS_BIG_ENDIAN);
    uint32_t sum = 0;
    BS_UNROLL(STEP)
    for (int i = size - 1; i >= 0; i--) {
        sum ^= tables[size - 1 - i][i < 4 ? first >> 8 * i & 0xFF : bytes[i]];
    }
    return sum;
}

static uint32_t by_tables(uint32_t crc, const uint8_t *bytes, int64_t size) {
    for (; size >= STEP; size -= STEP, bytes += STEP) {
        crc = advance(crc, bytes, STEP);
    }
    for (; size >= 4; size -= 4, bytes += 4) {
        crc = advance(crc, bytes, 4);
    }
    for (; size; size--, bytes++) {
        crc = crc >> 8 ^ tables[0][(crc ^ *bytes) & 0xFF];
    }
    return crc;
}

#ifdef __x86_64__
BS_TARGET_BEGIN("pclmul")

/* Multiplying without carries moves each lane's remainder on to the same lane of the next stride.
 * The tables then reduce what is left in the lanes. Takes whole strides. */
static uint32_t by_folding(uint32_t crc, const uint8_t *bytes, int64_t size) {
    __m128i factors = _mm_set_epi64x((int64_t)fold_factors[1], (int64_t)fold_factors[0]);
    __m128i lanes[LANES];
    memcpy(lanes, bytes, STRIDE);
    lanes[0] = _mm_xor_si128(lanes[0], _mm_cvtsi32_si128((int)crc));
    for (int64_t at = STRIDE; at < size; at += STRIDE) {
        for (int64_t i = 0; i < LANES; i++) {
            __m128i moved = _mm_xor_si128(_mm_clmulepi64_si128(lanes[i], factors, 0x00),
                                          _mm_clmulepi64_si128(lanes[i], factors, 0x11));
            lanes[i] = _mm_xor_si128(moved, _mm_loadu_si128((const void *)(bytes + at + 16 * i)));
        }
    }
    return by_tables(0, (const uint8_t *)lanes, STRIDE);
}

BS_TARGET_END
#endif

uint32_t bs_crc(uint32_t crc, const uint8_t *bytes, int64_t size) {
    int64_t folded = 0;
    crc = ~crc;
#ifdef __x86_64__
    if (size >= 2 * STRIDE && bs_has_carryless_multiply()) {
        folded = size / STRIDE * STRIDE;
        crc = by_folding(crc, bytes, folded);
    }
#endif
    return ~by_tables(crc, bytes + folded, size - folded);
}
