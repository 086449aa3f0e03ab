#include "binlog/sql.h"

#include "binlog/json.h"
#include "binlog/quoting.h"

typedef struct {
    bs_buffer *out;
    bl_decoder *decoder;
    const bl_change *change;
} writer;

static void put_text(bs_buffer *out, bs_text text) { bs_put(out, text.bytes, text.size); }

static void put_document(const writer *state, bs_span document) {
    bs_buffer *scratch = &state->decoder->scratch;
    scratch->size = 0;
    bs_put_words(state->out, "CAST(");
    if (bl_put_json(scratch, document)) {
        bl_put_json_sql(state->out, document);
    } else {
        bl_put_sql_text(state->out, (bs_text){scratch->bytes, scratch->size});
    }
    bs_put_words(state->out, " AS JSON)");
}

/* Nested calls, the first edit innermost, on the earlier value or else on the column itself. */
static void put_edits(const writer *state, int64_t i, bs_span edits) {
    static const char calls[][19] = {"     JSON_REPLACE(", "      JSON_INSERT(",
                                     "      JSON_REMOVE(", "JSON_ARRAY_INSERT("};
    const int64_t size = sizeof *calls - 1;
    const bl_cell *before = &state->change->old[i];
    bs_buffer *out = state->out;
    for (bs_span rest = edits; bl_left(&rest); bl_next_edit(&rest)) {
        bs_extend(out, size);
    }
    int64_t call = out->size;
    if (before->state == BL_CELL_VALUE) {
        put_document(state, bl_span_of(state->decoder, before->stored));
    } else {
        put_text(out, state->change->shape->columns[i].quoted_name);
    }
    while (bl_left(&edits)) {
        bl_edit edit = bl_next_edit(&edits);
        bool in_array = edit.operation == BL_INSERT && edit.path.size &&
                        edit.path.bytes[edit.path.size - 1] == ']';
        call -= size;
        memcpy(out->bytes + call, calls[in_array ? 3 : edit.operation], (size_t)size);
        bs_put_words(out, ", ");
        bl_put_sql_text(out, edit.path);
        if (edit.operation != BL_REMOVE) {
            bs_put_words(out, ", ");
            put_document(state, edit.value);
        }
        bs_put_char(out, ')');
    }
}

/* The server stores binary literals as they are, so other character sets lose nothing. */
static void put_string(const writer *state, const bl_column *column, bs_text stored) {
    bs_text text = bl_stored_string(state->decoder, column, stored);
    bool reads_as_utf8 = column->charset == BL_UTF8 || (column->extends_ascii && bs_is_ascii(text));
    (reads_as_utf8 ? bl_put_sql_text : bl_put_sql_bytes)(state->out, text);
}

static void put_time(bs_buffer *out, const bl_column *column, const bl_value *value) {
    bs_put_char(out, '\'');
    if (value->kind == BL_DURATION) {
        bl_put_duration(out, value->number, column->scale);
    } else {
        bl_put_moment(out, &value->moment, value->kind == BL_DATE ? -1 : column->scale);
    }
    bs_put_char(out, '\'');
}

/* What a server that is not strict stores in place of a label that the column lacks. */
static bool is_invalid_enum(const bl_column *column, const bl_cell *cell) {
    return column->storage == BL_AS_ENUM && cell->state == BL_CELL_VALUE &&
           !bl_little(cell->stored);
}

static void put_value(const writer *state, int64_t i, const bl_cell *cell) {
    const bl_column *column = &state->change->shape->columns[i];
    bs_buffer *out = state->out;
    if (cell->state == BL_CELL_EDITS) {
        put_edits(state, i, bl_span_of(state->decoder, cell->stored));
        return;
    }
    if (cell->state == BL_CELL_VALUE && column->storage == BL_AS_JSON) {
        put_document(state, bl_span_of(state->decoder, cell->stored));
        return;
    }
    if (cell->state == BL_CELL_VALUE && column->storage >= BL_AS_STRING) {
        put_string(state, column, cell->stored);
        return;
    }
    bl_value value;
    bl_decode(state->decoder, column, cell, NULL, &value);
    if (value.kind == BL_NULL) {
        bs_put_words(out, "NULL");
    } else if (is_invalid_enum(column, cell) ||
               (column->storage == BL_AS_SET && value.kind == BL_TEXT && !value.text.size)) {
        bs_put_unsigned(out, bl_little(cell->stored), 1); /* '' may also be a label */
    } else if (value.kind == BL_SIGNED) {
        bs_put_signed(out, value.number);
    } else if (value.kind == BL_UNSIGNED) {
        bs_put_unsigned(out, (uint64_t)value.number, 1);
    } else if (value.kind == BL_REAL) {
        bl_put_sql_double(out, value.real);
    } else if (value.kind == BL_DECIMAL) {
        bl_put_decimal(out, bl_span_of(state->decoder, cell->stored), column->precision,
                       column->scale);
    } else if (value.kind >= BL_DATE && value.kind <= BL_DURATION) {
        put_time(out, column, &value);
    } else {
        bl_put_sql_text(out, value.text);
    }
}

