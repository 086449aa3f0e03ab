#include "base/span.h"

#include <stdlib.h>

#include "base/status.h"

void bs_report(bs_problem *problem, int64_t position, const char *reason) {
    *problem = (bs_problem){reason, position};
    bs_abort(BS_CORRUPT);
}

int64_t *bs_list_grow(bs_list *list, int64_t count) {
    if (count >= list->capacity - list->count) {
        int64_t capacity = 2 * (list->count + count) + 64;
        int64_t *grown = realloc(list->items, (size_t)capacity * sizeof *grown);
        if (!grown) {
            bs_abort(BS_NO_MEMORY);
        }
        list->items = grown;
        list->capacity = capacity;
    }
    list->count += count;
    return list->items + list->count - count;
}

void bs_list_extend(bs_list *list, const int64_t *items, int64_t count) {
    int64_t *added = bs_list_grow(list, count);
    for (int64_t i = 0; i < count; i++) {
        added[i] = items[i];
    }
}

void bs_list_clear(bs_list *list) {
    free(list->items);
    *list = (bs_list){0};
}
