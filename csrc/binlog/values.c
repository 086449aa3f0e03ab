#include "binlog/values.h"

#include <math.h>

#include "binlog/json.h"
#include "binlog/quoting.h"
#include "search/code.h"

static bs_text text_in(const bs_buffer *buffer) { return (bs_text){buffer->bytes, buffer->size}; }

static void keep(bs_buffer *scratch, bs_text text) {
    if (text.bytes != scratch->bytes) {
        scratch->size = 0;
        bs_put(scratch, text.bytes, text.size);
    }
}

BS_INLINE bs_text stored_string(bl_decoder *decoder, const bl_column *column, bs_text stored) {
    enum { NO_ZLIB_HEADER = 8 };
    if (column->storage == BL_AS_PACKED_STRING && stored.size) {
        int task = stored.bytes[0] & NO_ZLIB_HEADER ? BL_DEFLATE : BL_ZLIB;
        return stored.bytes[0] ? bl_text_of(bl_unpack(&decoder->cursor, bl_span_of(decoder, stored),
                                                      task, &decoder->scratch))
                               : bs_text_after(stored, 1);
    }
    if (stored.size >= column->precision) {
        return stored;
    }
    int64_t zeros = column->precision - stored.size;
    decoder->scratch.size = 0;
    bs_put(&decoder->scratch, stored.bytes, stored.size);
    memset(bs_extend(&decoder->scratch, zeros), 0, (size_t)zeros);
    return text_in(&decoder->scratch);
}

bs_text bl_stored_string(bl_decoder *decoder, const bl_column *column, bs_text stored) {
    return stored_string(decoder, column, stored);
}

static bs_text convert(bl_decoder *decoder, int task, int64_t size) {
    const bl_host *host = &decoder->cursor.host;
    host->convert(host->context, task, size, &decoder->scratch);
    return text_in(&decoder->scratch);
}

BS_INLINE bs_text decode_string(bl_decoder *decoder, const bl_column *column, bs_text stored) {
    bs_text text = stored_string(decoder, column, stored);
    if (column->charset >= 0 && text.size && !(column->extends_ascii && bs_is_ascii(text))) {
        keep(&decoder->scratch, text);
        text = convert(decoder, column->charset, 0);
    }
    return text;
}

static bl_value decode_labels(bl_decoder *decoder, const bl_column *column, uint64_t number) {
    if (!column->labels) {
        return (bl_value){BL_UNSIGNED, .number = (int64_t)number};
    }
    bool is_enum = column->storage == BL_AS_ENUM;
    int64_t highest = is_enum ? (int64_t)number : number ? 64 - __builtin_clzll(number) : 0;
    if (highest > column->label_count) {
        bl_refuse(&decoder->cursor.file,
                  "a value has no label, so the schema does not fit the log");
    }
    if (is_enum || !number) {
        return (bl_value){BL_TEXT, .text = number ? column->labels[number - 1] : (bs_text){0}};
    }
    decoder->scratch.size = 0;
    for (; number; number &= number - 1) {
        bs_text label = column->labels[__builtin_ctzll(number)];
        bs_put(&decoder->scratch, label.bytes, label.size);
        bs_put(&decoder->scratch, ",", (number & (number - 1)) != 0);
    }
    return (bl_value){BL_TEXT, .text = text_in(&decoder->scratch)};
}

BS_INLINE int64_t decode_integer(bl_decoder *decoder, const bl_column *column, bs_text stored) {
    uint64_t number = bl_little(stored);
    if (column->sign == BL_IS_UNSIGNED) {
        return (int64_t)number;
    }
    int64_t value = bl_sign_extend(number, stored.size);
    if (value < 0 && column->sign == BL_SIGN_UNKNOWN) {
        bl_refuse(&decoder->cursor.file,
                  "the log does not say whether it is unsigned, and its value depends on that; "
                  "pass schema= with the table's CREATE statement, or assume_signed=True");
    }
    return value;
}

