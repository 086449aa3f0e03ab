/* A sink that writes the statement that redoes, or undoes, each change. */
#ifndef BL_SQL_H
#define BL_SQL_H

#include "binlog/rows.h"

typedef struct {
    bool undo;
    bs_buffer text;
    bs_buffer
        marks; /* for each statement, two int64: where its text ends, and its item's position */
} bl_script;

void bl_take_as_sql(void *script, bl_decoder *decoder, const bl_change *change);

#endif
