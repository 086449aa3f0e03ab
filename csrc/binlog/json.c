#include "binlog/json.h"

#include <math.h>

#include "binlog/quoting.h"
#include "search/code.h"

enum {
    SMALL_OBJECT,
    LARGE_OBJECT,
    SMALL_ARRAY,
    LARGE_ARRAY,
    LITERAL,
    INT16,
    UINT16,
    INT32,
    UINT32,
    INT64,
    UINT64,
    DOUBLE,
    STRING,
    OPAQUE = 15
};
enum { OF_TIMESTAMP = 7, OF_DATE = 10, OF_TIME, OF_DATETIME, OF_VARBINARY = 15, OF_BIT };
enum { OF_DECIMAL = 246, OF_MEDIUMBLOB = 250, OF_LONGBLOB, OF_BLOB, OF_BINARY = 254 };

typedef struct {
    bs_buffer *out;
    bool as_sql;
    bool text_loses;
    int64_t budget; /* offsets may repeat, so a small document could describe a huge one */
} printer;

static void put_value(printer *state, int64_t type, bs_span value, int depth);

void bl_put_json_string(bs_buffer *out, bs_text text) {
    bs_put_json_string(out, text.bytes, text.size);
}

static void spend(printer *state, const bs_span *where, int64_t bytes) {
    if ((state->budget -= bytes) < 0) {
        bl_refuse(where, "a JSON value refers to its own bytes again and again");
    }
}

static void put_string(printer *state, bs_text text) {
    (state->as_sql ? bl_put_sql_text : bl_put_json_string)(state->out, text);
}

/* Seven bits a byte, lowest first, and then that many bytes. */
static bs_span take_sized(printer *state, bs_span *value) {
    int64_t size = 0;
    for (int64_t shift = 0, byte = 0x80; byte & 0x80 && shift < 35; shift += 7) {
        byte = bl_number(value, 1);
        size |= (byte & 0x7F) << shift;
    }
    spend(state, value, size);
    return bl_take_span(value, size);
}

static void put_base64(bs_buffer *out, bs_text bytes) {
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (int64_t at = 0; at < bytes.size; at += 3) {
        int64_t size = bs_min(bytes.size - at, 3);
        uint64_t group = bl_big((bs_text){bytes.bytes + at, size}) << (24 - 8 * size);
        bs_put(out, "\\n", at && at % 57 == 0 ? 2 : 0);
        for (int i = 0; i < 4; i++) {
            bs_put_char(out, i <= size ? letters[group >> (18 - 6 * i) & 63] : '=');
        }
    }
}

static void put_time(printer *state, int64_t field_type, int64_t packed) {
    bs_buffer *out = state->out;
    const char *keyword = field_type == OF_DATE   ? "DATE'"
                          : field_type == OF_TIME ? "TIME'"
                                                  : "TIMESTAMP'";
    bs_put_words(out, state->as_sql ? keyword : "\"");
    if (field_type == OF_TIME) {
        bl_put_duration(out, bl_unpack_duration(packed), 6);
    } else {
        bl_moment moment = bl_unpack_moment((uint64_t)packed >> 24, packed & 0xFFFFFF);
        bl_put_moment(out, &moment, field_type == OF_DATE ? -1 : 6);
    }
    bs_put_char(out, state->as_sql ? '\'' : '"');
}

/* Ends a JSON_TABLE whose one column has this type. */
static void put_column(bs_buffer *out, const char *type, int64_t size) {
    bs_put_words(out, "), '$[0]' COLUMNS (b ");
    bs_put_words(out, type);
    bs_put_char(out, '(');
    bs_put_signed(out, size);
    bs_put_words(out, ") PATH '$' ERROR ON ERROR)) j)");
}

/* A document keeps the type of the column that its bytes came from, and the server prints and
 * compares that type. A literal is a VARBINARY, and only a table's column can be most others. */
