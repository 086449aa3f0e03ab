/* Every number maps to a code: a uint64 that rises with the row in a sorted column.
 *
 * Signed integers, times and floats sit around the middle of the range. NaN and NaT take the top
 * code in both directions, and -0.0 shares the code of 0.0. */
#ifndef BS_CODE_H
#define BS_CODE_H

#include "base/compiler.h"

#define BS_SIGN (UINT64_C(1) << 63)
#define BS_NAN_CODE UINT64_MAX
#define BS_ZERO_CODE (BS_SIGN - 1) /* of a float or a time */

/* How a number is stored: name, is a float, width, is byte-swapped. */
#define BS_FORMS(X)                                                                                \
    X(int8, false, 1, false)                                                                       \
    X(int16, false, 2, false)                                                                      \
    X(int32, false, 4, false)                                                                      \
    X(int64, false, 8, false)                                                                      \
    X(float16, true, 2, false)                                                                     \
    X(float32, true, 4, false)                                                                     \
    X(float64, true, 8, false)                                                                     \
    X(int16_swapped, false, 2, true)                                                               \
    X(int32_swapped, false, 4, true)                                                               \
    X(int64_swapped, false, 8, true)                                                               \
    X(float16_swapped, true, 2, true)                                                              \
    X(float32_swapped, true, 4, true)                                                              \
    X(float64_swapped, true, 8, true)

#define BS_FORM_ID(name, is_float, width, swap) BS_FORM_##name,
typedef enum { BS_FORMS(BS_FORM_ID) BS_FORM_COUNT } bs_form_id;

/* Kernels take this as a constant, so that each form compiles to its own loop. */
typedef struct {
    bool is_float;
    int64_t width;
    bool swap;
} bs_form;

/* An integer's code is (((stored >> shift) & mask) ^ flip) + bias. A float's uses only flip. */
typedef struct {
    uint64_t shift, mask, flip, bias;
} bs_coding;

BS_INLINE uint64_t bs_double_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

BS_INLINE double bs_bits_double(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

BS_INLINE uint64_t bs_float_code(uint64_t bits) {
    uint64_t magnitude = bits & ~BS_SIGN;
    uint64_t negative = -(bits >> 63);
    uint64_t is_nan = -(uint64_t)((int64_t)magnitude > INT64_C(0x7FF0000000000000));
    return ((magnitude ^ negative) - negative + BS_ZERO_CODE) | is_nan;
}

BS_INLINE double bs_code_float(uint64_t code) {
    return bs_bits_double(code < BS_ZERO_CODE ? (BS_ZERO_CODE - code) | BS_SIGN
                                              : (code - BS_ZERO_CODE) - (code == BS_NAN_CODE));
}

/* The bits of the double that equals a stored float. */
BS_INLINE uint64_t bs_widen_float(uint64_t stored, int64_t width) {
    if (width == 2) {
        uint64_t magnitude = stored & 0x7FFF;
        uint64_t bits = magnitude < 0x400    ? bs_double_bits((double)(int32_t)magnitude * 0x1p-24)
                        : magnitude < 0x7C00 ? (magnitude + (1008 << 10)) << 42
                                             : (magnitude | 0x1FFC00) << 42;
        return bits | (stored >> 15 << 63);
    }
    if (width == 4) {
        uint32_t bits = (uint32_t)stored;
        float value;
        memcpy(&value, &bits, sizeof value);
        return bs_double_bits(value);
    }
    return stored;
}

BS_INLINE uint64_t bs_code_at(const uint8_t *at, bs_form form, bs_coding coding) {
    uint64_t stored = bs_load(at, form.width, form.swap);
    if (form.is_float) {
        return bs_float_code(bs_widen_float(stored, form.width) ^ coding.flip);
    }
    return (((stored >> coding.shift) & coding.mask) ^ coding.flip) + coding.bias;
}

#endif
