#include "python/keys.h"

#include <numpy/arrayscalars.h>

#include "formats/address.h"

bool parse_target(core_state *state, PyObject *tuple, bool round_floats, key_target *target) {
    ColumnObject *column;
    int family;
    if (!PyArg_Parse(tuple, "(O!iO)", state->column_type, &column, &family, &target->adapt)) {
        return false;
    }
    target->column = &column->column;
    target->label = column->label;
    target->family = (key_family)family;
    target->round_floats = round_floats;
    if (family == BS_DECIMALS) {
        PyObject *scale = PyObject_GetAttrString(target->adapt, "scale");
        target->scale = scale ? PyLong_AsLongLong(scale) : 0;
        Py_XDECREF(scale);
        return !PyErr_Occurred();
    }
    if (family != BS_TIMES) {
        return true;
    }
    int is_zoned = 0;
    long long ticks_a_second = 0;
    PyObject *clock = PyObject_GetAttrString(target->adapt, "clock"); /* which keeps its dtype */
    bool fine = clock && PyArg_Parse(clock, "(O!pL)", &PyArrayDescr_Type, &target->dtype, &is_zoned,
                                     &ticks_a_second);
    Py_XDECREF(clock);
    target->is_zoned = is_zoned;
    target->ticks_a_second = ticks_a_second;
    return fine;
}

BS_INLINE bool read_integer(PyObject *integer, uint64_t *code, bs_layout *layout) {
    int overflow;
    *code = (uint64_t)PyLong_AsLongLongAndOverflow(integer, &overflow) ^ BS_SIGN;
    *layout = overflow ? BS_UNSIGNED : BS_SIGNED;
    if (overflow > 0) {
        *code =
            sizeof(long) == 8 ? PyLong_AsUnsignedLong(integer) : PyLong_AsUnsignedLongLong(integer);
        if (*code == UINT64_MAX && PyErr_Occurred()) {
            PyErr_Clear();
            return false;
        }
    }
    return overflow >= 0;
}

BS_INLINE bool read_number(PyObject *object, uint64_t *code, bs_layout *layout) {
    if (PyLong_Check(object)) {
        return read_integer(object, code, layout);
    }
    if (PyFloat_Check(object) || PyArray_IsScalar(object, Float)) {
        *code = bs_float_code(bs_double_bits(PyFloat_AsDouble(object)));
        *layout = BS_FLOAT;
        return true;
    }
    if (!PyArray_IsScalar(object, Integer) || PyArray_IsScalar(object, Timedelta)) {
        return false;
    }
    PyObject *integer = PyNumber_Index(object);
    if (!integer) {
        PyErr_Clear();
        return false;
    }
    bool fits = read_integer(integer, code, layout);
    Py_DECREF(integer);
    return fits;
}

BS_INLINE void convert_code(const key_target *target, uint64_t code, bs_layout layout,
                            double excess, bool round_floats, bool descending, one_key *key) {
    bs_layout wanted = target->column->dictionary ? BS_LAYOUT_COUNT : target->column->layout;
    bs_number number = layout == BS_FLOAT || wanted > BS_SIGNED
                           ? bs_convert_number(code, layout, target->column, round_floats)
                           : bs_convert_integer(code, layout, wanted);
    number.excess += excess;
    number = descending ? bs_reverse_number(number, target->column) : number;
    key->code = number.code;
    key->excess = number.excess;
}

BS_INLINE bool convert_number(const key_target *target, PyObject *object, double excess,
                              bool round_floats, bool descending, one_key *key) {
    uint64_t code;
    bs_layout layout;
    if (!read_number(object, &code, &layout)) {
        return false;
    }
    convert_code(target, code, layout, excess, round_floats, descending, key);
    return true;
}

