#include "binlog/columns.h"

#include "binlog/json.h"
#include "binlog/quoting.h"

enum { INSERT, UPDATE_OLD, UPDATE_NEW, DELETE };

void bl_put_gtid(bs_buffer *out, const uint8_t *sources, const bl_transaction *transaction) {
    if (transaction->source) {
        bs_put_words(out, (const char *)sources +
                              (int64_t)(transaction->source - 1) * BL_MOST_SOURCE_BYTES);
        bs_put_unsigned(out, transaction->number, 1);
    }
}

BS_INLINE void add_number(bl_slot *slot, int64_t number) {
    /* All eight bytes are stored, since a constant size is one move. */
    uint64_t bytes = BS_BIG_ENDIAN ? (uint64_t)number << (64 - 8 * slot->width) : (uint64_t)number;
    bs_put(&slot->values, &bytes, sizeof bytes);
    slot->values.size -= 8 - slot->width;
    slot->rows++;
}

BS_INLINE void add_text(bl_slot *slot, bs_text text) {
    bs_put(&slot->heap, text.bytes, text.size);
    bs_put(&slot->values, &slot->heap.size, sizeof slot->heap.size);
    slot->rows++;
}

static void add_null(bl_slot *slot) {
    bs_put(&slot->nulls, &slot->rows, sizeof slot->rows);
    if (slot->width) {
        memset(bs_extend(&slot->values, slot->width), 0, (size_t)slot->width);
        slot->rows++;
    } else {
        add_text(slot, (bs_text){0});
    }
}

static void add_noted_null(bl_slot *notes, int64_t start, bl_slot *slot, const bl_value *value) {
    bs_buffer *out = &notes->heap;
    bs_put_words(out, out->size > start ? ", " : "{");
    bl_put_json_string(out, slot->name);
    bs_put_words(out, ": ");
    if (value->kind == BL_EDITS) {
        bs_put(out, value->text.bytes, value->text.size);
    } else {
        bl_put_json_string(out, value->kind == BL_ABSENT ? (bs_text){(const uint8_t *)"absent", 6}
                                                         : value->text);
    }
    add_null(slot);
}

static int64_t microseconds_of(const bl_moment *moment) {
    int64_t minutes = (bl_days_of(moment) * 24 + moment->hour) * 60 + moment->minute;
    return (minutes * 60 + moment->second) * 1000000 + moment->microsecond;
}

static int64_t bits_of_real(double real, int64_t width) {
    float narrow = (float)real;
    return (int64_t)bs_load(width == 4 ? (const uint8_t *)&narrow : (const uint8_t *)&real,
                            width == 4 ? 4 : 8, false);
}

/* False for a value that its slot cannot hold. */
BS_INLINE bool add_value(bl_decoder *decoder, bl_slot *slot, const bl_column *column,
                         const bl_cell *cell, const bl_value *value) {
    switch (value->kind) {
    case BL_NULL:
        add_null(slot);
        return true;
    case BL_SIGNED:
    case BL_UNSIGNED:
    case BL_DURATION:
        add_number(slot, value->number);
        return true;
    case BL_REAL:
        add_number(slot, bits_of_real(value->real, slot->width));
        return true;
    case BL_DECIMAL:
        bl_store_decimal(bs_extend(&slot->values, slot->width), slot->width,
                         bl_span_of(decoder, cell->stored), column->precision, column->scale);
        slot->rows++;
        return true;
    case BL_TEXT:
    case BL_BYTES:
        if (value->kind == BL_TEXT && !bl_is_utf8(value->text)) {
            decoder->doubted = column;
            bl_refuse(&decoder->cursor.file, "its text is not valid in its character set");
        }
        add_text(slot, value->text);
        return true;
    case BL_DATE:
        add_number(slot, bl_days_of(&value->moment));
        return true;
    case BL_DATETIME:
    case BL_TIMESTAMP:
        add_number(slot, microseconds_of(&value->moment));
        return true;
    default:
        return false;
    }
}

static void add_row(bl_table *table, bl_decoder *decoder, const bl_change *change, int op,
                    const bl_cell *cells) {
    bl_slot *slots = table->slots;
    bl_slot *notes = &slots[BL_NOTES_SLOT];
    int64_t start = notes->heap.size;
    add_number(&slots[BL_OP_SLOT], op);
    add_number(&slots[BL_TIME_SLOT], change->item->transaction.time);
    add_number(&slots[BL_FILE_SLOT], change->item->file);
    add_number(&slots[BL_POSITION_SLOT], change->item->position);
    if (table->gtid.size) {
        add_text(&slots[BL_GTID_SLOT], (bs_text){table->gtid.bytes, table->gtid.size});
    } else {
        add_null(&slots[BL_GTID_SLOT]);
    }
    bl_value value;
    for (int64_t i = 0; i < change->shape->count; i++) {
        const bl_column *column = &change->shape->columns[i];
        bl_decode(decoder, column, &cells[i], op == UPDATE_NEW ? &change->old[i] : NULL, &value);
        if (!add_value(decoder, &slots[column->slot], column, &cells[i], &value)) {
            add_noted_null(notes, start, &slots[column->slot], &value);
        }
    }
    value.kind = BL_ABSENT; /* from this version of the table */
    for (int64_t i = BL_OWN_SLOTS + change->shape->count < table->count ? BL_OWN_SLOTS
                                                                        : table->count;
         i < table->count; i++) {
        if (slots[i].rows == notes->rows) {
            add_noted_null(notes, start, &slots[i], &value);
        }
    }
    if (notes->heap.size > start) {
        add_text(notes, (bs_text){(const uint8_t *)"}", 1});
    } else {
        add_null(notes);
    }
}

void bl_take_as_columns(void *context, bl_decoder *decoder, const bl_change *change) {
    bl_table *table = context;
    bool is_update = change->operation == BL_UPDATED;
    if (table->item != change->item) {
        table->item = change->item;
        table->gtid.size = 0;
        bl_put_gtid(&table->gtid, table->sources, &change->item->transaction);
    }
    if (change->old) {
        add_row(table, decoder, change, is_update ? UPDATE_OLD : DELETE, change->old);
    }
    if (change->new) {
        add_row(table, decoder, change, is_update ? UPDATE_NEW : INSERT, change->new);
    }
}
