/* Columns as the lines that Python's csv module would write, with or without formulas escaped. */
#include "python/core.h"

#include <math.h>

#include "base/buffer.h"

typedef struct {
    PyObject *columns;
    int escapes_formulas;
    bs_buffer out;
} writing;

static void put_float(bs_buffer *out, double number) {
    if (fabs(number) >= 1e-4 && bs_put_short_double(out, number)) { /* as Python spells these */
        return;
    }
    char letters[32];
    char *spelled = PyOS_double_to_string(number, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
    if (!spelled) {
        bs_abort(BS_NO_MEMORY);
    }
    memcpy(letters, spelled, strlen(spelled) + 1);
    PyMem_Free(spelled);
    bs_put_words(out, letters);
}

static int64_t skip_any(bs_text text, int64_t at, const char *letters) {
    while (at < text.size && text.bytes[at] && strchr(letters, text.bytes[at])) {
        at++;
    }
    return at;
}

/* Decimals, and the floats of some commands, arrive as text. */
static bool is_negative_number(bs_text text) {
    if (text.size == 4 && memcmp(text.bytes, "-inf", 4) == 0) {
        return true;
    }
    int64_t end = skip_any(text, 1, "0123456789.,");
    if (text.bytes[0] != '-' || end == 1) {
        return false;
    }
    if (end + 2 < text.size && text.bytes[end] == 'e' && skip_any(text, end + 1, "+-") == end + 2) {
        end = skip_any(text, end + 2, "0123456789");
    }
    return end == text.size;
}

/* A spreadsheet may trim white space before it looks for a formula. */
static bool starts_formula(bs_text text) {
    if (text.size == 0 || text.bytes[0] > '@') {
        return false;
    }
    int64_t start = skip_any(text, 0, " \t\r\n");
    return skip_any(text, start, "=+-@") > start && !is_negative_number(text);
}

static void put_text(bs_buffer *out, bs_text text, bool escapes_formulas) {
    bool needs_escape = escapes_formulas && starts_formula(text);
    static const bool is_special[256] = {[','] = true, ['"'] = true, ['\n'] = true, ['\r'] = true};
    bool needs_quotes = false;
    for (int64_t i = 0; i < text.size && !needs_quotes; i++) {
        needs_quotes = is_special[text.bytes[i]];
    }
    if (!needs_quotes) {
        bs_put(out, "'", needs_escape);
        bs_put(out, text.bytes, text.size);
        return;
    }
    bs_put(out, "\"'", 1 + needs_escape);
    uint8_t *next = bs_extend(out, 2 * text.size);
    for (int64_t i = 0; i < text.size; i++) { /* with no branch, as JSON is full of quotes */
        uint8_t letter = next[0] = next[1] = text.bytes[i];
        next += 1 + (letter == '"');
    }
    out->size = next - out->bytes;
    bs_put_char(out, '"');
}

static void put_cell(writing *task, const bs_column *column, int64_t row) {
    bs_buffer *out = &task->out;
    bs_cell cell;
    if (!bs_find_cell(column, row, &cell)) {
        return;
    }
    column = cell.column;
    const uint8_t *at = bs_row_address(cell.chunk, cell.row);
    if (column->layout == BS_SIGNED) {
        bs_put_signed(out, bs_load_signed(at, column->width, column->swap));
    } else if (column->layout == BS_UNSIGNED) {
        bs_put_unsigned(out, bs_load(at, column->width, column->swap), 1);
    } else if (column->layout == BS_FLOAT) {
        put_float(out, bs_bits_double(bs_load(at, 8, column->swap)));
    } else {
        put_text(out, bs_cell_text(cell), task->escapes_formulas);
    }
}

static const bs_column *column_at(const writing *task, Py_ssize_t at) {
    return &((ColumnObject *)PyTuple_GET_ITEM(task->columns, at))->column;
}

static void put_lines(void *context) {
    writing *task = context;
    Py_ssize_t count = PyTuple_GET_SIZE(task->columns);
    for (int64_t row = 0; count && row < column_at(task, 0)->rows; row++) {
        int64_t start = task->out.size;
        for (Py_ssize_t at = 0; at < count; at++) {
            bs_put(&task->out, ",", at > 0);
            put_cell(task, column_at(task, at), row);
        }
        bs_put_words(&task->out, task->out.size > start ? "\n" : "\"\"\n");
    }
}

/* csv_lines(a tuple of Columns, each of integers, doubles or UTF-8, of one length,
 * escapes_formulas) -> str */
static PyObject *csv_lines(PyObject *module, PyObject *args) {
    writing task = {0};
    if (!PyArg_ParseTuple(args, "O!p", &PyTuple_Type, &task.columns, &task.escapes_formulas)) {
        return NULL;
    }
    bs_status status = bs_guarded(put_lines, &task);
    PyObject *lines =
        status == BS_OK ? PyUnicode_DecodeUTF8((const char *)task.out.bytes,
                                               (Py_ssize_t)task.out.size, "surrogatepass")
                        : raise_status(PyModule_GetState(module), status,
                                       ((ColumnObject *)PyTuple_GET_ITEM(task.columns, 0))->label);
    bs_buffer_clear(&task.out);
    return lines;
}

PyMethodDef csv_functions[] = {{"csv_lines", csv_lines, METH_VARARGS, NULL}, {0}};
