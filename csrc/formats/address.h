/* IP addresses as text. */
#ifndef BS_ADDRESS_H
#define BS_ADDRESS_H

#include "search/column.h"

#define BS_ADDRESS_BYTES 16
#define BS_IPV4_PREFIX_BYTES 12

extern const uint8_t bs_ipv4_prefix[BS_IPV4_PREFIX_BYTES];

/* Writes an IPv6 address, with IPv4 mapped into ::ffff:0:0/96. */
bool bs_parse_address(bs_text text, uint8_t *address);

/* The same for each row, with a null as zeros. Returns the first row that is no address, or -1.
 * Guarded. */
int64_t bs_parse_addresses(const bs_column *texts, uint8_t *addresses);

/* Likewise the first and last addresses of networks such as 10.0.0.0/8, in which no bit is set
 * after the prefix. An address alone is a network of one. */
int64_t bs_parse_networks(const bs_column *texts, uint8_t *firsts, uint8_t *lasts);

#endif
