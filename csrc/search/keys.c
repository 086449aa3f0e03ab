#include "search/keys.h"

static const bs_number absent = {BS_NAN_CODE, BS_ABSENT};

static bs_layout number_layout(const bs_column *column) {
    bs_layout layout = bs_values_of(column)->layout;
    return layout == BS_BIT ? BS_UNSIGNED : layout;
}

static bs_number exact_float(double value) {
    return (bs_number){bs_float_code(bs_double_bits(value)), 0};
}

/* A finite key never becomes an infinity: it stays a miss beyond the finite values. */
static double round_to_width(double value, int64_t width) {
    if (width == 4) {
        return fabs(value) < 0x1.ffffffp127 ? (double)(float)value : value;
    }
    if (width == 2 && fabs(value) < 65520) {
        int exponent;
        (void)frexp(value, &exponent);
        double step = ldexp(1, (int)bs_max(exponent - 11, -24));
        return nearbyint(value / step) * step;
    }
    return value;
}

static bs_number float_as_integer(double value, bs_layout layout) {
    double lowest = layout == BS_UNSIGNED ? 0 : -0x1p63;
    double beyond = layout == BS_UNSIGNED ? 0x1p64 : 0x1p63;
    if (isnan(value)) {
        return absent;
    }
    if (value < lowest) {
        return (bs_number){0, value - lowest};
    }
    if (value >= beyond) {
        return (bs_number){UINT64_MAX, value - beyond + 1};
    }
    double whole = trunc(value); /* unlike floor, this leaves an exact difference */
    uint64_t code = layout == BS_UNSIGNED ? (uint64_t)whole : (uint64_t)(int64_t)whole ^ BS_SIGN;
    return (bs_number){code, value - whole};
}

static bs_number integer_as_float(uint64_t magnitude, bool negative) {
    double nearest = (double)magnitude;
    uint64_t back = nearest < 0x1p64 ? (uint64_t)nearest : 0;
    double excess = (double)(int64_t)(magnitude - back);
    bs_number number = exact_float(negative ? -nearest : nearest);
    number.excess = negative ? -excess : excess;
    return number;
}

bs_number bs_convert_number(uint64_t code, bs_layout layout, const bs_column *target,
                            bool round_floats) {
    bs_layout wanted = number_layout(target);
    if (layout == BS_FLOAT) {
        double value = bs_code_float(code);
        if (wanted != BS_FLOAT) {
            return float_as_integer(value, wanted);
        }
        return exact_float(round_floats ? round_to_width(value, bs_values_of(target)->width)
                                        : value);
    }
    if (wanted == BS_FLOAT) {
        bool negative = layout == BS_SIGNED && code < BS_SIGN;
        uint64_t value = layout == BS_SIGNED ? code - BS_SIGN : code;
        return integer_as_float(negative ? -value : value, negative);
    }
    if (wanted == BS_TIME) {
        return (bs_number){code - 1, 0}; /* a signed count of the target's own unit */
    }
    return bs_convert_integer(code, layout, wanted);
}

static bs_number rescale_time(uint64_t code, const bs_key_source *source) {
    int64_t count = (int64_t)(code - BS_ZERO_CODE);
    int64_t scaled;
    if (code == BS_NAN_CODE) {
        return (bs_number){code, 0};
    }
    if (__builtin_mul_overflow(count, source->multiply, &scaled) || scaled == INT64_MIN) {
        double beyond = fmax(fabs((double)count * (double)source->multiply) - 0x1p63, 1);
        return count < 0 ? (bs_number){0, -beyond} : (bs_number){BS_NAN_CODE - 1, beyond};
    }
    if (source->divide == 1) {
        return (bs_number){(uint64_t)scaled + BS_ZERO_CODE, 0};
    }
    return (bs_number){(uint64_t)(scaled / source->divide) + BS_ZERO_CODE,
                       (double)(scaled % source->divide) / (double)source->divide};
}

BS_INLINE int64_t key_number(const int64_t *subset, int64_t i) { return subset ? subset[i] : i; }

static bool same_terms(const bs_key_source *source, const bs_column *target) {
    bs_layout layout = number_layout(source->column);
    bool rounds = layout == BS_FLOAT && source->round_floats &&
                  bs_values_of(source->column)->width > bs_values_of(target)->width;
    return layout == number_layout(target) && !rounds && source->multiply == source->divide;
}

/* Signed keys on an unsigned column, or the reverse, mostly fit as they are. */
static bool adopt_signedness(uint64_t *codes, int64_t count, bs_layout layout, bool descending) {
    uint64_t fitting = layout == BS_SIGNED ? BS_SIGN : 0;
    uint64_t misfits = 0;
    for (int64_t i = 0; i < count; i++) {
        misfits |= codes[i] ^ fitting;
    }
    if (misfits & BS_SIGN) {
        return false;
    }
    uint64_t flip = descending ? ~BS_SIGN : BS_SIGN;
    for (int64_t i = 0; i < count; i++) {
        codes[i] ^= flip;
    }
    return true;
}

