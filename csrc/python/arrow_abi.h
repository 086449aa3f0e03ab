/* The structs of the Arrow C data interface, and capsules that own them.
 *
 * On the Python side a schema is (format, name, metadata, flags, children, dictionary) and an
 * array is (length, null_count, offset, buffer addresses, children, dictionary). */
#ifndef BS_ARROW_ABI_H
#define BS_ARROW_ABI_H

#include "python/core.h"

typedef struct arrow_schema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct arrow_schema **children, *dictionary;
    void (*release)(struct arrow_schema *);
    void *private_data;
} arrow_schema;

typedef struct arrow_array {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct arrow_array **children, *dictionary;
    void (*release)(struct arrow_array *);
    void *private_data;
} arrow_array;

typedef struct arrow_array_stream {
    int (*get_schema)(struct arrow_array_stream *, arrow_schema *);
    int (*get_next)(struct arrow_array_stream *, arrow_array *);
    const char *(*get_last_error)(struct arrow_array_stream *);
    void (*release)(struct arrow_array_stream *);
    void *private_data;
} arrow_array_stream;

/* Each makes a capsule around a zeroed struct, and releases the struct when it is collected. */
PyObject *new_arrow_schema(arrow_schema **contents);
PyObject *new_arrow_array(arrow_array **contents);
PyObject *new_arrow_array_stream(arrow_array_stream **contents);

#endif