static bl_value decode_json(bl_decoder *decoder, const bl_cell *cell, const bl_cell *before) {
    bs_buffer *out = &decoder->scratch;
    bool is_edited = cell->state == BL_CELL_EDITS;
    const bl_cell *document = is_edited ? before : cell;
    out->size = 0;
    if (document && document->state == BL_CELL_VALUE) {
        bl_put_json(out, bl_span_of(decoder, document->stored));
    }
    int64_t edits_start = out->size;
    if (is_edited) {
        bl_put_edits(out, bl_span_of(decoder, cell->stored));
    }
    if (is_edited && edits_start) {
        convert(decoder, BL_APPLY_EDITS, edits_start);
    }
    return (bl_value){edits_start ? BL_TEXT : BL_EDITS, .text = text_in(out)};
}

void bl_decode(bl_decoder *decoder, const bl_column *column, const bl_cell *cell,
               const bl_cell *before, bl_value *value) {
    bs_text stored = cell->stored;
    if (cell->state <= BL_CELL_NULL) {
        value->kind = cell->state == BL_CELL_NULL ? BL_NULL : BL_ABSENT;
        return;
    }
    decoder->doubted = column;
    switch (column->storage) {
    case BL_AS_INTEGER:
        value->kind = column->sign == BL_IS_UNSIGNED ? BL_UNSIGNED : BL_SIGNED;
        value->number = decode_integer(decoder, column, stored);
        break;
    case BL_AS_FLOAT:
        *value = (bl_value){BL_REAL,
                            .real = bs_bits_double(bs_widen_float(bl_little(stored), stored.size))};
        if (!isfinite(value->real)) {
            bl_refuse(&decoder->cursor.file, "a float is not finite, which no server stores");
        }
        break;
    case BL_AS_DECIMAL:
        value->kind = BL_DECIMAL;
        break;
    case BL_AS_YEAR:
        *value = (bl_value){BL_UNSIGNED, .number = stored.bytes[0] ? 1900 + stored.bytes[0] : 0};
        break;
    case BL_AS_BITS:
        *value = (bl_value){BL_UNSIGNED, .number = (int64_t)bl_big(stored)};
        break;
    case BL_AS_ENUM:
    case BL_AS_SET:
        *value = decode_labels(decoder, column, bl_little(stored));
        break;
    case BL_AS_STRING:
    case BL_AS_PACKED_STRING:
        value->kind = column->charset == BL_NO_TEXT ? BL_BYTES : BL_TEXT;
        value->text = decode_string(decoder, column, stored);
        break;
    case BL_AS_JSON:
        *value = decode_json(decoder, cell, before);
        break;
    default:
        bl_decode_time(decoder, column, stored, value);
    }
    decoder->doubted = NULL;
}

static bool has_bytes(bs_text wanted, const void *bytes, int64_t size) {
    return wanted.size == size && (!size || memcmp(wanted.bytes, bytes, (size_t)size) == 0);
}

bool bl_is_wanted(bl_decoder *decoder, const bl_column *column, const bl_cell *cell,
                  const bl_cell *before) {
    const bs_text wanted = column->wanted;
    bs_buffer *scratch = &decoder->scratch;
    bl_value value;
    bl_decode(decoder, column, cell, before, &value);
    switch (value.kind) {
    case BL_NULL:
        return column->want == BL_WANTS_NULL;
    case BL_SIGNED:
    case BL_UNSIGNED:
    case BL_DURATION:
        return column->want == BL_WANTS_NUMBER && has_bytes(wanted, &value.number, 8);
    case BL_REAL:
        return column->want == BL_WANTS_REAL &&
               bs_bits_double(bs_load(wanted.bytes, 8, false)) == value.real;
    case BL_DECIMAL:
        scratch->size = 0;
        bl_put_decimal(scratch, bl_span_of(decoder, cell->stored), column->precision,
                       column->scale);
        return column->want == BL_WANTS_TEXT && has_bytes(wanted, scratch->bytes, scratch->size);
    case BL_TEXT:
    case BL_BYTES:
    case BL_ODD_DATE:
        return column->want == BL_WANTS_TEXT &&
               has_bytes(wanted, value.text.bytes, value.text.size);
    case BL_DATE:
    case BL_DATETIME:
    case BL_TIMESTAMP:
        return column->want == BL_WANTS_MOMENT &&
               has_bytes(wanted, &value.moment, sizeof value.moment);
    default:
        return false;
    }
}
