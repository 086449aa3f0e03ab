/* IP addresses as text. */
#ifndef BS_ADDRESS_H
#define BS_ADDRESS_H

#include "search/column.h"

#define BS_ADDRESS_BYTES 16

/* Writes each row as an IPv6 address, with IPv4 mapped into ::ffff:0:0/96 and a null as zeros.
 * Returns the first row that is no address, or -1. Guarded. */
int64_t bs_parse_addresses(const bs_column *texts, uint8_t *addresses);

#endif
