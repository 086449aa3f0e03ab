#include "parquet/decode.h"

#include <stdatomic.h>

#include "os/guard.h"

#define SPARE_DECODERS 4
#define MOST_SPARE_BYTES (12 << 20)
#define JULIAN_EPOCH 2440588
#define SHORT_TEXT 16 /* up to here, a copy of fixed size is quicker. The slack covers it. */

static uint8_t *allocate(int64_t size) {
    uint8_t *bytes = malloc((size_t)size + PQ_SLACK);
    if (!bytes) {
        bs_abort(BS_NO_MEMORY);
    }
    return bytes;
}

static void load(pq_decoder *decoder, pq_body *body, const pq_chunk *chunk, pq_place place,
                 int64_t reach) {
    decoder->page_start = place.start;
    pq_load_body(body, decoder->source, place, chunk->codec, reach, &decoder->problem);
}

/* Gives the number of entries. */
static int64_t load_dictionary(pq_decoder *decoder, const pq_chunk *chunk) {
    pq_body *body = &decoder->dictionary;
    if (decoder->dictionary_owner == chunk) {
        return body->header.values;
    }
    int64_t page_start = decoder->page_start;
    decoder->dictionary_owner = NULL;
    load(decoder, body, chunk, chunk->dictionary, PQ_ALL_VALUES);
    pq_cursor *in = &body->values;
    pq_require(in, body->header.type == PQ_DICTIONARY_PAGE, "the dictionary is missing");
    if (decoder->type->physical == PQ_BOOLEAN ||
        (body->header.encoding != PQ_PLAIN && body->header.encoding != PQ_PLAIN_DICTIONARY)) {
        bs_abort(BS_UNSUPPORTED);
    }
    pq_picks all = {NULL, body->header.values};
    if (decoder->type->physical == PQ_BYTE_ARRAY) {
        pq_require(in, 4 * all.count <= in->span.stop, "it has fewer entries than it claims");
        bs_text *texts = pq_room(&decoder->entry_texts, all.count, sizeof *texts);
        pq_plain_texts(in, all, texts);
        decoder->entries = (const uint8_t *)texts;
    } else {
        decoder->entries = pq_take(in, all.count * decoder->type->stored_width);
    }
    decoder->dictionary_owner = chunk;
    decoder->page_start = page_start;
    return all.count;
}

const bs_text *pq_dictionary_texts(pq_decoder *decoder, const pq_chunk *chunk, int64_t *count) {
    *count = chunk->dictionary.size ? load_dictionary(decoder, chunk) : 0;
    return (const bs_text *)decoder->entries;
}

/* The runs that follow their size in 4 bytes. */
static pq_cursor sized_runs(pq_cursor *in) {
    int64_t size = (int64_t)bs_load(pq_take(in, 4), 4, BS_BIG_ENDIAN);
    return (pq_cursor){{pq_take(in, size), 0, size, in->span.problem}, 0};
}

/* Which of the stored values these rows have. Sets the validity if any of them is null. */
static pq_picks read_levels(pq_decoder *decoder, pq_picks rows, pq_piece *piece) {
    pq_body *page = &decoder->page;
    if (decoder->type->is_required) {
        return rows;
    }
    if (page->header.type == PQ_DATA_PAGE) {
        if (page->header.level_encoding != PQ_RLE) {
            bs_abort(BS_UNSUPPORTED);
        }
        page->levels = sized_runs(&page->values);
    }
    int64_t reach = pq_reach(rows);
    if (pq_begins_with_ones(page->levels, reach)) {
        return rows;
    }
    uint32_t *levels = pq_room(&decoder->levels, reach, sizeof *levels);
    uint32_t *present = pq_room(&decoder->present, rows.count, sizeof *present);
    pq_hybrid(&page->levels, 1, (pq_picks){NULL, reach}, levels);
    piece->validity = memset(allocate(rows.count / 8 + 1), 0, (size_t)rows.count / 8 + 1);
    int64_t count = 0;
    for (int64_t i = 0, row = 0, before = 0; i < rows.count; i++) {
        for (int64_t wanted = pq_pick(rows, i); row < wanted; row++) {
            before += levels[row];
        }
        piece->validity[i >> 3] |= (uint8_t)(levels[row] << (i & 7));
        present[count] = (uint32_t)before;
        count += levels[row];
    }
    if (count == rows.count) {
        free(piece->validity);
        piece->validity = NULL;
    }
    return (pq_picks){rows.indices ? present : NULL, count};
}

