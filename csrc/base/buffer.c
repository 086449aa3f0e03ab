#include "base/buffer.h"

#include <math.h>
#include <stdio.h>

#include "base/status.h"

#define MOST_PLAIN_DIGITS 15 /* on either side of the point; MySQL's rule */

void bs_buffer_grow(bs_buffer *buffer, int64_t more) {
    int64_t capacity = bs_max(2 * buffer->capacity, buffer->size + more + 256);
    uint8_t *grown = realloc(buffer->bytes, (size_t)capacity);
    if (!grown) {
        bs_abort(BS_NO_MEMORY);
    }
    buffer->bytes = grown;
    buffer->capacity = capacity;
}

void bs_buffer_clear(bs_buffer *buffer) {
    free(buffer->bytes);
    *buffer = (bs_buffer){0};
}

void bs_put_unsigned(bs_buffer *buffer, uint64_t number, int digits) {
    enum { ROOM = 24 };
    char text[2 * ROOM] = {0}; /* so that the copy can have a constant size */
    int count = 0;
    for (; number >= 10000; number /= 10000) { /* these divisions need not wait for each other */
        unsigned four = (unsigned)(number % 10000);
        count += 4;
        char *at = text + ROOM - count;
        at[0] = (char)('0' + four / 1000);
        at[1] = (char)('0' + four / 100 % 10);
        at[2] = (char)('0' + four / 10 % 10);
        at[3] = (char)('0' + four % 10);
    }
    for (; number || count < digits; number /= 10) {
        text[ROOM - ++count] = (char)('0' + number % 10);
    }
    memcpy(bs_extend(buffer, ROOM), text + ROOM - count, ROOM);
    buffer->size -= ROOM - count;
}

void bs_put_signed(bs_buffer *buffer, int64_t number) {
    bs_put(buffer, "-", number < 0);
    bs_put_unsigned(buffer, number < 0 ? -(uint64_t)number : (uint64_t)number, 1);
}

/* Rounds to 15 digits, and then to more, until the error is under half the gap between doubles.
 * From 1e-5 to 1e14, 128 bits hold that exactly. Gives 0 for a power of two, whose gaps differ. */
static uint64_t exact_digits(double number, int *exponent) {
    int power;
    uint64_t mantissa = (uint64_t)(frexp(number, &power) * 0x1p53);
    if (mantissa == UINT64_C(1) << 52) {
        return 0;
    }
    int shift = 53 - power;
    int fewest_places = 14 - (int)floor(log10(number));
    unsigned __int128 half = (unsigned __int128)1 << (shift - 1);
    unsigned __int128 scale = 1;
    for (int places = 0;; places++, scale *= 10) {
        if (places < fewest_places) {
            continue;
        }
        unsigned __int128 scaled = mantissa * scale;
        unsigned __int128 rest = scaled & (2 * half - 1);
        uint64_t digits = (uint64_t)(scaled >> shift);
        bool rounds_up = rest > half || (rest == half && digits % 2);
        if (2 * (rounds_up ? 2 * half - rest : rest) < scale) {
            *exponent = -places;
            return digits + rounds_up;
        }
    }
}

/* The number as digits * 10^exponent. */
static uint64_t shortest_digits(double number, int *exponent) {
    uint64_t digits = number >= 1e-5 && number < 1e14 ? exact_digits(number, exponent) : 0;
    if (digits) {
        return digits;
    }
    char text[40];
    int places = isnormal(number) ? 13 : -1;
    do {
        (void)snprintf(text, sizeof text, "%.*e", ++places, number);
    } while (places < 16 && strtod(text, NULL) != number);
    const char *at = text;
    for (; *at != 'e'; at++) { /* the locale chooses the decimal mark */
        digits = *at >= '0' && *at <= '9' ? 10 * digits + (uint64_t)(*at - '0') : digits;
    }
    *exponent = (int)strtol(at + 1, NULL, 10) - places;
    return digits;
}