static void put_typed_bytes(bs_buffer *out, int64_t field_type, bs_span data) {
    bs_text bytes = bl_text_of(data);
    if (field_type == OF_VARBINARY) {
        bl_put_sql_bytes(out, bytes);
    } else if (field_type == OF_MEDIUMBLOB || field_type == OF_LONGBLOB) {
        bs_put_words(out, "COALESCE(");
        bl_put_sql_bytes(out, bytes);
        bs_put_words(out, field_type == OF_LONGBLOB ? ", CAST(NULL AS BINARY(16777216)))"
                                                    : ", CAST(NULL AS BINARY(16777215)))");
    } else if (field_type == OF_BIT && bytes.size <= 8) {
        bs_put_words(out, "(SELECT b FROM JSON_TABLE(JSON_ARRAY(");
        bs_put_unsigned(out, bl_big(bytes), 1);
        put_column(out, "BIT", 8 * bytes.size);
    } else if (field_type == OF_BLOB || field_type == OF_BINARY) {
        bs_put_words(out, "(SELECT b FROM JSON_TABLE(JSON_ARRAY(");
        bl_put_sql_bytes(out, bytes);
        put_column(out, field_type == OF_BLOB ? "BLOB" : "BINARY",
                   field_type == OF_BLOB ? UINT16_MAX : bytes.size);
    } else {
        bl_refuse(&data,
                  "a JSON value holds bytes of a type that SQL cannot write, as of a TINYBLOB");
    }
}

static void put_opaque(printer *state, bs_span value) {
    bs_buffer *out = state->out;
    int64_t field_type = bl_number(&value, 1);
    bs_span data = take_sized(state, &value);
    state->text_loses = true;
    if (field_type == OF_DECIMAL) {
        int64_t precision = bl_number(&data, 1);
        int64_t scale = bl_number(&data, 1);
        bl_put_decimal(out, data, precision, scale);
        bs_put(out, ".", state->as_sql && !scale);
    } else if (field_type == OF_TIMESTAMP || (field_type >= OF_DATE && field_type <= OF_DATETIME)) {
        put_time(state, field_type, bl_number(&data, 8));
    } else if (state->as_sql) {
        put_typed_bytes(out, field_type, data);
    } else {
        bs_put_words(out, "\"base64:type");
        bs_put_signed(out, field_type);
        bs_put_char(out, ':');
        put_base64(out, bl_text_of(data));
        bs_put_char(out, '"');
    }
}

static bs_span from_offset(bs_span container, int64_t offset) {
    bl_take(&container, offset);
    return container;
}

/* A count and a size, an entry for each key, then one for each value. Offsets count from the front.
 */
static void put_container(printer *state, int64_t type, bs_span value, int depth) {
    bool is_object = type <= LARGE_OBJECT;
    int64_t width = type & 1 ? 4 : 2;
    bs_span entries = value;
    int64_t count = bl_number(&entries, width);
    bs_span whole = bl_take_span(&value, bl_number(&entries, width));
    bs_span keys = bl_take_span(&entries, is_object ? count * (width + 2) : 0);
    if (depth > BL_MOST_JSON_DEPTH) {
        bl_refuse(&whole, "a JSON value is nested more than 128 deep");
    }
    spend(state, &whole, 1 + count);
    bs_put_words(state->out, state->as_sql ? (is_object ? "JSON_OBJECT(" : "JSON_ARRAY(")
                             : is_object   ? "{"
                                           : "[");
    for (int64_t i = 0; i < count; i++) {
        bs_put(state->out, ", ", i ? 2 : 0);
        if (is_object) {
            bs_span key = from_offset(whole, bl_number(&keys, width));
            bs_text name = bl_take(&key, bl_number(&keys, 2));
            spend(state, &whole, name.size);
            put_string(state, name);
            bs_put(state->out, state->as_sql ? ", " : ": ", 2);
        }
        int64_t own = bl_number(&entries, 1);
        bs_span entry = bl_take_span(&entries, width);
        bool is_inlined = own >= LITERAL && own <= (width == 4 ? UINT32 : UINT16);
        put_value(state, own, is_inlined ? entry : from_offset(whole, bl_number(&entry, width)),
                  depth + 1);
    }
    bs_put_char(state->out, state->as_sql ? ')' : is_object ? '}' : ']');
}

