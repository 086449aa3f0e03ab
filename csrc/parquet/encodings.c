#include "parquet/encodings.h"

#include "base/status.h"

#define TOO_FEW "it has fewer values than rows"

void *pq_room(bs_buffer *buffer, int64_t count, int64_t width) {
    buffer->size = 0;
    return bs_extend(buffer, count * width + PQ_SLACK);
}

BS_INLINE void copy_picks(const uint8_t *values, int64_t width, pq_picks picks, uint8_t *out) {
    for (int64_t i = 0; i < picks.count; i++) {
        memcpy(out + i * width, values + picks.indices[i] * width, (size_t)width);
    }
}

void pq_copy_picks(const uint8_t *values, int64_t width, pq_picks picks, uint8_t *out) {
    if (!picks.indices) {
        memcpy(out, values, (size_t)(picks.count * width));
    } else if (width == 4) {
        copy_picks(values, 4, picks, out);
    } else if (width == 8) {
        copy_picks(values, 8, picks, out);
    } else if (width == 16) {
        copy_picks(values, 16, picks, out);
    } else {
        copy_picks(values, width, picks, out);
    }
}

/* At least 57 bits from there on. */
BS_INLINE uint64_t bits_from(const uint8_t *packed, int64_t bit) {
    return bs_load(packed + (bit >> 3), 8, BS_BIG_ENDIAN) >> (bit & 7);
}

BS_INLINE uint64_t mask_of(int64_t bits) {
    return bits < 64 ? (UINT64_C(1) << bits) - 1 : ~UINT64_C(0);
}

void pq_plain_bits(pq_cursor *in, pq_picks picks, uint32_t *out) {
    const uint8_t *packed = pq_take(in, bs_divide_up(pq_reach(picks), 8));
    for (int64_t i = 0; i < picks.count; i++) {
        out[i] = bits_from(packed, pq_pick(picks, i)) & 1;
    }
}

void pq_plain_texts(pq_cursor *in, pq_picks picks, bs_text *out) {
    const uint8_t *base = in->span.base;
    int64_t stop = in->span.stop;
    int64_t at = in->at;
    for (int64_t i = 0, passed = 0; i < picks.count; i++) {
        int64_t size = 0;
        for (int64_t wanted = pq_pick(picks, i); passed <= wanted; passed++) {
            size = (int64_t)bs_load(base + at, 4, BS_BIG_ENDIAN);
            at += 4 + size;
            pq_require(in, at <= stop, "a value is longer than its page");
        }
        out[i] = (bs_text){base + at - size, size};
    }
}

void pq_split_streams(pq_cursor *in, int64_t width, pq_picks picks, uint8_t *out) {
    int64_t size = in->span.stop - in->at;
    int64_t count = width ? size / width : 0;
    pq_require(in, count * width == size && (count >= pq_reach(picks) || !width), TOO_FEW);
    const uint8_t *streams = pq_take(in, size);
    for (int64_t byte = 0; byte < width; byte++) {
        for (int64_t i = 0; i < picks.count; i++) {
            out[i * width + byte] = streams[byte * count + pq_pick(picks, i)];
        }
    }
}

void pq_hybrid(pq_cursor *in, int64_t bits, pq_picks picks, uint32_t *out) {
    pq_require(in, bits <= 32, "its numbers are wider than 32 bits");
    uint64_t mask = mask_of(bits);
    int64_t reach = pq_reach(picks);
    for (int64_t i = 0, first = 0; i < picks.count;) {
        uint64_t head = pq_varint(in);
        pq_require(in, head <= UINT32_MAX, "a run is longer than any page");
        bool is_packed = head & 1;
        int64_t stop = bs_min(first + (int64_t)(head >> 1) * (is_packed ? 8 : 1), reach);
        /* Some writers cut the last packed run short. */
        const uint8_t *packed = pq_take(in, bs_divide_up(bits * (is_packed ? stop - first : 1), 8));
        int64_t step = is_packed ? bits : 0;
        if (picks.indices) {
            for (; i < picks.count && picks.indices[i] < stop; i++) {
                out[i] = (uint32_t)(bits_from(packed, (picks.indices[i] - first) * step) & mask);
            }
        } else {
            for (int64_t bit = 0; i < stop; i++, bit += step) {
                out[i] = (uint32_t)(bits_from(packed, bit) & mask);
            }
        }
        first = stop;
    }
}

bool pq_begins_with_ones(pq_cursor in, int64_t count) {
    uint64_t head = pq_varint(&in);
    return !(head & 1) && head >> 1 >= (uint64_t)count && *pq_take(&in, 1) == 1;
}

