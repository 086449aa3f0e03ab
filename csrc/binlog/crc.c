#include "binlog/crc.h"

#include "os/threads.h"

#define POLYNOMIAL 0xEDB88320U
#define STEP 16

/* tables[n][b] is what the byte b adds to the remainder once n more bytes have followed it. */
static uint32_t tables[STEP][256];

static void fill_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8 * STEP; bit++) {
            remainder = remainder >> 1 ^ (POLYNOMIAL & -(remainder & 1));
            tables[bit / 8][byte] = remainder;
        }
    }
}

void bl_crc_prepare(void) {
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

uint32_t bl_crc(uint32_t crc, const uint8_t *bytes, int64_t size) {
    crc = ~crc;
    for (; size >= STEP; size -= STEP, bytes += STEP) {
        crc = advance(crc, bytes, STEP);
    }
    for (; size >= 4; size -= 4, bytes += 4) {
        crc = advance(crc, bytes, 4);
    }
    for (; size; size--, bytes++) {
        crc = crc >> 8 ^ tables[0][(crc ^ *bytes) & 0xFF];
    }
    return ~crc;
}