static bool is_assigned(const bl_column *column, const bl_cell *cell) {
    return cell->state != BL_CELL_ABSENT && !column->is_generated;
}

/* With `selects`, the values are those of a SELECT, which the caller may give a condition. */
static void put_insert(const writer *state, const bl_cell *cells, bool selects) {
    const bl_shape *shape = state->change->shape;
    bs_put_words(state->out, "INSERT INTO ");
    put_text(state->out, shape->quoted_name);
    for (int names = 1; names >= 0; names--) {
        bs_put_words(state->out, names ? " (" : selects ? ") SELECT " : ") VALUES (");
        for (int64_t i = 0, done = 0; i < shape->count; i++) {
            if (!is_assigned(&shape->columns[i], &cells[i])) {
                continue;
            }
            bs_put(state->out, ", ", done++ ? 2 : 0);
            if (names) {
                put_text(state->out, shape->columns[i].quoted_name);
            } else {
                put_value(state, i, &cells[i]);
            }
        }
    }
    bs_put(state->out, ")", !selects);
}

static void put_assignments(const writer *state, const bl_cell *cells) {
    const bl_shape *shape = state->change->shape;
    for (int64_t i = 0, done = 0; i < shape->count; i++) {
        if (is_assigned(&shape->columns[i], &cells[i])) {
            bs_put(state->out, ", ", done++ ? 2 : 0);
            put_text(state->out, shape->columns[i].quoted_name);
            bs_put_words(state->out, " = ");
            put_value(state, i, &cells[i]);
        }
    }
}

/* A key is compared as it stands, so that its index serves. Strings must also match by their
 * bytes, as a collation takes A for a, and JSON by its text, as 1 equals 1.0. */
static void put_match(const writer *state, int64_t i, const bl_cell *cell) {
    const bl_column *column = &state->change->shape->columns[i];
    bs_buffer *out = state->out;
    bool is_string = column->storage == BL_AS_STRING || column->storage == BL_AS_PACKED_STRING;
    if (cell->state == BL_CELL_NULL) {
        put_text(out, column->quoted_name);
        bs_put_words(out, " IS NULL");
        return;
    }
    if (column->storage == BL_AS_JSON) {
        bs_put_words(out, "CAST(");
        put_text(out, column->quoted_name);
        bs_put_words(out, " AS BINARY) = CAST(");
        put_value(state, i, cell);
        bs_put_words(out, " AS BINARY)");
        return;
    }
    if (!is_string || column->is_key) {
        put_text(out, column->quoted_name);
        bs_put_words(out, " = ");
        put_value(state, i, cell);
    }
    if (is_string) {
        bs_put_words(out, column->is_key ? " AND CAST(" : "CAST(");
        put_text(out, column->quoted_name);
        bs_put_words(out, " AS BINARY) = ");
        put_value(state, i, cell);
    } else if (column->storage == BL_AS_ENUM && memcmp(out->bytes + out->size - 3, " ''", 3) == 0) {
        bs_put_words(out, " AND "); /* an invalid value also reads as '' */
        put_text(out, column->quoted_name);
        bs_put_words(out, " <> 0");
    }
}

static bool is_partial(const bl_shape *shape, const bl_cell *cells) {
    bool lacks = false;
    for (int64_t i = 0; i < shape->count; i++) {
        lacks |= cells[i].state == BL_CELL_ABSENT;
    }
    return lacks;
}

/* Every logged value must match, so a row that has changed since is not found. In a full image,
 * generated columns follow from the others. */
static void put_condition(const writer *state, const bl_cell *cells) {
    const bl_shape *shape = state->change->shape;
    bool needs_generated = is_partial(shape, cells);
    int64_t done = 0;
    for (int64_t i = 0; i < shape->count; i++) {
        const bl_column *column = &shape->columns[i];
        if (cells[i].state != BL_CELL_ABSENT &&
            (!column->is_generated || column->is_key || needs_generated)) {
            bs_put_words(state->out, done++ ? " AND " : " WHERE ");
            put_match(state, i, &cells[i]);
        }
    }
    if (!done) {
        bl_refuse(&state->decoder->cursor.file, "a row image has nothing to find its row by");
    }
    bs_put_words(state->out, " LIMIT 1");
}

