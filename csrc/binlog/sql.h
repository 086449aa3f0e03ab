/* A sink that writes the statement that redoes, or undoes, each change. */
#ifndef BL_SQL_H
#define BL_SQL_H

#include "binlog/rows.h"

typedef struct {
    bool undo;
    bs_buffer text;
    /* Three int64 a statement: where its text ends, its item's position, and is_unchecked. */
    bs_buffer marks;
} bl_script;

void bl_take_as_sql(void *script, bl_decoder *decoder, const bl_change *change);

#endif
