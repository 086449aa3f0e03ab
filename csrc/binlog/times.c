/* Dates and times, in the forms from before and after MySQL 5.6. */
#include "binlog/values.h"

#define MICRO INT64_C(1000000)
#define ERA_DAYS 146097          /* the calendar repeats every 400 years */
#define DAYS_BEFORE_EPOCH 719468 /* from 1 March of the year 0 */

static const int powers[] = {1, 10, 100, 1000, 10000, 100000, 1000000};

/* Years that begin in March end with their leap day, and their months follow a line. */
int64_t bl_days_of(const bl_moment *moment) {
    int64_t year = moment->year - (moment->month < 3);
    int64_t month = (moment->month + 9) % 12;
    return 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + moment->day -
           1 - DAYS_BEFORE_EPOCH;
}

bl_moment bl_moment_of(int64_t microseconds) {
    int64_t seconds = microseconds / MICRO;
    int64_t quarter_days = 4 * (seconds / 86400 + DAYS_BEFORE_EPOCH) + 3;
    int64_t within_century = quarter_days % ERA_DAYS | 3;
    int64_t year = quarter_days / ERA_DAYS * 100 + within_century / 1461;
    int64_t fifth_days = 5 * (within_century % 1461 / 4) + 2;
    int64_t month = fifth_days / 153;
    return (bl_moment){(int)(year + (month > 9)),       (int)((month + 2) % 12 + 1),
                       (int)(fifth_days % 153 / 5 + 1), (int)(seconds / 3600 % 24),
                       (int)(seconds / 60 % 60),        (int)(seconds % 60),
                       (int)(microseconds % MICRO)};
}

bl_moment bl_unpack_moment(uint64_t packed, int64_t microsecond) {
    int months = (int)(packed >> 22 & 0x1FFFF);
    return (bl_moment){months / 13,
                       months % 13,
                       (int)(packed >> 17 & 31),
                       (int)(packed >> 12 & 31),
                       (int)(packed >> 6 & 63),
                       (int)(packed & 63),
                       (int)microsecond};
}

/* Hours, minutes and seconds as bit fields above 24 bits of microseconds, negated as a whole. */
int64_t bl_unpack_duration(int64_t packed) {
    uint64_t size = packed < 0 ? -(uint64_t)packed : (uint64_t)packed;
    uint64_t seconds = (size >> 36 & 0x3FF) * 3600 + (size >> 30 & 63) * 60 + (size >> 24 & 63);
    return ((int64_t)seconds * MICRO + (int64_t)(size & 0xFFFFFF)) * (packed < 0 ? -1 : 1);
}

static void put_clock(bs_buffer *out, uint64_t hour, int minute, int second, int microsecond,
                      int64_t digits) {
    bs_put_unsigned(out, hour, 2);
    bs_put_char(out, ':');
    bs_put_unsigned(out, (uint64_t)minute, 2);
    bs_put_char(out, ':');
    bs_put_unsigned(out, (uint64_t)second, 2);
    if (digits) {
        bs_put_char(out, '.');
        bs_put_unsigned(out, (uint64_t)(microsecond / powers[6 - digits]), (int)digits);
    }
}

void bl_put_moment(bs_buffer *out, const bl_moment *moment, int64_t digits) {
    bs_put_unsigned(out, (uint64_t)moment->year, 4);
    bs_put_char(out, '-');
    bs_put_unsigned(out, (uint64_t)moment->month, 2);
    bs_put_char(out, '-');
    bs_put_unsigned(out, (uint64_t)moment->day, 2);
    if (digits >= 0) {
        bs_put_char(out, ' ');
        put_clock(out, (uint64_t)moment->hour, moment->minute, moment->second, moment->microsecond,
                  digits);
    }
}

void bl_put_duration(bs_buffer *out, int64_t microseconds, int64_t digits) {
    int64_t seconds = llabs(microseconds) / MICRO;
    bs_put(out, "-", microseconds < 0);
    put_clock(out, (uint64_t)seconds / 3600, (int)(seconds / 60 % 60), (int)(seconds % 60),
              (int)(llabs(microseconds) % MICRO), digits);
}

