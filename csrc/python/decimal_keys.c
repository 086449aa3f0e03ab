/* The decimals that need no conversion by Python: short ones, with no more places than the column.
 */
#include "python/keys.h"

#define MOST_DIGITS 38

static bool parse(const char *text, int64_t scale, __int128 *number) {
    bool is_negative = *text == '-';
    int64_t digits = 0;
    int64_t places = -1;
    *number = 0;
    for (text += is_negative; *text; text++) {
        if (*text == '.') {
            places = 0;
        } else if (*text >= '0' && *text <= '9' && ++digits <= MOST_DIGITS) {
            *number = 10 * *number + (*text - '0');
            places += places >= 0;
        } else {
            return false;
        }
    }
    for (places = bs_max(places, 0); places < scale && ++digits <= MOST_DIGITS; places++) {
        *number *= 10;
    }
    *number = is_negative ? -*number : *number;
    return places == scale;
}

bool read_decimal(const key_target *target, PyObject *object, one_key *key) {
    bool is_plain =
        strcmp(Py_TYPE(object)->tp_name, "decimal.Decimal") == 0 || PyLong_CheckExact(object);
    PyObject *text = is_plain ? PyObject_Str(object) : NULL;
    const char *letters = text ? PyUnicode_AsUTF8(text) : NULL;
    __int128 number;
    bool fits = letters && parse(letters, target->scale, &number);
    Py_XDECREF(text);
    if (!letters) {
        PyErr_Clear();
    }
    for (size_t i = 0; fits && i < sizeof key->wide; i++) {
        key->wide[i] = (uint8_t)((unsigned __int128)number >> 8 * i);
    }
    key->text = (bs_text){key->wide, sizeof key->wide};
    key->excess = 0;
    return fits;
}