static bool convert_text(const key_target *target, PyObject *object, one_key *key) {
    const bs_column *column = bs_values_of(target->column);
    Py_ssize_t size;
    const char *bytes;
    if (PyBytes_Check(object)) {
        bytes = PyBytes_AS_STRING(object);
        size = PyBytes_GET_SIZE(object);
    } else if (target->family != BS_STRINGS || !PyUnicode_Check(object)) {
        return false;
    } else if (!(bytes = PyUnicode_AsUTF8AndSize(object, &size))) {
        PyErr_Clear();
        return false;
    }
    key->text = (bs_text){(const uint8_t *)bytes, size};
    key->excess = 0;
    if (column->layout == BS_PADDED || column->layout == BS_UCS4) {
        key->text = bs_strip_padding(key->text, 1);
    }
    bool is_fixed = target->family == BS_DIGESTS || target->family == BS_ADDRESSES;
    return !is_fixed || size == column->width;
}

/* As text, or as the integer of an IPv4 address. */
static bool parse_address(PyObject *object, uint8_t *address) {
    if (PyUnicode_Check(object)) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(object, &size);
        if (!text) {
            PyErr_Clear();
        }
        return text && bs_parse_address((bs_text){(const uint8_t *)text, size}, address);
    }
    uint64_t code;
    bs_layout layout;
    if (!read_number(object, &code, &layout) || layout != BS_SIGNED || (code ^ BS_SIGN) >> 32) {
        return false;
    }
    memcpy(address, bs_ipv4_prefix, BS_IPV4_PREFIX_BYTES);
    for (int i = 0; i < 4; i++) {
        address[BS_ADDRESS_BYTES - 1 - i] = (uint8_t)(code >> 8 * i);
    }
    return true;
}

/* The column holds IPv4 addresses as integers, or any addresses as 16 bytes. */
static bool read_address(const key_target *target, PyObject *object, bool descending,
                         one_key *key) {
    bool is_ipv4 = bs_is_number(target->column);
    if (!parse_address(object, key->wide)) {
        return !is_ipv4 && convert_text(target, object, key);
    }
    if (!is_ipv4) {
        key->text = (bs_text){key->wide, BS_ADDRESS_BYTES};
        key->excess = 0;
        return true;
    }
    uint64_t number = bs_load(key->wide + BS_IPV4_PREFIX_BYTES, 4, !BS_BIG_ENDIAN);
    convert_code(target, number, BS_UNSIGNED, 0, false, descending, key);
    return memcmp(key->wide, bs_ipv4_prefix, BS_IPV4_PREFIX_BYTES) == 0;
}

bool read_plain_key(const key_target *target, PyObject *object, bool descending, one_key *key) {
    if (target->family == BS_NUMBERS) {
        return convert_number(target, object, 0, target->round_floats, descending, key);
    }
    if (target->family == BS_TIMES) {
        int64_t ticks;
        if (!read_ticks(target, object, &ticks)) {
            return false;
        }
        convert_code(target, (uint64_t)ticks ^ BS_SIGN, BS_SIGNED, 0, false, descending, key);
        return true;
    }
    if (target->family == BS_DECIMALS) {
        return read_decimal(target, object, key);
    }
    if (target->family == BS_ADDRESSES) {
        return read_address(target, object, descending, key);
    }
    return target->family != BS_ADAPTED && convert_text(target, object, key);
}

static bool takes_array(const key_target *target, const bs_column *array, PyArray_Descr *dtype) {
    key_family of_addresses = bs_is_number(target->column) ? BS_NUMBERS : BS_DIGESTS;
    switch (target->family == BS_ADDRESSES ? of_addresses : target->family) {
    case BS_NUMBERS:
        return bs_is_number(array) && array->layout != BS_TIME;
    case BS_TIMES:
        return !target->is_zoned && PyArray_EquivTypes(dtype, target->dtype);
    case BS_STRINGS:
        return !bs_is_number(array);
    case BS_DIGESTS:
        return array->layout == BS_FIXED && array->width == bs_values_of(target->column)->width;
    default:
        return false;
    }
}

