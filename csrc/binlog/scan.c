#include "binlog/scan.h"

#include <strings.h>

#define RECENT_SOURCES 16

static bool begins_with(bs_text text, const char *words) {
    size_t size = strlen(words);
    return (size_t)text.size >= size && strncasecmp((const char *)text.bytes, words, size) == 0;
}

static bool is_exactly(bs_text text, const char *words) {
    return (size_t)text.size == strlen(words) && memcmp(text.bytes, words, strlen(words)) == 0;
}

bool bl_is_control(bs_text query) {
    return is_exactly(query, "BEGIN") || is_exactly(query, "COMMIT") ||
           begins_with(query, "ROLLBACK") || begins_with(query, "SAVEPOINT") ||
           begins_with(query, "XA ");
}

static int32_t number_source(bs_buffer *sources, const bl_gtid *gtid) {
    int64_t count = sources->size / BL_MOST_SOURCE_BYTES;
    for (int64_t i = count; i > bs_max(count - RECENT_SOURCES, 0); i--) {
        const uint8_t *known = sources->bytes + (i - 1) * BL_MOST_SOURCE_BYTES;
        if (memcmp(known, gtid->source, BL_MOST_SOURCE_BYTES) == 0) {
            return (int32_t)i;
        }
    }
    bs_put(sources, gtid->source, BL_MOST_SOURCE_BYTES);
    return (int32_t)count + 1;
}

static void refuse_if(bool is_open, const bl_event *event) {
    if (is_open) {
        bl_refuse(&event->body, "a transaction begins before the last one has ended");
    }
}

static void take_gtid(bl_scan *scan, const bl_event *event) {
    bl_gtid gtid;
    bl_read_gtid(event, &gtid);
    refuse_if(scan->open.start != event->position, event);
    scan->open.time = gtid.commit_time;
    scan->open.number = gtid.number;
    scan->open.thread = gtid.thread;
    scan->open.source = gtid.source_size ? number_source(&scan->sources, &gtid) : 0;
    scan->open.traits |= gtid.is_void ? BL_ROLLED_BACK : 0;
    scan->is_begun = gtid.begins;
}

static bool commit(const bl_cursor *cursor, bl_scan *scan) {
    scan->open.traits |= cursor->is_relay && !scan->is_begun ? BL_LACKS_START : 0;
    return true;
}

/* Early in 5.1, a statement outside a transaction had no BEGIN or COMMIT around its rows. */
static bool ends_lone_statement(const bl_cursor *cursor, const bl_scan *scan,
                                const bl_event *event) {
    if (scan->is_begun || cursor->is_relay || event->type == BL_TABLE_MAP) {
        return false;
    }
    bl_verify(cursor, event);
    bs_span body = event->body;
    bl_take(&body, cursor->table_id_bytes);
    return bl_number(&body, 2) & BL_ENDS_STATEMENT;
}

/* Returns whether it ends the transaction. The server writes the words that are looked for. */
static bool take_query(bl_cursor *cursor, bl_scan *scan, const bl_event *event) {
    static const char starts[] = " START TRANSACTION";
    bl_query query = bl_read_query(cursor, event);
    bs_text text = query.text;
    scan->open.thread = query.thread;
    int32_t *traits = &scan->open.traits;
    if (*traits & BL_ROLLED_BACK) { /* as its GTID said */
        return true;
    }
    if (is_exactly(text, "BEGIN") || begins_with(text, "XA START")) {
        refuse_if(*traits & BL_HAS_ROWS, event);
        scan->is_begun = true;
    } else if (is_exactly(text, "COMMIT") || is_exactly(text, "ROLLBACK")) {
        *traits |= text.bytes[0] == 'R' ? BL_ROLLED_BACK : 0;
        return commit(cursor, scan);
    } else if (begins_with(text, "XA COMMIT") || begins_with(text, "XA ROLLBACK")) {
        *traits |= scan->is_begun && (*traits & BL_HAS_ROWS) ? 0 : BL_XA_DECIDED;
        return true;
    } else if (begins_with(text, "ROLLBACK TO")) {
        *traits |= BL_PARTLY_ROLLED_BACK;
    } else if (!bl_is_control(text)) {
        /* Outside a transaction, or as CREATE or DROP within one, it may be either kind. */
        bool may_define =
            !scan->is_begun || begins_with(text, "CREATE") || begins_with(text, "DROP");
        *traits |= may_define ? BL_HAS_DDL : BL_HAS_STATEMENT;
        scan->is_begun |=
            begins_with(text, "CREATE TABLE") &&
            is_exactly(bs_text_after(text, bs_max(text.size + 1 - (int64_t)sizeof starts, 0)),
                       starts);
    }
    return !scan->is_begun;
}

