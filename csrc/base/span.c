#include "base/span.h"

#include <stdlib.h>

#include "base/status.h"

void bs_refuse(const bs_span *span, int64_t position, const char *reason) {
    *span->problem = (bs_problem){reason, position};
    bs_abort(BS_CORRUPT);
}

void bs_list_extend(bs_list *list, const int64_t *items, int64_t count) {
    if (count > list->capacity - list->count) {
        int64_t capacity = 2 * (list->count + count) + 64;
        int64_t *grown = realloc(list->items, (size_t)capacity * sizeof *grown);
        if (!grown) {
            bs_abort(BS_NO_MEMORY);
        }
        list->items = grown;
        list->capacity = capacity;
    }
    for (int64_t i = 0; i < count; i++) {
        list->items[list->count++] = items[i];
    }
}

void bs_list_clear(bs_list *list) {
    free(list->items);
    *list = (bs_list){0};
}
