#include "parquet/prefix.h"

#define ZSTD_MAGIC 0xFD2FB528U
#define ZSTD_SINGLE_SEGMENT 0x20
#define ZSTD_RUN_BLOCK 1

static int64_t varint_bytes(int64_t number) {
    return number < 0x80 ? 1 : 1 + varint_bytes(number >> 7);
}

/* The stream is its size, and then literals and copies. Each begins with a tag that has its kind
 * in 2 bits. Passing over them takes half as long as carrying them out. */
bool pq_shorten_snappy(pq_stream *stream, int64_t size, int64_t wanted) {
    const uint8_t *bytes = stream->bytes;
    int64_t first = varint_bytes(size);
    int64_t at = first;
    int64_t made = 0;
    if (wanted > size / 3 * 2 || stream->size < first || bytes[first - 1] >= 0x80) {
        return false;
    }
    while (made < wanted && at < stream->size) {
        int64_t tag = bytes[at];
        int64_t kind = tag & 3;
        int64_t length = (tag >> 2) + 1;
        if (BS_UNLIKELY((tag & 0xF3) == 0xF0)) { /* a literal whose length follows */
            int64_t extra = length - 60;
            length = (int64_t)(bs_load(bytes + at + 1, 8, BS_BIG_ENDIAN) &
                               ~(~UINT64_C(0) << 8 * extra)) +
                     1;
            at += extra;
        }
        at += 1 + (length & bs_mask_if(!kind)) + (1 << kind >> 1);
        made += kind == 1 ? 4 + (tag >> 2 & 7) : length;
    }
    if (at >= stream->size || made >= size) {
        return false;
    }
    int64_t start = first - varint_bytes(made);
    for (int64_t i = start; i < first; i++, made >>= 7) {
        stream->bytes[i] = (uint8_t)((made & 0x7F) | (i + 1 < first) << 7);
    }
    *stream = (pq_stream){stream->bytes + start, at - start};
    return true;
}

/* A frame is a header and blocks, each of which gives its own size (RFC 8878). The new header
 * promises no size and no checksum. */
bool pq_shorten_zstd(pq_stream *stream, int64_t size, int64_t wanted) {
    uint8_t *bytes = stream->bytes;
    if (stream->size < 16 || bs_load(bytes, 4, BS_BIG_ENDIAN) != ZSTD_MAGIC || bytes[4] & 0x1F) {
        return false; /* so it has no checksum to lose, and needs no dictionary */
    }
    bool is_single = bytes[4] & ZSTD_SINGLE_SEGMENT;
    int64_t first = 5 + !is_single + (bytes[4] >> 6 ? 1 << (bytes[4] >> 6) : is_single);
    int64_t enough = first + stream->size * wanted / size;
    int64_t last = first;
    int64_t at = first;
    while (at < enough && at < stream->size) {
        int64_t head = (int64_t)bs_load(bytes + at, 4, BS_BIG_ENDIAN) & 0xFFFFFF;
        if (head & 1) {
            return false;
        }
        last = at;
        at += 3 + ((head >> 1 & 3) == ZSTD_RUN_BLOCK ? 1 : head >> 3);
    }
    if (at == first || at >= stream->size) {
        return false;
    }
    int window_bits = 64 - __builtin_clzll((uint64_t)size | 1023);
    uint8_t window = is_single ? (uint8_t)((window_bits - 10) << 3) : bytes[5];
    uint8_t *header = bytes + first - 6;
    bytes[last] |= 1;
    bs_store_little(header, ZSTD_MAGIC, 4);
    header[4] = 0;
    header[5] = window;
    *stream = (pq_stream){header, bytes + at - header};
    return true;
}