void key_set_init(key_set *set) {
    set->keys = (bs_keys){.sources = set->sources, .count = 1};
    set->source_count = 0;
    set->dimensions = -1;
    set->kept = NULL;
}

void key_set_clear(key_set *set) {
    while (set->source_count) {
        PyMem_Free(set->storage[--set->source_count].converted);
    }
    Py_CLEAR(set->kept);
}

/* The part that is being read. */
typedef struct {
    core_state *state;
    key_set *set;
    const key_target *target;
    bool descending;
    bs_key_source *source;
    part_storage *storage;
} reading;

/* Takes the reference over. Returns the object, or NULL on any failure. */
static PyObject *keep(key_set *set, PyObject *object) {
    if (object && !set->kept) {
        set->kept = PyList_New(0);
    }
    bool fine = object && set->kept && PyList_Append(set->kept, object) == 0;
    Py_XDECREF(object);
    return fine ? object : NULL;
}

static bool set_shape(const reading *part, int dimensions, const npy_intp *shape) {
    key_set *set = part->set;
    if (set->dimensions >= 0 &&
        (set->dimensions != dimensions || !PyArray_CompareLists(set->shape, shape, dimensions))) {
        PyErr_Format(part->state->ArgumentError, "%S: the arrays in a key must have the same shape",
                     part->target->label);
        return false;
    }
    set->dimensions = dimensions;
    set->keys.count = 1;
    for (int i = 0; i < dimensions; i++) {
        set->shape[i] = shape[i];
        set->keys.count *= shape[i];
    }
    return true;
}

static bool read_adapted_key(const reading *part, PyObject *adapted, one_key *key) {
    const key_target *target = part->target;
    PyObject *value;
    double excess;
    if (adapted == Py_None) {
        *key = (one_key){.code = BS_NAN_CODE, .excess = BS_ABSENT};
        return true;
    }
    if (PyTuple_Check(adapted) && PyTuple_GET_SIZE(adapted) != 2) {
        PyErr_Format(part->state->ArgumentError, "%S: the lists in a key differ in length",
                     target->label);
        return false;
    }
    if (!PyArg_Parse(adapted, "(Od)", &value, &excess)) {
        return false;
    }
    if (bs_is_number(target->column)) {
        if (convert_number(target, value, excess, false, part->descending, key)) {
            return true;
        }
    } else if (convert_text(target, value, key)) {
        key->excess = part->descending ? -excess : excess;
        return keep(part->set, Py_NewRef(value)) != NULL;
    }
    PyErr_Format(PyExc_SystemError, "%R is not in the terms of %S", value, target->label);
    return false;
}

static bool read_items(const reading *part, PyObject *sequence) {
    const key_target *target = part->target;
    /* A tuple cannot change while adapt runs, or while other threads do. */
    PyObject *items = keep(part->set, PySequence_Tuple(sequence));
    if (!items) {
        return false;
    }
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    bool is_number = bs_is_number(target->column);
    size_t each = sizeof(double) + (is_number ? sizeof(uint64_t) : sizeof(bs_text));
    one_key key = {0};
    each += target->family == BS_DECIMALS || target->family == BS_ADDRESSES ? sizeof key.wide : 0;
    double *excess = part->storage->converted = PyMem_Malloc(each * (size_t)count + 1);
    if (!excess) {
        PyErr_NoMemory();
        return false;
    }
    bs_values *values = &part->source->values;
    *values = values_of_key(target, &key);
    values->codes = is_number ? (uint64_t *)(excess + count) : NULL;
    values->texts = (bs_text *)(excess + count);
    bool has_excess = false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        if (!read_plain_key(target, item, part->descending, &key)) {
            PyObject *adapted = PyObject_CallOneArg(target->adapt, item);
            bool fine = adapted && read_adapted_key(part, adapted, &key);
            Py_XDECREF(adapted);
            if (!fine) {
                return false;
            }
        }
        if (key.text.bytes == key.wide) {
            uint8_t *room = (uint8_t *)(values->texts + count) + (size_t)i * sizeof key.wide;
            key.text.bytes = memcpy(room, key.wide, sizeof key.wide);
        }
        if (is_number) {
            values->codes[i] = key.code;
        } else {
            values->texts[i] = key.text;
        }
        excess[i] = key.excess;
        has_excess |= key.excess != 0;
    }
    values->excess = has_excess ? excess : NULL;
    return true;
}

