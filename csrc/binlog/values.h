/* A table's columns, and the values that its rows hold. */
#ifndef BL_VALUES_H
#define BL_VALUES_H

#include "binlog/events.h"

// clang-format off
#define BL_STORAGES(X) \
    X(AS_INTEGER) X(AS_FLOAT) X(AS_DECIMAL) X(AS_YEAR) X(AS_BITS) X(AS_ENUM) X(AS_SET) \
    X(AS_DATE) X(AS_TIME) X(AS_DATETIME) X(AS_TIMESTAMP) \
    X(AS_OLD_TIME) X(AS_OLD_DATETIME) X(AS_OLD_TIMESTAMP) \
    X(AS_STRING) X(AS_PACKED_STRING) X(AS_JSON)
// clang-format on
#define BL_STORAGE_ID(name) BL_##name,
typedef enum { BL_STORAGES(BL_STORAGE_ID) } bl_storage;

enum { BL_IS_SIGNED, BL_IS_UNSIGNED, BL_SIGN_UNKNOWN };
/* A column's charset is one of these, or else the host's task that converts it. */
enum { BL_NO_TEXT = -2, BL_UTF8 = -1 };

/* The form of the value that a filter asks of a column. */
#define BL_WANTS(X)                                                                                \
    X(WANTS_ANY) X(WANTS_NULL) X(WANTS_NUMBER) X(WANTS_REAL) X(WANTS_TEXT) X(WANTS_MOMENT)
typedef enum { BL_WANTS(BL_STORAGE_ID) } bl_want;

typedef struct {
    bl_storage storage;
    int64_t width;     /* of the value, or from BL_AS_STRING on, of its length */
    int64_t precision; /* of a decimal; for BINARY, the size to pad to */
    int64_t scale;     /* digits after the point */
    int sign, charset;
    bool extends_ascii, is_key, is_generated;
    int64_t slot; /* in the output of columns.h */
    bs_text name, quoted_name;
    const bs_text *labels; /* NULL where they are unknown */
    int64_t label_count;
    bl_want want;
    bs_text wanted; /* an int64, a double, a bl_moment, or text; a decimal is spelled out */
} bl_column;

struct bl_shape {
    bs_text quoted_name;
    bs_text conflict; /* an SQL literal that says that one of its rows has changed */
    int operations;   /* a bit for each bl_operation that is wanted */
    bool has_conditions;
    const bl_column *columns;
    int64_t count;
};

typedef enum { BL_CELL_ABSENT, BL_CELL_NULL, BL_CELL_VALUE, BL_CELL_EDITS } bl_cell_state;

typedef struct {
    bl_cell_state state;
    bs_text stored;
} bl_cell;

typedef struct {
    int year, month, day, hour, minute, second, microsecond;
} bl_moment;

typedef enum {
    BL_ABSENT,
    BL_NULL,
    BL_SIGNED,
    BL_UNSIGNED,
    BL_REAL,
    BL_DECIMAL, /* stays in its cell */
    BL_TEXT,
    BL_BYTES,
    BL_DATE,
    BL_DATETIME,
    BL_TIMESTAMP,
    BL_DURATION, /* microseconds */
    BL_ODD_DATE, /* a zero or impossible one, as text */
    BL_EDITS,    /* with nothing to apply them to, as JSON text */
} bl_kind;

typedef struct {
    bl_kind kind;
    union {
        int64_t number;
        double real;
        bs_text text; /* valid until the next value is decoded */
        bl_moment moment;
    };
} bl_value;

typedef struct {
    bl_cursor cursor;
    bs_buffer scratch;
    const bl_column *doubted; /* the column that a refusal is about */
} bl_decoder;

/* before is the same column in the image before an update, or NULL. */
void bl_decode(bl_decoder *decoder, const bl_column *column, const bl_cell *cell,
               const bl_cell *before, bl_value *value);

/* Whether the value is the one that the column wants. */
bool bl_is_wanted(bl_decoder *decoder, const bl_column *column, const bl_cell *cell,
                  const bl_cell *before);

/* A string in its own charset, unpacked and padded. */
bs_text bl_stored_string(bl_decoder *decoder, const bl_column *column, bs_text stored);

BS_INLINE bs_span bl_span_of(bl_decoder *decoder, bs_text text) {
    return (bs_span){text.bytes, 0, text.size, &decoder->cursor.problem};
}

/* times.c */
void bl_decode_time(bl_decoder *decoder, const bl_column *column, bs_text stored, bl_value *value);
bl_moment bl_unpack_moment(uint64_t packed, int64_t microsecond);
int64_t bl_unpack_duration(int64_t packed);
bl_moment bl_moment_of(int64_t microseconds);
int64_t bl_days_of(const bl_moment *moment);
/* digits is how many follow the seconds, or -1 for a date alone. */
void bl_put_moment(bs_buffer *out, const bl_moment *moment, int64_t digits);
void bl_put_duration(bs_buffer *out, int64_t microseconds, int64_t digits);

/* decimal.c */
void bl_put_decimal(bs_buffer *out, bs_span stored, int64_t precision, int64_t scale);
/* As a two's complement integer of 16 or 32 bytes. */
void bl_store_decimal(uint8_t *out, int64_t width, bs_span stored, int64_t precision,
                      int64_t scale);

#endif
