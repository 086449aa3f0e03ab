#include "search/column.h"

#include "search/kernels.h"

#define BUCKETS_PER_CHUNK 4

static bs_form_id form_of(const bs_column *column) {
    bool stored_float = column->layout == BS_FLOAT;
    bool swapped = column->swap && column->width > 1;
#define MATCH(name, is_float, bytes, swap)                                                         \
    if (stored_float == (is_float) && column->width == (bytes) && swapped == (swap)) {             \
        return BS_FORM_##name;                                                                     \
    }
    BS_FORMS(MATCH)
    return BS_FORM_COUNT;
}

static void set_coding(bs_column *column, int shift, int bits) {
    bs_coding rising = {(uint64_t)shift, bits ? UINT64_MAX >> (64 - bits) : UINT64_MAX, 0, 0};
    uint64_t is_time = column->layout == BS_TIME;
    if (column->layout == BS_SIGNED || is_time) {
        rising.flip = UINT64_C(1) << (8 * column->width - 1);
        rising.bias = BS_SIGN - rising.flip - is_time;
    }
    bs_coding falling = rising;
    falling.flip = column->layout == BS_FLOAT ? BS_SIGN : ~rising.flip;
    falling.bias = -rising.bias - is_time;
    column->coding[0] = rising;
    column->coding[1] = falling;
}

static bs_encoding encoding_of(const bs_column *column) {
    if (column->dictionary) {
        return column->dictionary->encoding;
    }
    if (column->layout == BS_UCS4) {
        return column->swap ? BS_AS_UCS4_SWAPPED : BS_AS_UCS4;
    }
    if (column->layout == BS_WIDE_SIGNED) {
        return column->swap != BS_BIG_ENDIAN ? BS_AS_SIGNED_BIG : BS_AS_SIGNED_LITTLE;
    }
    return BS_AS_BYTES;
}

static bs_status fill_buckets(bs_column *column) {
    while (column->rows >> column->bucket_shift > BUCKETS_PER_CHUNK * column->chunk_count) {
        column->bucket_shift++;
    }
    int64_t buckets = ((column->rows - 1) >> column->bucket_shift) + 1;
    column->bucket_chunks = malloc((size_t)buckets * sizeof(int32_t));
    if (!column->bucket_chunks) {
        return BS_NO_MEMORY;
    }
    int32_t chunk = 0;
    for (int64_t bucket = 0; bucket < buckets; bucket++) {
        while (column->chunks[chunk].stop <= bucket << column->bucket_shift) {
            chunk++;
        }
        column->bucket_chunks[bucket] = chunk;
    }
    return BS_OK;
}

bs_status bs_column_finish(bs_column *column, int shift, int bits) {
    column->rows = column->chunk_count ? column->chunks[column->chunk_count - 1].stop : 0;
    column->nullable = column->dictionary && column->dictionary->nullable;
    column->dense = true;
    for (int64_t i = 0; i < column->chunk_count; i++) {
        column->dense &= column->chunks[i].stride == column->width;
        column->nullable |= column->chunks[i].validity != NULL;
    }
    column->encoding = encoding_of(column);
    if (column->layout <= BS_BIT) {
        column->form = form_of(column);
        if (column->form == BS_FORM_COUNT) {
            return BS_CORRUPT;
        }
        set_coding(column, shift, bits);
    }
    column->bucket_shift = 0;
    column->bucket_chunks = NULL;
    return column->chunk_count > 1 ? fill_buckets(column) : BS_OK;
}

void bs_column_clear(bs_column *column) {
    free(column->bucket_chunks);
    column->bucket_chunks = NULL;
}

const bs_chunk *bs_bisect_chunks(const bs_column *column, int64_t row) {
    static const bs_coding as_stored = {.mask = UINT64_MAX};
    const uint8_t *stops = (const uint8_t *)&column->chunks->stop;
    return column->chunks +
           bs_kernels->forms[BS_FORM_int64].count_below(
               stops, sizeof(bs_chunk), column->chunk_count, &as_stored, (uint64_t)row + 1);
}

void bs_read_codes(const bs_column *column, bool descending, int64_t first, int64_t count,
                   uint64_t *codes) {
    if (!bs_is_plain_number(column)) {
        for (int64_t i = 0; i < count; i++) {
            bs_cell cell;
            codes[i] = bs_find_cell(column, first + i, &cell) ? bs_cell_code(cell, descending) : 0;
        }
        return;
    }
    for (int64_t row = first, stop = first + count; row < stop;) {
        const bs_chunk *chunk = bs_chunk_of(column, row);
        int64_t run = bs_min(chunk->stop, stop) - row;
        bs_kernels->forms[column->form].decode(bs_row_address(chunk, row), chunk->stride, run,
                                               &column->coding[descending], codes + (row - first));
        row += run;
    }
}

static int64_t next_in_chunk(const bs_chunk *chunk, int64_t row, bool valid) {
    if (!chunk->validity) {
        return valid ? row : chunk->stop;
    }
    uint64_t none = valid ? 0 : UINT64_MAX;
    while (row < chunk->stop && bs_row_bit(chunk, chunk->validity, row) != valid) {
        int64_t bit = chunk->first_bit + row - chunk->first;
        bool whole_word = bit % 8 == 0 && chunk->stop - row >= 64;
        row += whole_word && bs_load(chunk->validity + bit / 8, 8, false) == none ? 64 : 1;
    }
    return row;
}

int64_t bs_next_row(const bs_column *column, int64_t row, bool valid) {
    if (!column->nullable) {
        return valid ? row : column->rows;
    }
    bs_cell cell;
    if (column->dictionary && column->dictionary->nullable) {
        while (row < column->rows && bs_find_cell(column, row, &cell) != valid) {
            row++;
        }
        return row;
    }
    while (row < column->rows) {
        const bs_chunk *chunk = bs_chunk_of(column, row);
        row = next_in_chunk(chunk, row, valid);
        if (row < chunk->stop) {
            break;
        }
    }
    return row;
}
