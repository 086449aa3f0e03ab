/* DECIMAL: big-endian groups of nine digits, with a shorter group at each end. The top bit is set
 * for a positive number, and a negative one has every bit inverted. */
#include "binlog/values.h"

#define GROUP 9
#define MOST_DIGITS 81
#define MOST_GROUPS (MOST_DIGITS / GROUP + 2)

static const uint32_t powers[] = {1,      10,      100,      1000,      10000,
                                  100000, 1000000, 10000000, 100000000, 1000000000};

typedef struct {
    bool negative;
    int count, whole_count;
    uint32_t groups[MOST_GROUPS];
    int digits[MOST_GROUPS];
} decimal;

BS_INLINE void read_group(bs_span *stored, int64_t digits, decimal *number) {
    static const int64_t sizes[] = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};
    int64_t bits = 8 * sizes[digits];
    uint64_t group = bl_big(bl_take(stored, sizes[digits]));
    if (number->count == 0) {
        number->negative = !(group >> (bits - 1));
        group ^= UINT64_C(1) << (bits - 1);
    }
    group ^= number->negative ? (UINT64_C(1) << bits) - 1 : 0;
    if (group >= powers[digits]) {
        bl_refuse(stored, "a decimal holds what no server stores");
    }
    number->groups[number->count] = (uint32_t)group;
    number->digits[number->count++] = (int)digits;
}

static void read_decimal(bs_span stored, int64_t precision, int64_t scale, decimal *number) {
    if (scale > precision || precision > MOST_DIGITS) {
        bl_refuse(&stored, "a decimal has an impossible precision");
    }
    number->count = 0;
    number->negative = false;
    for (int64_t left = precision - scale; left; left = (left - 1) / GROUP * GROUP) {
        read_group(&stored, (left - 1) % GROUP + 1, number);
    }
    number->whole_count = number->count;
    for (int64_t left = scale; left > 0; left -= GROUP) {
        read_group(&stored, bs_min(left, GROUP), number);
    }
}

void bl_put_decimal(bs_buffer *out, bs_span stored, int64_t precision, int64_t scale) {
    decimal number;
    read_decimal(stored, precision, scale, &number);
    bs_put(out, "-", number.negative);
    int64_t start = out->size;
    for (int i = 0; i < number.whole_count; i++) {
        bs_put_unsigned(out, number.groups[i], out->size > start ? GROUP : 0);
    }
    bs_put(out, "0", out->size == start);
    bs_put(out, ".", scale > 0);
    for (int i = number.whole_count; i < number.count; i++) {
        bs_put_unsigned(out, number.groups[i], number.digits[i]);
    }
}

BS_INLINE void store_limbs(uint8_t *out, int count, const decimal *number) {
    uint32_t limbs[8] = {0};
    for (int i = 0; i < number->count; i++) {
        uint64_t carry = number->groups[i];
        for (int limb = 0; limb < count; limb++, carry >>= 32) {
            carry += (uint64_t)limbs[limb] * powers[number->digits[i]];
            limbs[limb] = (uint32_t)carry;
        }
    }
    uint64_t carry = number->negative;
    for (int limb = 0; limb < count; limb++, carry >>= 32) {
        carry += number->negative ? ~limbs[limb] : limbs[limb];
        limbs[limb] = (uint32_t)carry;
    }
    for (int limb = 0; limb < count; limb++) {
        memcpy(out + sizeof *limbs * (size_t)(BS_BIG_ENDIAN ? count - 1 - limb : limb),
               &limbs[limb], sizeof *limbs);
    }
}

void bl_store_decimal(uint8_t *out, int64_t width, bs_span stored, int64_t precision,
                      int64_t scale) {
    decimal number;
    read_decimal(stored, precision, scale, &number);
    if (width == 16) {
        store_limbs(out, 4, &number);
    } else {
        store_limbs(out, 8, &number);
    }
}