static const uint32_t *read_codes(pq_decoder *decoder, const pq_chunk *chunk, pq_picks picks) {
    pq_cursor *in = &decoder->page.values;
    pq_require(in, chunk->dictionary.size, "the dictionary is missing");
    int64_t entries = load_dictionary(decoder, chunk);
    uint32_t *codes = pq_room(&decoder->codes, picks.count, sizeof *codes);
    pq_hybrid(in, *pq_take(in, 1), picks, codes);
    uint32_t most = 0;
    for (int64_t i = 0; i < picks.count; i++) {
        most = codes[i] > most ? codes[i] : most;
    }
    pq_require(in, most < entries, "a code is not in the dictionary");
    return codes;
}

static void read_booleans(pq_decoder *decoder, pq_picks picks, uint8_t *out) {
    pq_cursor *in = &decoder->page.values;
    uint32_t *bits = pq_room(&decoder->codes, picks.count, sizeof *bits);
    if (decoder->page.header.encoding == PQ_PLAIN) {
        pq_plain_bits(in, picks, bits);
    } else if (decoder->page.header.encoding == PQ_RLE) {
        pq_cursor runs = sized_runs(in);
        pq_hybrid(&runs, 1, picks, bits);
    } else {
        bs_abort(BS_UNSUPPORTED);
    }
    for (int64_t i = 0; i < picks.count; i++) {
        out[i] = (uint8_t)bits[i];
    }
}

static void read_texts(pq_decoder *decoder, pq_picks picks, bs_text *out) {
    pq_cursor *in = &decoder->page.values;
    switch (decoder->page.header.encoding) {
    case PQ_PLAIN:
        pq_plain_texts(in, picks, out);
        break;
    case PQ_DELTA_LENGTH_BYTE_ARRAY:
        pq_delta_length_texts(in, picks, decoder->delta, out);
        break;
    case PQ_DELTA_BYTE_ARRAY:
        pq_delta_texts(in, picks, decoder->delta, out);
        break;
    default:
        bs_abort(BS_UNSUPPORTED);
    }
}

static void read_fixed(pq_decoder *decoder, pq_picks picks, uint8_t *out) {
    pq_cursor *in = &decoder->page.values;
    pq_physical physical = decoder->type->physical;
    int64_t encoding = decoder->page.header.encoding;
    int64_t width = decoder->type->stored_width;
    if (encoding == PQ_PLAIN) {
        pq_copy_picks(pq_take(in, pq_reach(picks) * width), width, picks, out);
    } else if (encoding == PQ_BYTE_STREAM_SPLIT) {
        pq_split_streams(in, width, picks, out);
    } else if (encoding == PQ_DELTA_BINARY_PACKED &&
               (physical == PQ_INT32 || physical == PQ_INT64)) {
        uint8_t *all = picks.indices ? pq_room(decoder->delta, pq_reach(picks), width) : out;
        pq_deltas(in, pq_reach(picks), width, false, all);
        if (picks.indices) {
            pq_copy_picks(all, width, picks, out);
        }
    } else if (encoding == PQ_DELTA_BYTE_ARRAY && physical == PQ_FIXED_BYTES) {
        bs_text *texts = pq_room(&decoder->texts, picks.count, sizeof *texts);
        read_texts(decoder, picks, texts);
        for (int64_t i = 0; i < picks.count; i++) {
            pq_require(in, texts[i].size == width, "a value has the wrong length");
            memcpy(out + i * width, texts[i].bytes, (size_t)width);
        }
    } else {
        bs_abort(BS_UNSUPPORTED);
    }
}

static bool uses_dictionary(const pq_header *header) {
    return header->encoding == PQ_RLE_DICTIONARY || header->encoding == PQ_PLAIN_DICTIONARY;
}

/* As they are stored, whatever the encoding. */
static void read_values(pq_decoder *decoder, const pq_chunk *chunk, pq_picks picks, uint8_t *out) {
    const pq_type *type = decoder->type;
    if (uses_dictionary(&decoder->page.header)) {
        pq_picks codes = {read_codes(decoder, chunk, picks), picks.count};
        pq_copy_picks(decoder->entries, type->stored_width, codes, out);
    } else if (type->physical == PQ_BOOLEAN) {
        read_booleans(decoder, picks, out);
    } else if (type->physical == PQ_BYTE_ARRAY) {
        read_texts(decoder, picks, (bs_text *)out);
    } else {
        read_fixed(decoder, picks, out);
    }
}

BS_INLINE void store_integer(uint8_t *out, int64_t value, int64_t width) {
    if (width == 1) {
        bs_store_little(out, (uint64_t)value, 1);
    } else if (width == 2) {
        bs_store_little(out, (uint64_t)value, 2);
    } else if (width == 4) {
        bs_store_little(out, (uint64_t)value, 4);
    } else {
        for (int64_t at = 0; at < width; at += 8, value >>= 63) {
            bs_store_little(out + at, (uint64_t)value, 8);
        }
    }
}

