/* Walks the row changes of chosen transactions, and hands each to a sink. */
#ifndef BL_ROWS_H
#define BL_ROWS_H

#include "binlog/scan.h"
#include "binlog/values.h"

#define BL_KNOWN_MAPS 64

/* A transaction to read. One that XA prepared lies elsewhere than the commit that it counts as. */
typedef struct {
    bl_transaction transaction;
    int64_t epoch; /* the host's version of the schema */
    int64_t file, position;
} bl_item;

/* The events of one transaction, counted from 0, that it rolled back to a savepoint. */
typedef struct {
    int64_t start, first, stop;
} bl_skip;

typedef enum { BL_INSERTED, BL_UPDATED, BL_DELETED } bl_operation;

/* What foreign keys did when rows changed. From MySQL 9.6, the rows that they change are logged. */
typedef enum { BL_KEYS_IGNORED, BL_KEYS_FOLLOWED, BL_KEYS_LOGGED } bl_keys;

typedef struct {
    const bl_item *item;
    const bl_shape *shape;
    bl_operation operation;
    const bl_cell *old, *new; /* NULL where there is no such image */
    bl_keys keys;
} bl_change;

typedef struct {
    void (*take)(void *context, bl_decoder *decoder,
                 const bl_change *change); /* NULL to look only */
    void *context;
} bl_sink;

typedef struct {
    int64_t epoch;
    bs_buffer body;
    const bl_shape *shape;
    unsigned noted; /* a bit for each deed that the reader has listed */
} bl_map;

/* A kind of change that a table had. */
typedef struct {
    const bl_shape *shape;
    int operation; /* a bl_operation, or else BL_DELETED_FROM_PARENT */
    bl_keys keys;
} bl_deed;

/* MySQL flags a table that a foreign key refers to. MariaDB maps the tables that a delete may
 * cascade to after the table itself, and logs no rows for them. */
#define BL_DELETED_FROM_PARENT 3

typedef struct {
    int64_t first_id, maps, idle_maps;
    bool is_begun;
    const bl_shape *deleted_from; /* the first table, if rows of it were deleted */
} bl_statement;

typedef struct {
    bl_decoder decoder;
    const bl_item *items;
    int64_t item_count, item, ordinal;
    const bl_skip *skips;
    int64_t skip_count;
    bool needs_full_images;
    bl_map known[BL_KNOWN_MAPS]; /* by id, so that the host is seldom asked */
    bs_buffer current;           /* the ids and shapes that the transaction has mapped */
    bs_buffer cells;
    bl_statement statement;
    bs_buffer deeds; /* of the events that were only looked at; some may stand twice */
} bl_reader;

/* Reads the next event, and gives its rows to the sink. False after the last item. */
bool bl_read_event(bl_reader *reader, const bl_sink *sink, bl_event *event);

/* Reads about that many bytes of events. False after the last item. */
bool bl_read_more(bl_reader *reader, const bl_sink *sink, int64_t bytes);

void bl_reader_clear(bl_reader *reader);

#endif