/* 1 when done, 0 for an array that has to be adapted first, -1 with an exception set. */
static int read_array(const reading *part, PyArrayObject *array, bool adapted) {
    if (PyArray_NDIM(array) > 1) {
        array = (PyArrayObject *)keep(part->set, PyArray_Ravel(array, NPY_CORDER));
        if (!array) {
            return -1;
        }
    }
    part_storage *storage = part->storage;
    if (!describe_array(array, &storage->column, &storage->chunk) ||
        !(adapted || takes_array(part->target, &storage->column, PyArray_DESCR(array)))) {
        return 0;
    }
    part->source->column = &storage->column;
    return 1;
}

static bool read_adapted_keys(const reading *part, PyObject *adapted) {
    PyObject *keys;
    PyArray_Dims shape = {0};
    long long multiply;
    long long divide;
    bool fine = PyArg_ParseTuple(adapted, "OO&LL", &keys, PyArray_IntpConverter, &shape, &multiply,
                                 &divide) &&
                set_shape(part, shape.len, shape.ptr);
    PyDimMem_FREE(shape.ptr);
    if (!fine) {
        return false;
    }
    part->source->multiply = multiply;
    part->source->divide = divide;
    if (Py_IS_TYPE(keys, part->state->column_type)) {
        part->source->column = &((ColumnObject *)keys)->column;
        return true;
    }
    int outcome = PyArray_Check(keys) ? read_array(part, (PyArrayObject *)keys, true) : 0;
    return outcome ? outcome > 0 : read_items(part, keys);
}

static bool is_flat_list(PyObject *object) {
    if (!PyList_CheckExact(object)) {
        return false;
    }
    PyObject *first = PySequence_GetItem(object, 0);
    bool flat = !first || !(PyList_Check(first) || PyArray_Check(first));
    PyErr_Clear();
    Py_XDECREF(first);
    return flat;
}

bool key_set_add(core_state *state, key_set *set, const key_target *target, PyObject *object,
                 bool descending) {
    int number = set->source_count++;
    reading part = {state, set, target, descending, &set->sources[number], &set->storage[number]};
    *part.source =
        (bs_key_source){.multiply = 1, .divide = 1, .round_floats = target->round_floats};
    part.storage->converted = NULL;
    one_key *key = &part.storage->key;
    if (PyArray_CheckExact(object) && PyArray_NDIM((PyArrayObject *)object)) {
        PyArrayObject *array = (PyArrayObject *)object;
        int outcome = read_array(&part, array, false);
        if (outcome) {
            return outcome > 0 && set_shape(&part, PyArray_NDIM(array), PyArray_SHAPE(array));
        }
    }
    if (is_flat_list(object)) {
        PyObject *items = keep(set, PySequence_Tuple(object));
        npy_intp count = items ? PyTuple_GET_SIZE(items) : 0;
        return items && set_shape(&part, 1, &count) && read_items(&part, items);
    }
    if (!read_plain_key(target, object, descending, key)) {
        PyObject *adapted = keep(set, PyObject_CallOneArg(target->adapt, object));
        if (adapted && PyTuple_Check(adapted) && PyTuple_GET_SIZE(adapted) == 4) {
            return read_adapted_keys(&part, adapted);
        }
        if (!adapted || !read_adapted_key(&part, adapted, key)) {
            return false;
        }
    }
    part.source->values = values_of_key(target, key);
    part.source->repeated = true;
    return true;
}