BS_INLINE uint64_t add_deltas(const uint8_t *packed, int64_t bits, uint64_t least, uint64_t value,
                              int64_t count, int64_t width, uint8_t *out) {
    uint64_t mask = mask_of(bits);
    int64_t i = 0;
    for (; bits <= 14 && i + 4 <= count; i += 4) { /* then one load has four */
        uint64_t four = bits_from(packed, i * bits);
        for (int64_t j = 0; j < 4; j++, four >>= bits) {
            value += (four & mask) + least;
            bs_store_little(out + (i + j) * width, value, width);
        }
    }
    for (int64_t bit = i * bits; i < count; i++, bit += bits) {
        uint64_t delta = bits_from(packed, bit);
        if (bits > 57) {
            delta = (uint32_t)delta | bits_from(packed, bit + 32) << 32;
        }
        value += (delta & mask) + least;
        bs_store_little(out + i * width, value, width);
    }
    return value;
}

void pq_deltas(pq_cursor *in, int64_t count, int64_t width, bool to_end, uint8_t *out) {
    uint64_t block = pq_varint(in);
    uint64_t parts = pq_varint(in);
    uint64_t total = pq_varint(in);
    uint64_t value = (uint64_t)pq_zigzag(in);
    pq_require(in,
               block && block <= INT32_MAX && parts && parts <= block && block % (8 * parts) == 0,
               "its blocks of differences have an impossible size");
    pq_require(in, total >= (uint64_t)count && total <= INT32_MAX, TOO_FEW);
    int64_t part_values = (int64_t)(block / parts);
    int64_t stop = to_end ? (int64_t)total : count;
    if (count) {
        bs_store_little(out, value, width);
    }
    for (int64_t done = 1; done < stop;) {
        uint64_t least = (uint64_t)pq_zigzag(in);
        const uint8_t *widths = pq_take(in, (int64_t)parts);
        for (uint64_t part = 0; part < parts && done < stop; part++, done += part_values) {
            int64_t bits = widths[part];
            int64_t wanted = bs_min(count - done, part_values);
            pq_require(in, bits <= 64, "its differences are wider than 64 bits");
            bool is_cut = !to_end && wanted < part_values;
            const uint8_t *packed =
                pq_take(in, bs_divide_up((is_cut ? wanted : part_values) * bits, 8));
            if (wanted > 0) {
                value = width == 8
                            ? add_deltas(packed, bits, least, value, wanted, 8, out + done * 8)
                            : add_deltas(packed, bits, least, value, wanted, 4, out + done * 4);
            }
        }
    }
}

BS_INLINE int64_t length_at(const uint8_t *lengths, int64_t i) {
    return (int64_t)bs_load(lengths + 4 * i, 4, BS_BIG_ENDIAN);
}

void pq_delta_length_texts(pq_cursor *in, pq_picks picks, bs_buffer *room, bs_text *out) {
    uint8_t *lengths = pq_room(room, pq_reach(picks), 4);
    pq_deltas(in, pq_reach(picks), 4, true, lengths);
    for (int64_t i = 0, passed = 0; i < picks.count; i++, passed++) {
        int64_t skipped = 0;
        for (int64_t wanted = pq_pick(picks, i); passed < wanted; passed++) {
            skipped += length_at(lengths, passed);
        }
        int64_t size = length_at(lengths, passed);
        out[i] = (bs_text){pq_take(in, skipped + size) + skipped, size};
    }
}

void pq_delta_texts(pq_cursor *in, pq_picks picks, bs_buffer room[3], bs_text *out) {
    int64_t reach = pq_reach(picks);
    uint8_t *shared = pq_room(&room[0], reach, 8);
    uint8_t *added = shared + 4 * reach;
    pq_deltas(in, reach, 4, true, shared);
    pq_deltas(in, reach, 4, true, added);
    /* No value is longer than all that is added. */
    uint8_t *value = pq_room(&room[1], in->span.stop - in->at, 1);
    bs_buffer *heap = &room[2];
    heap->size = 0;
    for (int64_t i = 0, passed = 0, size = 0; i < picks.count; i++) {
        for (int64_t wanted = pq_pick(picks, i); passed <= wanted; passed++) {
            int64_t kept = length_at(shared, passed);
            int64_t more = length_at(added, passed);
            pq_require(in, kept <= size, "a value shares more than the one before it has");
            memcpy(value + kept, pq_take(in, more), (size_t)more);
            size = kept + more;
        }
        pq_require(in, heap->size + size <= PQ_MOST_PAGE_BYTES, "it decodes to over 2 GiB");
        bs_put(heap, value, size);
        out[i].size = size;
    }
    bs_extend(heap, PQ_SLACK);
    const uint8_t *next = heap->bytes;
    for (int64_t i = 0; i < picks.count; next += out[i++].size) {
        out[i].bytes = next;
    }
}
