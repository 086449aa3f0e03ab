#include "parquet/body.h"

#include "base/status.h"
#include "formats/crc.h"
#include "os/file.h"
#include "parquet/prefix.h"

#define LARGE_PAGE (32 << 10)

/* How many bytes each codec can make of one. */
static const int64_t most_ratios[PQ_CODEC_COUNT] = {
    [PQ_SNAPPY] = 22,    [PQ_GZIP] = 1032,      [PQ_BROTLI] = 1 << 22,
    [PQ_ZSTD] = 1 << 16, [PQ_HADOOP_LZ4] = 256, [PQ_LZ4] = 256,
};

static pq_cursor cursor_over(const uint8_t *bytes, int64_t size, bs_problem *problem) {
    return (pq_cursor){{bytes, 0, size, problem}, 0};
}

/* Hadoop puts two big-endian sizes before each block. */
static bool unpack_hadoop_frames(const pq_source *source, bs_text input, uint8_t *output,
                                 int64_t size) {
    while (input.size >= 8) {
        int64_t made = (int64_t)bs_load(input.bytes, 4, !BS_BIG_ENDIAN);
        bs_text block = {input.bytes + 8, (int64_t)bs_load(input.bytes + 4, 4, !BS_BIG_ENDIAN)};
        if (made > size || block.size > input.size - 8 ||
            source->decompress(source->context, PQ_HADOOP_LZ4, block, output, made) != made) {
            return false;
        }
        input = bs_text_after(input, 8 + block.size);
        output += made;
        size -= made;
    }
    return !input.size && !size;
}

/* Plain values take their bytes in turn, so the leading ones take about their share. */
static bool shorten(const pq_header *header, int64_t codec, int64_t reach, int64_t size,
                    bs_text *input) {
    if (size < LARGE_PAGE || header->encoding != PQ_PLAIN || reach >= header->values) {
        return false;
    }
    int64_t levels = header->type == PQ_DATA_PAGE ? bs_min(header->values / 8, size / 64) : 0;
    int64_t wanted = size * reach / header->values + size / 128 + levels;
    pq_stream stream = {(uint8_t *)input->bytes, input->size};
    bool is_shorter = codec == PQ_SNAPPY
                          ? pq_shorten_snappy(&stream, size, wanted)
                          : codec == PQ_ZSTD && pq_shorten_zstd(&stream, size, wanted);
    *input = (bs_text){stream.bytes, stream.size};
    return is_shorter;
}

void pq_read_ahead(pq_body *body, const pq_source *source, int64_t start, int64_t stop) {
    body->stored_start = body->stored_stop = start;
    uint8_t *stored = pq_room(&body->stored, stop - start, 1);
    if (source->remote) {
        source->remote->read(source->remote, start, stop - start, stored);
    } else if (bs_file_read(source->descriptor, start, stored, stop - start) != stop - start) {
        memcpy(stored, source->bytes + start, (size_t)(stop - start));
    }
    body->stored_stop = stop;
}

void pq_load_body(pq_body *body, const pq_source *source, pq_place place, int64_t codec,
                  int64_t reach, bs_problem *problem) {
    if (place.start < body->stored_start || place.start + place.size > body->stored_stop) {
        pq_read_ahead(body, source, place.start, place.start + place.size);
    }
    const uint8_t *stored = body->stored.bytes + (place.start - body->stored_start);
    pq_cursor cursor = cursor_over(stored, place.size, problem);
    const pq_header *header = &body->header;
    body->header = pq_read_header(&cursor);
    body->is_partial = false;
    bs_text input = {pq_take(&cursor, header->stored_size), header->stored_size};
    if (header->crc != PQ_ABSENT) {
        bs_crc_prepare();
        pq_require(&cursor, bs_crc(0, input.bytes, input.size) == (uint32_t)header->crc,
                   "its checksum (CRC) is wrong");
    }
    int64_t level_bytes = header->level_bytes[0] + header->level_bytes[1];
    body->levels =
        cursor_over(input.bytes + header->level_bytes[0], header->level_bytes[1], problem);
    input = bs_text_after(input, level_bytes);
    int64_t size = header->size - level_bytes;
    if (codec == PQ_UNCOMPRESSED || !header->is_compressed || !size) {
        body->values = cursor_over(input.bytes, size ? input.size : 0, problem);
        return;
    }
    pq_require(&cursor, size <= input.size * most_ratios[codec],
               "it claims more bytes than it could hold");
    uint8_t *output = pq_room(&body->unpacked, size, 1);
    body->is_partial = shorten(header, codec, reach, size, &input);
    body->stored_stop = body->is_partial ? 0 : body->stored_stop; /* as they have been edited */
    int64_t made = codec == PQ_HADOOP_LZ4 && unpack_hadoop_frames(source, input, output, size)
                       ? size
                       : source->decompress(source->context, (pq_codec)codec, input, output, size);
    pq_require(&cursor, made == size || body->is_partial, "it cannot be decompressed");
    body->values = cursor_over(output, made > 0 && made <= size ? made : 0, problem);
}
