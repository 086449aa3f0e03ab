/* The CRC-32 of zlib, which ends each event. */
#ifndef BL_CRC_H
#define BL_CRC_H

#include "base/compiler.h"

void bl_crc_prepare(void);

/* Continues from the CRC of the bytes before, which is 0 for none. */
uint32_t bl_crc(uint32_t crc, const uint8_t *bytes, int64_t size);

#endif
