/* A sink that writes the statements that redo, or undo, each change, and check that its row was
 * found. An undo's statements come out last first. */
#ifndef BL_SQL_H
#define BL_SQL_H

#include "binlog/rows.h"

/* The traits of a statement, which decide the session's settings for it. */
enum { BL_SKIPS_KEYS = 1, BL_DELETES = 2, BL_NEEDS_LAX_MODE = 4, BL_HAS_ITS_CASCADES = 8 };

/* What happens at a row that is not as the log has it. */
typedef enum { BL_STOP_THERE, BL_SKIP_IT, BL_OVERWRITE_IT } bl_on_conflict;

typedef struct {
    bool undo;
    bl_on_conflict on_conflict;
    bs_buffer text;
    /* Two int64 a statement: where its text ends, and its traits. */
    bs_buffer marks;
} bl_script;

void bl_take_as_sql(void *script, bl_decoder *decoder, const bl_change *change);

#endif
