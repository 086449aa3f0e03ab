/* The keys being looked up, converted to the terms of the column that they are compared with. */
#ifndef BS_KEYS_H
#define BS_KEYS_H

#include <math.h>

#include "search/column.h"

#define BS_MAX_PARTS 16
#define BS_BATCH 256

/* A key that no stored value can equal is the nearest such value plus an excess, in the column's
 * units and direction. This excess marks a null key, which sorts last and matches nothing. */
#define BS_ABSENT ((double)NAN)

/* One part of a run of keys. Numbers fill codes, and the rest fill texts. */
typedef struct {
    uint64_t *codes;
    bs_text *texts;
    double *excess; /* NULL where all are 0 */
    bs_encoding encoding;
} bs_values;

BS_INLINE double bs_excess(const bs_values *values, int64_t i) {
    return values->excess ? values->excess[i] : 0;
}

/* Whether a key goes after the rows that hold its nearest value. */
BS_INLINE bool bs_goes_after(double excess, bool right_side) {
    return excess != 0 ? !(excess < 0) : right_side;
}

/* Where one part of the keys comes from: a column, or values that are converted already. */
typedef struct {
    const bs_column *column;
    int64_t multiply, divide; /* from the column's time unit to the target's; one of them is 1 */
    bool round_floats;        /* to the width of a float target */
    bs_values values;
    bool repeated; /* one value stands for every key */
} bs_key_source;

typedef struct {
    union {
        uint64_t codes[BS_BATCH];
        bs_text texts[BS_BATCH];
    };
    double excess[BS_BATCH];
    uint8_t recoded[32 * BS_BATCH];
} bs_key_room;

/* Up to BS_BATCH keys: those from first on, or those numbered in subset from first on. */
bs_values bs_read_keys(const bs_key_source *source, const bs_column *target, bool descending,
                       const int64_t *subset, int64_t first, int64_t count, bs_key_room *room);

typedef struct {
    uint64_t code;
    double excess;
} bs_number;

BS_INLINE bs_number bs_convert_integer(uint64_t code, bs_layout layout, bs_layout wanted) {
    if (layout == wanted) {
        return (bs_number){code, 0};
    }
    if (layout == BS_SIGNED) {
        return code < BS_SIGN ? (bs_number){0, -(double)(BS_SIGN - code)}
                              : (bs_number){code - BS_SIGN, 0};
    }
    return code < BS_SIGN ? (bs_number){code + BS_SIGN, 0}
                          : (bs_number){UINT64_MAX, (double)(code - BS_SIGN + 1)};
}

/* A number, given as its ascending code in some layout, in the ascending terms of the target. */
bs_number bs_convert_number(uint64_t code, bs_layout layout, const bs_column *target,
                            bool round_floats);

/* From ascending terms to descending ones. */
BS_INLINE bs_number bs_reverse_number(bs_number number, const bs_column *target) {
    uint64_t code = isnan(number.excess) ? BS_NAN_CODE : ~number.code - bs_has_nan(target);
    return (bs_number){code, -number.excess};
}

#endif
