/* The CRC-32 of zlib, which ends each binlog event and covers each Parquet page. */
#ifndef BS_CRC_H
#define BS_CRC_H

#include "base/compiler.h"

void bs_crc_prepare(void);

/* Continues from the CRC of the bytes before, which is 0 for none. */
uint32_t bs_crc(uint32_t crc, const uint8_t *bytes, int64_t size);

#endif
