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