static void put_literal(printer *state, bs_span value) {
    static const char *const literals[] = {"null", "true", "false"};
    int64_t number = bl_number(&value, 1);
    if (number > 2) {
        bl_refuse(&value, "a JSON value holds what no server stores");
    }
    bs_put_words(state->out, state->as_sql ? "CAST('" : "");
    bs_put_words(state->out, literals[number]);
    bs_put_words(state->out, state->as_sql ? "' AS JSON)" : "");
}

/* The server's JSON parser makes a number unsigned from 2^32 on, and signed below that. */
static void put_integer(printer *state, int64_t type, bs_span value) {
    int64_t width = INT64_C(2) << (type - INT16) / 2;
    uint64_t number = (uint64_t)bl_number(&value, width);
    bs_put_words(state->out, state->as_sql ? "CAST(" : "");
    if (type & 1) {
        int64_t whole = bl_sign_extend(number, width);
        bs_put_signed(state->out, whole);
        state->text_loses |= whole > (int64_t)UINT32_MAX;
    } else {
        bs_put_unsigned(state->out, number, 1);
        state->text_loses |= number <= UINT32_MAX;
    }
    bs_put_words(state->out, !state->as_sql ? "" : type & 1 ? " AS SIGNED)" : " AS UNSIGNED)");
}

/* The server's JSON parser reads a long fraction a little off, and its SQL parser does not. */
static void put_double(printer *state, bs_span value) {
    enum { SAFE_CHARACTERS = 16 };
    bs_buffer *out = state->out;
    double number = bs_bits_double((uint64_t)bl_number(&value, 8));
    if (!isfinite(number)) {
        bl_refuse(&value, "a JSON value holds what no server stores");
    }
    int64_t start = out->size;
    (state->as_sql ? bl_put_sql_double : bs_put_double)(out, number);
    state->text_loses |= out->size - start > SAFE_CHARACTERS ||
                         memchr(out->bytes + start, 'e', (size_t)(out->size - start));
}

static void put_value(printer *state, int64_t type, bs_span value, int depth) {
    if (type <= LARGE_ARRAY) {
        put_container(state, type, value, depth);
    } else if (type == DOUBLE) {
        put_double(state, value);
    } else if (type == LITERAL) {
        put_literal(state, value);
    } else if (type < DOUBLE) {
        put_integer(state, type, value);
    } else if (type == STRING) {
        put_string(state, bl_text_of(take_sized(state, &value)));
    } else if (type == OPAQUE) {
        put_opaque(state, value);
    } else {
        bl_refuse(&value, "a JSON value has an unknown type");
    }
}

static bool put_document(bs_buffer *out, bs_span document, bool as_sql) {
    printer state = {out, as_sql, false, 2 * bl_left(&document)};
    if (bl_left(&document) == 0) { /* what a NOT NULL column gets by default */
        bs_put_words(out, "null");
        return false;
    }
    int64_t type = bl_number(&document, 1);
    put_value(&state, type, document, 1);
    return state.text_loses;
}

bool bl_put_json(bs_buffer *out, bs_span document) { return put_document(out, document, false); }

void bl_put_json_sql(bs_buffer *out, bs_span document) { put_document(out, document, true); }

bl_edit bl_next_edit(bs_span *edits) {
    int64_t operation = bl_number(edits, 1);
    if (operation > BL_REMOVE) {
        bl_refuse(edits, "a JSON edit has an unknown operation");
    }
    bl_edit edit = {.operation = operation, .path = bl_take(edits, bl_packed(edits))};
    edit.value = bl_take_span(edits, operation == BL_REMOVE ? 0 : bl_packed(edits));
    return edit;
}

void bl_put_edits(bs_buffer *out, bs_span edits) {
    static const char *const names[] = {"replace", "insert", "remove"};
    bs_put_char(out, '[');
    while (bl_left(&edits)) {
        bl_edit edit = bl_next_edit(&edits);
        bs_put_words(out, "{\"op\": \"");
        bs_put_words(out, names[edit.operation]);
        bs_put_words(out, "\", \"path\": ");
        bl_put_json_string(out, edit.path);
        if (edit.operation != BL_REMOVE) {
            bs_put_words(out, ", \"value\": ");
            bl_put_json(out, edit.value);
        }
        bs_put_words(out, bl_left(&edits) ? "}, " : "}");
    }
    bs_put_char(out, ']');
}
