/* Literals that stay data under every sql_mode, and that are safe to show in a terminal. */
#ifndef BL_QUOTING_H
#define BL_QUOTING_H

#include "base/buffer.h"
#include "search/text.h"

bool bl_is_utf8(bs_text text);
/* With an exponent, without which it would be a decimal. */
void bl_put_sql_double(bs_buffer *out, double number);
void bl_put_sql_bytes(bs_buffer *out, bs_text bytes);
/* UTF-8 in quotes, or in hex if it holds a backslash or a control character. */
void bl_put_sql_text(bs_buffer *out, bs_text text);

#endif