/* Turns ascending codes of the source into the target's. Returns whether it wrote an excess. */
static bool convert_codes(const bs_key_source *source, const bs_column *target, bool descending,
                          int64_t count, bs_key_room *room) {
    bs_layout layout = number_layout(source->column);
    if (!bs_has_nan(source->column) && !bs_has_nan(target) &&
        adopt_signedness(room->codes, count, layout, descending)) {
        return false;
    }
    for (int64_t i = 0; i < count; i++) {
        bs_number number = layout == BS_TIME ? rescale_time(room->codes[i], source)
                                             : bs_convert_number(room->codes[i], layout, target,
                                                                 source->round_floats);
        number = descending ? bs_reverse_number(number, target) : number;
        room->codes[i] = number.code;
        room->excess[i] = number.excess;
    }
    return true;
}

static bs_values read_numbers(const bs_key_source *source, const bs_column *target, bool descending,
                              const int64_t *subset, int64_t first, int64_t count,
                              bs_key_room *room) {
    const bs_column *column = source->column;
    bool same = same_terms(source, target);
    bs_cell cell;
    if (subset) {
        for (int64_t i = 0; i < count; i++) {
            bool valid = bs_find_cell(column, subset[first + i], &cell);
            room->codes[i] = valid ? bs_cell_code(cell, same && descending) : 0;
        }
    } else {
        bs_read_codes(column, same && descending, first, count, room->codes);
        if (first + count < column->rows && column->dense) { /* arrives while these are sought */
            bs_fetch(bs_row_address(bs_chunk_of(column, first + count), first + count),
                     count * column->width);
        }
    }
    bool inexact = !same && convert_codes(source, target, descending, count, room);
    for (int64_t i = 0; column->nullable && i < count; i++) {
        if (!bs_find_cell(column, key_number(subset, first + i), &cell)) {
            room->codes[i] = absent.code;
            room->excess[i] = absent.excess;
        } else if (!inexact) {
            room->excess[i] = 0;
        }
    }
    return (bs_values){.codes = room->codes,
                       .excess = inexact || column->nullable ? room->excess : NULL};
}

/* Turns the keys into UTF-8 once, and not at every comparison. False if they do not fit. */
static bool recode(bs_key_room *room, bs_encoding encoding, int64_t count) {
    bs_text recoded[BS_BATCH];
    int64_t left = sizeof room->recoded;
    for (int64_t i = 0; i < count && left >= 0; i++) {
        uint8_t *next = room->recoded + sizeof room->recoded - left;
        recoded[i] = (bs_text){next, bs_text_read(room->texts[i], encoding, 0, next, left)};
        left -= recoded[i].size;
    }
    if (left >= 0) {
        memcpy(room->texts, recoded, (size_t)count * sizeof *recoded);
    }
    return left >= 0;
}

static bs_values read_texts(const bs_column *column, const bs_column *target, const int64_t *subset,
                            int64_t first, int64_t count, bs_key_room *room) {
    bool strip = bs_values_of(target)->layout == BS_PADDED && column->encoding == BS_AS_BYTES;
    for (int64_t i = 0; i < count; i++) {
        bs_cell cell;
        bool valid = bs_find_cell(column, key_number(subset, first + i), &cell);
        bs_text text = valid ? bs_cell_text(cell) : (bs_text){0};
        BS_PREFETCH(text.bytes);
        room->texts[i] = strip ? bs_strip_padding(text, 1) : text;
        room->excess[i] = valid ? 0 : BS_ABSENT;
    }
    bool is_recoded = bs_values_of(column)->layout == BS_UCS4 && target->encoding == BS_AS_BYTES &&
                      recode(room, column->encoding, count);
    return (bs_values){.texts = room->texts,
                       .excess = column->nullable ? room->excess : NULL,
                       .encoding = is_recoded ? BS_AS_BYTES : column->encoding};
}

static bs_values pick_values(const bs_key_source *source, const int64_t *subset, int64_t first,
                             int64_t count, bs_key_room *room) {
    const bs_values *all = &source->values;
    for (int64_t i = 0; i < count; i++) {
        int64_t key = source->repeated ? 0 : key_number(subset, first + i);
        if (all->codes) {
            room->codes[i] = all->codes[key];
        } else {
            room->texts[i] = all->texts[key];
        }
        room->excess[i] = bs_excess(all, key);
    }
    return (bs_values){room->codes, room->texts, room->excess, all->encoding};
}

bs_values bs_read_keys(const bs_key_source *source, const bs_column *target, bool descending,
                       const int64_t *subset, int64_t first, int64_t count, bs_key_room *room) {
    if (!source->column) {
        return pick_values(source, subset, first, count, room);
    }
    if (bs_is_number(target)) {
        return read_numbers(source, target, descending, subset, first, count, room);
    }
    return read_texts(source->column, target, subset, first, count, room);
}