/* Events that stand between transactions, or that may stand anywhere and change nothing. */
static bool is_bystander(int type) {
    enum { IGNORABLE = 28, PREVIOUS_GTIDS = 35 };
    return type == BL_STOP || type == BL_ROTATE || type == BL_FORMAT || type == BL_HEARTBEAT ||
           type == IGNORABLE || type == PREVIOUS_GTIDS || type == BL_HEARTBEAT_V2 ||
           (type > BL_TAGGED_GTID && type != BL_ANNOTATE && type != BL_MARIA_GTID &&
            (type < BL_PACKED_QUERY || type >= BL_PACKED_WRITE_V2 + 3));
}

static bool take_event(bl_cursor *cursor, bl_scan *scan, const bl_event *event) {
    enum { OLD_LOAD = 6, OLD_EXECUTE_LOAD = 10, OLD_NEW_LOAD = 12 };
    int type = event->type;
    if (bl_is_rows(type) || type == BL_TABLE_MAP) { /* their CRCs wait until rows are wanted */
        scan->open.traits |= BL_HAS_ROWS;
        return ends_lone_statement(cursor, scan, event);
    }
    if (type == BL_PAYLOAD && !scan->looks_inside) {
        scan->open.traits |= BL_IS_PACKED;
        return true;
    }
    bl_verify(cursor, event);
    if (bl_is_query(type)) {
        return take_query(cursor, scan, event);
    }
    if (bl_is_gtid(type)) {
        take_gtid(scan, event);
    } else if (type == BL_PAYLOAD) {
        bl_enter_payload(cursor, event);
    } else if (type == BL_XA_PREPARE) {
        bs_span body = event->body;
        bool is_one_phase = bl_number(&body, 1);
        scan->open.traits |= is_one_phase ? 0 : BL_XA_PREPARED;
    } else if (type == BL_INCIDENT || type == OLD_LOAD || type == OLD_EXECUTE_LOAD ||
               type == OLD_NEW_LOAD) {
        scan->open.traits |= BL_HAS_STATEMENT;
        return !scan->is_begun;
    }
    return (type == BL_XID || type == BL_XA_PREPARE) && commit(cursor, scan);
}

/* So that damage cannot pass for a transaction that was never finished. */
static void verify_tail(bl_cursor *cursor, const bl_transaction *open) {
    cursor->file.start = open->start;
    cursor->has_checksums = open->traits & BL_HAS_CHECKSUMS;
    for (bl_event event; bl_next(cursor, INT64_MAX, &event);) {
        bl_verify(cursor, &event);
    }
}

static void forget_open(bl_scan *scan) {
    scan->open = (bl_transaction){0};
    scan->is_begun = scan->is_interrupted = false;
}

bool bl_scan_more(bl_cursor *cursor, bl_scan *scan, int64_t bytes) {
    bl_transaction *open = &scan->open;
    bl_event event;
    for (int64_t pause = cursor->file.start + bytes; cursor->file.start < pause;) {
        if (!bl_next(cursor, INT64_MAX, &event)) {
            if (open->start) {
                verify_tail(cursor, open);
            }
            return false;
        }
        scan->last_position = cursor->position;
        if (is_bystander(event.type)) {
            bl_verify(cursor, &event);
            scan->complete = open->start ? scan->complete : event.stop;
            scan->is_interrupted |= open->start && cursor->is_relay && event.type == BL_FORMAT;
            continue;
        }
        if (scan->is_interrupted && bl_is_gtid(event.type)) { /* it is sent again, or never */
            forget_open(scan);
        }
        if (!open->start) {
            open->start = cursor->position;
            open->traits = cursor->has_checksums ? BL_HAS_CHECKSUMS : 0;
        }
        if (take_event(cursor, scan, &event)) {
            if (bl_left(&cursor->inner) && event.is_inner) {
                bl_refuse(&event.body, "a compressed transaction goes on after its end");
            }
            scan->complete = open->stop = event.stop;
            open->time = open->time ? open->time : event.time * INT64_C(1000000);
            bs_put(&scan->transactions, open, sizeof *open);
            forget_open(scan);
        }
    }
    return true;
}

void bl_list_headers(bl_cursor *cursor, bs_buffer *headers) {
    bl_event event;
    while (bl_next(cursor, INT64_MAX, &event)) {
        bl_verify(cursor, &event);
        bl_header header = {event.position,        event.stop,          event.time, event.server,
                            (uint16_t)event.flags, (uint16_t)event.type};
        bs_put(headers, &header, sizeof header);
    }
}