/* JSON and compressed strings can store one value in several ways, so their bytes prove nothing. */
static bool surely_differ(const bl_shape *shape, const bl_cell *from, const bl_cell *to) {
    for (int64_t i = 0; i < shape->count; i++) {
        const bl_column *column = &shape->columns[i];
        if (!is_assigned(column, &from[i]) || !is_assigned(column, &to[i])) {
            continue;
        }
        if ((from[i].state == BL_CELL_NULL) != (to[i].state == BL_CELL_NULL)) {
            return true;
        }
        if (from[i].state == BL_CELL_VALUE && column->storage <= BL_AS_STRING &&
            (from[i].stored.size != to[i].stored.size ||
             memcmp(from[i].stored.bytes, to[i].stored.bytes, (size_t)to[i].stored.size) != 0)) {
            return true;
        }
    }
    return false;
}

/* Strict mode refuses an invalid ENUM, and an insert that leaves out a column with no default. */
static bool needs_lax_mode(const bl_shape *shape, const bl_cell *from, const bl_cell *to) {
    bool needs = !from && is_partial(shape, to);
    for (int64_t i = 0; i < shape->count; i++) {
        needs |= is_invalid_enum(&shape->columns[i], &to[i]);
    }
    return needs;
}

static bool has_key(const bl_shape *shape) {
    bool has = false;
    for (int64_t i = 0; i < shape->count; i++) {
        has |= shape->columns[i].is_key;
    }
    return has;
}

static void put_key_condition(const writer *state, const bl_cell *cells) {
    const bl_shape *shape = state->change->shape;
    for (int64_t i = 0, done = 0; i < shape->count; i++) {
        if (shape->columns[i].is_key) {
            bs_put_words(state->out, done++ ? " AND " : " WHERE ");
            put_text(state->out, shape->columns[i].quoted_name);
            bs_put_words(state->out, " = ");
            put_value(state, i, &cells[i]);
        }
    }
}

static bool have_one_key(const bl_shape *shape, const bl_cell *from, const bl_cell *to) {
    bool have = true;
    for (int64_t i = 0; have && i < shape->count; i++) {
        have = !shape->columns[i].is_key ||
               (from[i].state == BL_CELL_VALUE && to[i].state == BL_CELL_VALUE &&
                !bs_compare_bytes(from[i].stored, to[i].stored));
    }
    return have;
}

/* Text that names the table, and the row by its key or else by its first number or time. */
static void put_conflict(const writer *state, const bl_cell *cells) {
    const bl_shape *shape = state->change->shape;
    bool is_keyed = has_key(shape);
    bs_put_words(state->out, "CONCAT_WS(' ', ");
    put_text(state->out, shape->conflict);
    for (int64_t i = 0, done = 0; i < shape->count; i++) {
        const bl_column *column = &shape->columns[i];
        if (cells[i].state == BL_CELL_VALUE &&
            (is_keyed ? column->is_key : !done++ && column->storage < BL_AS_STRING)) {
            bs_put_words(state->out, ", ");
            bl_put_sql_text(state->out, column->name);
            bs_put_words(state->out, ", ");
            put_value(state, i, &cells[i]);
        }
    }
    bs_put_char(state->out, ')');
}

typedef enum {
    CHANGE_ROW,
    LOCK_ROW,
    STOP_UNLESS_FOUND,
    REPORT_UNLESS_FOUND,
    INSERT_UNLESS_TAKEN,
    CHANGE_BY_KEY,
    CHANGE_BY_NEW_KEY,
    INSERT_UNLESS_THERE,
} step;

static void put_change(const writer *state, const bl_cell *to) {
    bs_put_words(state->out, to ? "UPDATE " : "DELETE FROM ");
    put_text(state->out, state->change->shape->quoted_name);
    if (to) {
        bs_put_words(state->out, " SET ");
        put_assignments(state, to);
    }
}

