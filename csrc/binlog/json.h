/* MySQL's binary JSON. */
#ifndef BL_JSON_H
#define BL_JSON_H

#include "binlog/values.h"

#define BL_MOST_JSON_DEPTH 128 /* the server allows 100 */

/* As the server prints it. Returns whether that text loses a type, as of a date, or digits. */
bool bl_put_json(bs_buffer *out, bs_span document);

/* As an SQL expression that loses neither. */
void bl_put_json_sql(bs_buffer *out, bs_span document);

void bl_put_json_string(bs_buffer *out, bs_text text);

typedef struct {
    enum { BL_REPLACE, BL_INSERT, BL_REMOVE } operation;
    bs_text path;
    bs_span value;
} bl_edit;

bl_edit bl_next_edit(bs_span *edits);

/* As a JSON list of objects with op, path and value. */
void bl_put_edits(bs_buffer *out, bs_span edits);

#endif