static void store_decimal(const pq_cursor *in, bs_text stored, int64_t width, uint8_t *out) {
    pq_require(in, stored.size > 0, "a decimal has no bytes");
    int64_t kept = bs_min(stored.size, width);
    const uint8_t *first = stored.bytes + stored.size - kept;
    uint8_t sign = *first & 0x80 ? 0xFF : 0;
    for (const uint8_t *spare = stored.bytes; spare < first; spare++) {
        pq_require(in, *spare == sign, "a decimal is too large for its type");
    }
    for (int64_t i = 0; i < width; i++) {
        out[i] = i < kept ? first[kept - 1 - i] : sign;
    }
}

static uint64_t int96_time(const uint8_t *stored, uint64_t nanoseconds_a_tick) {
    uint64_t days = bs_load(stored + 8, 4, BS_BIG_ENDIAN) - JULIAN_EPOCH;
    return days * (UINT64_C(86400000000000) / nanoseconds_a_tick) +
           bs_load(stored, 8, BS_BIG_ENDIAN) / nanoseconds_a_tick;
}

static void convert(const pq_decoder *decoder, const uint8_t *values, int64_t count, uint8_t *out) {
    const pq_type *type = decoder->type;
    int64_t width = type->width;
    for (int64_t i = 0; i < count; i++, values += type->stored_width, out += width) {
        if (type->conversion == PQ_RESIZED) {
            store_integer(out, bs_load_signed(values, type->stored_width, BS_BIG_ENDIAN), width);
        } else if (type->conversion == PQ_FROM_BIG_ENDIAN) {
            bs_text stored = type->physical == PQ_BYTE_ARRAY
                                 ? *(const bs_text *)values
                                 : (bs_text){values, type->stored_width};
            store_decimal(&decoder->page.values, stored, width, out);
        } else {
            bs_store_little(out,
                            type->conversion == PQ_TO_NANOSECONDS ? int96_time(values, 1)
                                                                  : int96_time(values, 1000),
                            8);
        }
    }
}

static void store_codes(pq_decoder *decoder, const pq_chunk *chunk, pq_picks picks, uint8_t *out) {
    int64_t width = decoder->type->width;
    if (!uses_dictionary(&decoder->page.header)) {
        bs_abort(BS_UNSUPPORTED);
    }
    const uint32_t *codes = read_codes(decoder, chunk, picks);
    if (width < 4 && decoder->dictionary.header.values > INT64_C(1) << (8 * width - 1)) {
        bs_abort(BS_UNSUPPORTED);
    }
    for (int64_t i = 0; i < picks.count; i++) {
        store_integer(out + i * width, codes[i], width);
    }
}

BS_INLINE bool is_valid(const pq_piece *piece, int64_t row) {
    return !piece->validity || piece->validity[row >> 3] >> (row & 7) & 1;
}

static void store_texts(const pq_cursor *in, const bs_text *texts, int64_t count, pq_piece *piece) {
    int64_t size = 0;
    for (int64_t i = 0; i < count; i++) {
        size += texts[i].size;
    }
    pq_require(in, size <= PQ_MOST_PAGE_BYTES, "it decodes to over 2 GiB");
    piece->heap_size = size;
    uint8_t *heap = piece->heap = allocate(size);
    int64_t *offsets = (int64_t *)piece->data;
    pq_piece shape = *piece; /* a copy, which the stores cannot touch */
    offsets[0] = size = 0;
    for (int64_t row = 0; row < shape.rows; row++) {
        if (is_valid(&shape, row)) {
            bs_text text = *texts++;
            if (text.size <= SHORT_TEXT) {
                memcpy(heap + size, text.bytes, SHORT_TEXT);
            } else {
                memcpy(heap + size, text.bytes, (size_t)text.size);
            }
            size += text.size;
        }
        offsets[row + 1] = size;
    }
}

/* Puts each value in its row, and zeros in the others. */
BS_INLINE void spread(const uint8_t *values, int64_t width, pq_piece piece) {
    memset(piece.data, 0, (size_t)(piece.rows * width));
    uint8_t *spare = piece.data + piece.rows * width - width;
    for (int64_t row = 0; row < piece.rows; row++) {
        int64_t valid = bs_mask_if(is_valid(&piece, row));
        /* With no jump: a null's store goes to the last row, which is put right at its own turn. */
        uint8_t *target = spare + ((piece.data + row * width - spare) & valid);
        memcpy(target, values, (size_t)width);
        values += width & valid;
    }
    if (!is_valid(&piece, piece.rows - 1)) {
        memset(spare, 0, (size_t)width);
    }
}

