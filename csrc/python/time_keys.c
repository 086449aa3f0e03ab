/* The times that need no conversion by Python. */
#include "python/keys.h"

#include <datetime.h>
#include <numpy/arrayscalars.h>

#include "binlog/values.h"

#define MICROSECONDS 1000000

static bool read_datetime(const key_target *target, PyObject *time, int64_t *ticks) {
    PyObject *zone = target->is_zoned ? PyDateTime_TimeZone_UTC : Py_None;
    if (PyDateTime_DATE_GET_TZINFO(time) != zone) {
        return false;
    }
    bl_moment day = {.year = PyDateTime_GET_YEAR(time),
                     .month = PyDateTime_GET_MONTH(time),
                     .day = PyDateTime_GET_DAY(time)};
    int64_t hours = 24 * bl_days_of(&day) + PyDateTime_DATE_GET_HOUR(time);
    int64_t minutes = 60 * hours + PyDateTime_DATE_GET_MINUTE(time);
    int64_t seconds = 60 * minutes + PyDateTime_DATE_GET_SECOND(time);
    int64_t fraction = PyDateTime_DATE_GET_MICROSECOND(time) * target->ticks_a_second;
    return fraction % MICROSECONDS == 0 &&
           !__builtin_mul_overflow(seconds, target->ticks_a_second, ticks) &&
           !__builtin_add_overflow(*ticks, fraction / MICROSECONDS, ticks);
}

bool read_ticks(const key_target *target, PyObject *object, int64_t *ticks) {
    if (Py_IS_TYPE(object, target->dtype->typeobj)) {
        const PyDatetimeScalarObject *time = (PyDatetimeScalarObject *)object;
        const PyArray_DatetimeMetaData *unit =
            &((PyArray_DatetimeDTypeMetaData *)PyDataType_C_METADATA(target->dtype))->meta;
        *ticks = time->obval;
        return !target->is_zoned && time->obmeta.base == unit->base &&
               time->obmeta.num == unit->num;
    }
    return target->ticks_a_second && PyDateTime_CheckExact(object) &&
           read_datetime(target, object, ticks);
}

bool prepare_time_keys(void) { return (PyDateTime_IMPORT) != NULL; }
