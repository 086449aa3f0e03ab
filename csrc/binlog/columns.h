/* A sink that lays changes out as Arrow columns. An update is two rows. */
#ifndef BL_COLUMNS_H
#define BL_COLUMNS_H

#include "binlog/rows.h"

typedef struct {
    int64_t width; /* 0 for text and bytes, whose values are 64-bit offsets into the heap */
    bs_text name;
    bs_buffer values, heap;
    bs_buffer nulls; /* the rows that are null, as int64 */
    int64_t rows;
} bl_slot;

/* The first slots. NOTES is JSON that says why a null is not NULL; the table's own slots follow. */
enum {
    BL_OP_SLOT,
    BL_TIME_SLOT,
    BL_GTID_SLOT,
    BL_FILE_SLOT,
    BL_POSITION_SLOT,
    BL_NOTES_SLOT,
    BL_OWN_SLOTS
};

typedef struct {
    bl_slot *slots;
    int64_t count;
    const uint8_t *sources;
    const bl_item *item; /* whose GTID is in hand */
    bs_buffer gtid;
} bl_table;

void bl_take_as_columns(void *table, bl_decoder *decoder, const bl_change *change);

/* sources are as in bl_scan. Writes nothing for a transaction with no GTID. */
void bl_put_gtid(bs_buffer *out, const uint8_t *sources, const bl_transaction *transaction);

#endif