typedef struct {
    pq_decoder *decoder;
    const pq_chunk *chunk;
    pq_picks rows;
    pq_piece *piece;
} decoding;

static void decode_body(void *context) {
    const decoding *task = context;
    pq_decoder *decoder = task->decoder;
    const pq_chunk *chunk = task->chunk;
    const pq_type *type = decoder->type;
    pq_piece *piece = task->piece;
    pq_picks picks = read_levels(decoder, task->rows, piece);
    bool is_spread = piece->validity && type->conversion != PQ_TO_HEAP;
    uint8_t *dense =
        is_spread ? pq_room(&decoder->converted, picks.count + 1, type->width) : piece->data;
    uint8_t *values = type->conversion == PQ_UNCONVERTED || type->conversion == PQ_TO_CODES
                          ? dense
                          : pq_room(&decoder->values, picks.count, type->stored_width);
    if (picks.count) {
        (type->conversion == PQ_TO_CODES ? store_codes : read_values)(decoder, chunk, picks,
                                                                      values);
    }
    if (type->conversion == PQ_TO_HEAP) {
        store_texts(&decoder->page.values, (const bs_text *)values, picks.count, piece);
    } else if (values != dense) {
        convert(decoder, values, picks.count, dense);
    }
    if (is_spread && type->width == 8) {
        spread(dense, 8, *piece);
    } else if (is_spread && type->width == 4) {
        spread(dense, 4, *piece);
    } else if (is_spread) {
        spread(dense, type->width, *piece);
    }
}

void pq_decode_page(pq_decoder *decoder, const pq_chunk *chunk, pq_place page, pq_picks rows,
                    pq_piece *piece) {
    const pq_header *header = &decoder->page.header;
    decoding task = {decoder, chunk, rows, piece};
    load(decoder, &decoder->page, chunk, page, pq_reach(rows));
    pq_require(&decoder->page.values,
               (header->type == PQ_DATA_PAGE || header->type == PQ_DATA_PAGE_V2) &&
                   header->values == page.rows,
               "it is not as the page index has it");
    if (decoder->page.is_partial) { /* by a guess, which values of uneven size can defeat */
        if (bs_guarded(decode_body, &task) == BS_OK) {
            return;
        }
        free(piece->validity);
        free(piece->heap);
        piece->validity = piece->heap = NULL;
        decoder->problem = (bs_problem){0};
        load(decoder, &decoder->page, chunk, page, PQ_ALL_VALUES);
    }
    decode_body(&task);
}

/* Memory that is new to the process takes as long to touch as a page takes to decode. */
static pq_decoder *_Atomic spare_decoders[SPARE_DECODERS];

pq_decoder *pq_decoder_new(const pq_source *source, const pq_type *type) {
    pq_decoder *decoder = NULL;
    for (int i = 0; i < SPARE_DECODERS && !decoder; i++) {
        decoder = atomic_exchange(&spare_decoders[i], NULL);
    }
    if (decoder || (decoder = calloc(1, sizeof *decoder))) {
        decoder->source = source;
        decoder->type = type;
        decoder->problem = (bs_problem){0};
        decoder->dictionary_owner = NULL;
        decoder->page.stored_stop = decoder->dictionary.stored_stop = 0;
    }
    return decoder;
}

void pq_decoder_free(pq_decoder *decoder) {
    if (!decoder) {
        return;
    }
    bs_buffer *buffers[] = {&decoder->page.stored,
                            &decoder->page.unpacked,
                            &decoder->dictionary.stored,
                            &decoder->dictionary.unpacked,
                            &decoder->entry_texts,
                            &decoder->levels,
                            &decoder->present,
                            &decoder->codes,
                            &decoder->values,
                            &decoder->converted,
                            &decoder->texts,
                            &decoder->delta[0],
                            &decoder->delta[1],
                            &decoder->delta[2]};
    size_t count = sizeof buffers / sizeof(bs_buffer *);
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += buffers[i]->capacity;
    }
    for (int i = 0; i < SPARE_DECODERS && bytes <= MOST_SPARE_BYTES; i++) {
        pq_decoder *none = NULL;
        if (atomic_compare_exchange_strong(&spare_decoders[i], &none, decoder)) {
            return;
        }
    }
    for (size_t i = 0; i < count; i++) {
        bs_buffer_clear(buffers[i]);
    }
    free(decoder);
}
