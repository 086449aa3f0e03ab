#include "formats/address.h"

#include "os/network.h"

const uint8_t bs_ipv4_prefix[BS_IPV4_PREFIX_BYTES] = {[10] = 0xFF, [11] = 0xFF};

bool bs_parse_address(bs_text text, uint8_t *address) {
    char terminated[INET6_ADDRSTRLEN] = {0};
    if (text.size <= 0 || text.size >= INET6_ADDRSTRLEN ||
        memchr(text.bytes, 0, (size_t)text.size)) {
        return false;
    }
    memcpy(terminated, text.bytes, (size_t)text.size);
    if (inet_pton(AF_INET, terminated, address + BS_IPV4_PREFIX_BYTES) == 1) {
        memcpy(address, bs_ipv4_prefix, BS_IPV4_PREFIX_BYTES);
        return true;
    }
    return inet_pton(AF_INET6, terminated, address) == 1;
}

int64_t bs_parse_addresses(const bs_column *texts, uint8_t *addresses) {
    for (int64_t row = 0; row < texts->rows; row++) {
        uint8_t *address = memset(addresses + row * BS_ADDRESS_BYTES, 0, BS_ADDRESS_BYTES);
        bs_cell cell;
        if (bs_find_cell(texts, row, &cell) && !bs_parse_address(bs_cell_text(cell), address)) {
            return row;
        }
    }
    return -1;
}

/* The bits after the prefix, or -1 unless the text is a length of at most that many bits. */
static int host_bits(bs_text length, int bits) {
    int prefix = 0;
    for (int64_t i = 0; i < length.size; i++) {
        if (length.bytes[i] < '0' || length.bytes[i] > '9' || prefix > bits) {
            return -1;
        }
        prefix = 10 * prefix + length.bytes[i] - '0';
    }
    return length.size && prefix <= bits ? bits - prefix : -1;
}

static bool parse_network(bs_text text, uint8_t *first, uint8_t *last) {
    const uint8_t *slash = text.size > 0 ? memchr(text.bytes, '/', (size_t)text.size) : NULL;
    bs_text address = {text.bytes, slash ? slash - text.bytes : text.size};
    if (!bs_parse_address(address, first)) {
        return false;
    }
    int bits = memchr(address.bytes, ':', (size_t)address.size) ? 128 : 32;
    int spare = slash ? host_bits((bs_text){slash + 1, text.size - address.size - 1}, bits) : 0;
    bool fits = spare >= 0;
    memcpy(last, first, BS_ADDRESS_BYTES);
    for (int at = BS_ADDRESS_BYTES - 1; spare > 0; at--, spare -= 8) {
        uint8_t mask = spare >= 8 ? 0xFF : (uint8_t)((1 << spare) - 1);
        fits &= !(first[at] & mask);
        last[at] |= mask;
    }
    return fits;
}

int64_t bs_parse_networks(const bs_column *texts, uint8_t *firsts, uint8_t *lasts) {
    for (int64_t row = 0; row < texts->rows; row++) {
        uint8_t *first = memset(firsts + row * BS_ADDRESS_BYTES, 0, BS_ADDRESS_BYTES);
        uint8_t *last = memset(lasts + row * BS_ADDRESS_BYTES, 0, BS_ADDRESS_BYTES);
        bs_cell cell;
        if (bs_find_cell(texts, row, &cell) && !parse_network(bs_cell_text(cell), first, last)) {
            return row;
        }
    }
    return -1;
}