static bool is_real_day(const bl_moment *moment) {
    static const int lengths[] = {0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int year = moment->year;
    bool has_leap_day = moment->month == 2 && year % 4 == 0 && (year % 100 || year % 400 == 0);
    return year && moment->day && moment->day <= lengths[moment->month] + has_leap_day;
}

/* Each byte of a fraction holds two digits. */
BS_INLINE int64_t microseconds_in(uint64_t fraction, int64_t bytes) {
    return (int64_t)fraction * (bytes == 1 ? 10000 : bytes == 2 ? 100 : 1);
}

BS_INLINE int64_t fraction_of(bs_text stored, int64_t whole_bytes) {
    bs_text fraction = bs_text_after(stored, whole_bytes);
    return microseconds_in(bl_big(fraction), fraction.size);
}

static int64_t read_duration(const bl_column *column, bs_text stored) {
    if (column->storage == BL_AS_OLD_TIME) {
        int64_t digits = bl_sign_extend(bl_little(stored), 3);
        return (digits / 10000 * 3600 + digits / 100 % 100 * 60 + digits % 100) * MICRO;
    }
    int64_t fraction_bytes = bs_min(bs_max(stored.size - 3, 0), 3);
    int64_t number = (int64_t)bl_big(stored) - (INT64_C(0x800000) << 8 * fraction_bytes);
    uint64_t size = (uint64_t)llabs(number);
    uint64_t whole = size >> 8 * fraction_bytes;
    int64_t packed = (int64_t)(whole << 24) +
                     microseconds_in(size - (whole << 8 * fraction_bytes), fraction_bytes);
    return bl_unpack_duration(number < 0 ? -packed : packed);
}

BS_INLINE bl_value read_moment(const bl_column *column, bs_text stored) {
    bl_storage storage = column->storage;
    if (storage == BL_AS_DATETIME) {
        uint64_t packed = bl_big((bs_text){stored.bytes, 5});
        return (bl_value){BL_DATETIME, .moment = bl_unpack_moment(packed, fraction_of(stored, 5))};
    }
    uint64_t number =
        storage == BL_AS_TIMESTAMP ? bl_big((bs_text){stored.bytes, 4}) : bl_little(stored);
    if (storage == BL_AS_DATE) {
        bl_moment day = {.year = (int)(number >> 9),
                         .month = (int)(number >> 5 & 15),
                         .day = (int)(number & 31)};
        return (bl_value){BL_DATE, .moment = day};
    }
    if (storage == BL_AS_OLD_DATETIME) {
        int day = (int)(number / MICRO % 1000000000);
        int clock = (int)(number % MICRO);
        return (bl_value){BL_DATETIME,
                          .moment = {day / 10000, day / 100 % 100, day % 100, clock / 10000,
                                     clock / 100 % 100, clock % 100, 0}};
    }
    int64_t since = (int64_t)number * MICRO + fraction_of(stored, 4);
    return (bl_value){BL_TIMESTAMP, .moment = since ? bl_moment_of(since) : (bl_moment){0}};
}

void bl_decode_time(bl_decoder *decoder, const bl_column *column, bs_text stored, bl_value *value) {
    if (column->storage == BL_AS_TIME || column->storage == BL_AS_OLD_TIME) {
        *value = (bl_value){BL_DURATION, .number = read_duration(column, stored)};
        return;
    }
    *value = read_moment(column, stored);
    const bl_moment *moment = &value->moment;
    if (moment->year > 9999 || moment->month > 12 || moment->day > 31 || moment->hour > 23 ||
        moment->minute > 59 || moment->second > 59 || moment->microsecond >= MICRO) {
        bl_refuse(&decoder->cursor.file, "a date holds what no server stores");
    }
    if (!is_real_day(moment)) {
        bs_buffer *out = &decoder->scratch;
        out->size = 0;
        bl_put_moment(out, moment, value->kind == BL_DATE ? -1 : column->scale);
        *value = (bl_value){BL_ODD_DATE, .text = {out->bytes, out->size}};
    }
}