static void put_insert_unless_taken(const writer *state, const bl_cell *cells) {
    const bl_shape *shape = state->change->shape;
    int64_t i = 0;
    while (i + 1 < shape->count && shape->columns[i].is_generated) {
        i++;
    }
    put_insert(state, cells, false);
    bs_put_words(state->out, " ON DUPLICATE KEY UPDATE "); /* as IGNORE would hide other errors */
    put_text(state->out, shape->columns[i].quoted_name);
    bs_put_words(state->out, " = ");
    put_text(state->out, shape->columns[i].quoted_name);
}

static void put_step(const writer *state, step kind, const bl_cell *from, const bl_cell *to) {
    const bl_shape *shape = state->change->shape;
    bs_buffer *out = state->out;
    const bl_cell *row = from ? from : to;
    switch (kind) {
    case CHANGE_ROW:
        if (from) {
            put_change(state, to);
            put_condition(state, from);
        } else {
            put_insert(state, row, false);
        }
        break;
    case LOCK_ROW:
        bs_put_words(out, "SELECT 1 INTO @binsearch_found FROM ");
        put_text(out, shape->quoted_name);
        put_condition(state, row);
        bs_put_words(out, " FOR UPDATE");
        break;
    case STOP_UNLESS_FOUND:
        bs_put_words(out, "SET sql_mode = IF(ROW_COUNT() = 1, @@sql_mode, ");
        put_conflict(state, row);
        bs_put_char(out, ')');
        break;
    case REPORT_UNLESS_FOUND:
        bs_put_words(out, "SELECT ");
        put_conflict(state, row);
        bs_put_words(out, " AS skipped FROM DUAL WHERE ROW_COUNT() <> 1");
        break;
    case INSERT_UNLESS_TAKEN:
        put_insert_unless_taken(state, row);
        break;
    case CHANGE_BY_KEY:
    case CHANGE_BY_NEW_KEY:
        put_change(state, to);
        put_key_condition(state, kind == CHANGE_BY_NEW_KEY && to ? to : row);
        bs_put_words(out, " LIMIT 1");
        break;
    case INSERT_UNLESS_THERE:
        put_insert(state, to ? to : row, true);
        bs_put_words(out, " FROM DUAL WHERE NOT EXISTS (SELECT 1 FROM ");
        put_text(out, shape->quoted_name);
        put_key_condition(state, to ? to : row);
        bs_put_char(out, ')');
        break;
    }
    bs_put_char(out, ';');
}

/* Returns how many steps there are. With no key, no row can be known to be the one to overwrite. */
static int plan_steps(const bl_script *script, const bl_shape *shape, const bl_cell *from,
                      const bl_cell *to, step steps[3]) {
    step check = script->on_conflict == BL_SKIP_IT ? REPORT_UNLESS_FOUND : STOP_UNLESS_FOUND;
    int count = 0;
    if (script->on_conflict == BL_OVERWRITE_IT && has_key(shape)) {
        steps[count++] = CHANGE_BY_KEY;
        if (from && to && !have_one_key(shape, from, to)) {
            steps[count++] = CHANGE_BY_NEW_KEY;
        }
        steps[count] = INSERT_UNLESS_THERE;
        return count + (to != NULL);
    }
    /* The server counts no row for an update that changes nothing, so such a row is found first. */
    bool locks = from && to && !surely_differ(shape, from, to);
    bool may_be_taken = !from && script->on_conflict == BL_SKIP_IT;
    steps[0] = locks ? LOCK_ROW : may_be_taken ? INSERT_UNLESS_TAKEN : CHANGE_ROW;
    steps[1] = check;
    steps[2] = CHANGE_ROW;
    return locks ? 3 : from || may_be_taken ? 2 : 1;
}

void bl_take_as_sql(void *context, bl_decoder *decoder, const bl_change *change) {
    bl_script *script = context;
    writer state = {&script->text, decoder, change};
    const bl_cell *from = script->undo ? change->new : change->old;
    const bl_cell *to = script->undo ? change->old : change->new;
    step steps[3];
    int count = from || to ? plan_steps(script, change->shape, from, to, steps) : 0;
    int64_t traits = (change->keys == BL_KEYS_IGNORED ? BL_SKIPS_KEYS : 0) |
                     (change->keys == BL_KEYS_LOGGED ? BL_HAS_ITS_CASCADES : 0) |
                     (to ? 0 : BL_DELETES) |
                     (to && needs_lax_mode(change->shape, from, to) ? BL_NEEDS_LAX_MODE : 0);
    for (int i = 0; i < count; i++) {
        put_step(&state, steps[script->undo ? count - 1 - i : i], from, to);
        int64_t marks[] = {script->text.size, traits};
        bs_put(&script->marks, marks, sizeof marks);
    }
}
