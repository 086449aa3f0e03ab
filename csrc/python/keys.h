/* Reads the keys that a caller passes: scalars, lists and arrays, for each part of a key. */
#ifndef BS_PYTHON_KEYS_H
#define BS_PYTHON_KEYS_H

#include "python/core.h"

#include "search/answer.h"

/* Which Python objects a column takes as they are. All others go through its adapt function. */
#define BS_KEY_FAMILIES(X)                                                                         \
    X(NUMBERS) X(STRINGS) X(DIGESTS) X(TIMES) X(DECIMALS) X(ADDRESSES) X(ADAPTED)
#define BS_FAMILY_ID(name) BS_##name,
typedef enum { BS_KEY_FAMILIES(BS_FAMILY_ID) } key_family;

/* From the tuple (Column, family, adapt), which must outlive it. adapt(object) returns None for a
 * null, (value, excess) for one key, or (array, list or Column, shape, multiply, divide). */
typedef struct {
    const bs_column *column;
    key_family family;
    PyObject *adapt, *label;
    bool round_floats;
    /* For BS_TIMES, from the adapt object's `clock`. */
    PyArray_Descr *dtype;
    bool is_zoned;
    int64_t ticks_a_second; /* 0 where a datetime has to be adapted */
    int64_t scale;          /* for BS_DECIMALS, which have 16 bytes */
} key_target;

bool parse_target(core_state *state, PyObject *tuple, bool round_floats, key_target *target);

typedef struct {
    uint64_t code;
    bs_text text;
    double excess;
    uint8_t wide[16]; /* where the bytes of a decimal or an address lie */
} one_key;

/* False, with no exception, for an object that the target does not take as it is. */
bool read_plain_key(const key_target *target, PyObject *object, bool descending, one_key *key);

/* A time of just the target's unit and kind of zone, as a count of that unit. */
bool read_ticks(const key_target *target, PyObject *object, int64_t *ticks);

bool read_decimal(const key_target *target, PyObject *object, one_key *key);

BS_INLINE bs_values values_of_key(const key_target *target, one_key *key) {
    bool is_wide = bs_values_of(target->column)->layout == BS_WIDE_SIGNED;
    return (bs_values){bs_is_number(target->column) ? &key->code : NULL, &key->text,
                       key->excess != 0 ? &key->excess : NULL,
                       is_wide ? BS_AS_SIGNED_LITTLE : BS_AS_BYTES};
}

typedef struct {
    one_key key;
    bs_column column;
    bs_chunk chunk;
    void *converted;
} part_storage;

typedef struct {
    bs_keys keys;
    int source_count;
    int dimensions; /* 0 for one key, and -1 until a part that is an array has been read */
    npy_intp shape[NPY_MAXDIMS];
    PyObject *kept; /* a list of what the sources point into */
    bs_key_source sources[BS_MAX_PARTS + 1];
    part_storage storage[BS_MAX_PARTS + 1];
} key_set;

/* A set points into itself, so it cannot be moved. Clear it even after a failure. */
void key_set_init(key_set *set);
bool key_set_add(core_state *state, key_set *set, const key_target *target, PyObject *object,
                 bool descending);
void key_set_clear(key_set *set);

#endif