static void insert_point(bs_buffer *buffer, int64_t digits_after) {
    uint8_t *point = bs_extend(buffer, 1) - digits_after;
    memmove(point + 1, point, (size_t)digits_after);
    *point = '.';
}

bool bs_put_short_double(bs_buffer *buffer, double number) {
    double size = fabs(number);
    int64_t millionths = size < 1e9 ? ((int64_t)(size * 2e6) + 1) / 2 : 0;
    if ((double)millionths / 1e6 != size) {
        return false;
    }
    bs_put(buffer, "-", signbit(number) != 0);
    bs_put_unsigned(buffer, (uint64_t)millionths / 1000000, 1);
    bs_put_char(buffer, '.');
    uint32_t fraction = (uint32_t)(millionths % 1000000);
    uint8_t *digits = bs_extend(buffer, 6);
    int zeros = 0;
    for (int at = 5; at >= 0; at--, fraction /= 10) {
        digits[at] = (uint8_t)('0' + fraction % 10);
        zeros += (at > 0) & (zeros == 5 - at) & (fraction % 10 == 0);
    }
    buffer->size -= zeros;
    return true;
}

void bs_put_double(bs_buffer *buffer, double number) {
    if (bs_put_short_double(buffer, number)) {
        return;
    }
    bs_put(buffer, "-", signbit(number) != 0);
    int exponent = 0;
    uint64_t digits = shortest_digits(fabs(number), &exponent);
    for (; digits && digits % 10 == 0; digits /= 10) {
        exponent++;
    }
    int count = 1;
    for (uint64_t rest = digits; rest > 9; rest /= 10) {
        count++;
    }
    int before_point = count + exponent;
    if (before_point <= -MOST_PLAIN_DIGITS || (before_point > MOST_PLAIN_DIGITS && exponent >= 0)) {
        bs_put_unsigned(buffer, digits, 1);
        if (count > 1) {
            insert_point(buffer, count - 1);
        }
        bs_put_char(buffer, 'e');
        bs_put_signed(buffer, before_point - 1);
        return;
    }
    bs_put(buffer, "0000000000000000", bs_max(1 - before_point, 0));
    bs_put_unsigned(buffer, digits, 1);
    bs_put(buffer, "0000000000000000", bs_max(exponent + 1, 0));
    insert_point(buffer, bs_max(-exponent, 1));
}

void bs_put_hex(bs_buffer *buffer, const uint8_t *bytes, int64_t size) {
    uint8_t *out = bs_extend(buffer, 2 * size);
    for (int64_t i = 0; i < size; i++) {
        out[2 * i] = (uint8_t)"0123456789abcdef"[bytes[i] >> 4];
        out[2 * i + 1] = (uint8_t)"0123456789abcdef"[bytes[i] & 15];
    }
}

void bs_put_json_string(bs_buffer *out, const void *utf8, int64_t size) {
    const uint8_t *bytes = utf8;
    bs_put_char(out, '"');
    int64_t done = 0;
    uint8_t has_escapes = 0;
    for (int64_t i = 0; i < size; i++) { /* with no branch, this becomes vectors */
        has_escapes |= (bytes[i] < ' ') | (bytes[i] == '"') | (bytes[i] == '\\');
    }
    for (int64_t i = 0; has_escapes && i < size; i++) {
        uint8_t letter = bytes[i];
        if (letter >= ' ' && letter != '"' && letter != '\\') {
            continue;
        }
        static const char named[] = "\"\\\b\f\n\r\t";
        const char *found = memchr(named, letter, sizeof named - 1);
        bs_put(out, bytes + done, i - done);
        bs_put_char(out, '\\');
        bs_put(out, found ? &"\"\\bfnrt"[found - named] : "u00", found ? 1 : 3);
        bs_put_hex(out, &letter, !found);
        done = i + 1;
    }
    if (done < size) { /* an empty buffer's bytes are NULL */
        bs_put(out, bytes + done, size - done);
    }
    bs_put_char(out, '"');
}
