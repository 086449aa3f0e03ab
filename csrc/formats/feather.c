/* Feather version 1. Slot numbers follow feather.fbs. */
#include "formats/flatbuffer.h"
#include "formats/formats.h"

enum { CATEGORY = 1, TIMESTAMP = 2, TIME = 4 };

#define NEWEST_VERSION 2

static void read_array(const bs_span *file, fb_table array, bs_list *arrays) {
    bs_span bytes = bs_subspan(file, fb_int(array, 2, 8, 0), fb_int(array, 5, 8, 0),
                               "a column runs past the end, so the file is cut short");
    BS_APPEND(arrays, fb_int(array, 0, 1, 0), fb_int(array, 3, 8, 0), fb_int(array, 4, 8, 0),
              bytes.start, bytes.stop - bytes.start);
}

void bs_walk_feather(const bs_span *file, bs_access *access, bs_list lists[BS_FORMAT_LISTS]) {
    bs_span span = bs_footer_before(file, access, "FEA1");
    bs_span body = {file->base, file->start, span.start, file->problem};
    fb_table table = fb_root(&span);
    int64_t version = fb_int(table, 3, 4, 0);
    if (version > NEWEST_VERSION) {
        bs_refuse(file, table.position, "its metadata version is newer than any known");
    }
    BS_APPEND(&lists[BS_FEATHER_TABLE], version, fb_int(table, 1, 8, 0), span.start);
    fb_vector columns = fb_items(table, 2, 4);
    int64_t budget = 16 * (span.stop - span.start);
    for (int64_t i = 0; i < columns.count; i++) {
        fb_table column = fb_table_at(&span, columns, i);
        fb_vector name = fb_items(column, 0, 1);
        int64_t annotation = fb_int(column, 2, 1, 0);
        fb_table details = fb_child(column, 3);
        fb_vector zone = annotation == TIMESTAMP ? fb_items(details, 1, 1) : (fb_vector){0, 0};
        int64_t detail = annotation == CATEGORY                          ? fb_int(details, 1, 1, 0)
                         : annotation == TIMESTAMP || annotation == TIME ? fb_int(details, 0, 1, 0)
                                                                         : 0;
        budget -= name.count + zone.count;
        if (budget < 0) {
            bs_refuse(file, column.position, "the metadata describes more than the file can hold");
        }
        BS_APPEND(&lists[BS_FEATHER_COLUMNS], name.position, name.count, annotation, detail,
                  zone.position, zone.count);
        read_array(&body, fb_child(column, 1), &lists[BS_FEATHER_ARRAYS]);
        if (annotation == CATEGORY) {
            read_array(&body, fb_child(details, 0), &lists[BS_FEATHER_ARRAYS]);
        }
    }
}
