/* The three forms of GTID event. */
#include "binlog/events.h"

#define UUID_BYTES 16
#define MOST_TAG_BYTES 32

static void put_uuid(bs_buffer *text, const uint8_t *uuid) {
    static const int sizes[] = {4, 2, 2, 2, 6};
    for (int group = 0; group < 5; uuid += sizes[group++]) {
        bs_put_hex(text, uuid, sizes[group]);
        bs_put_char(text, group < 4 ? '-' : ':');
    }
}

static void read_plain(bs_span body, bool is_anonymous, bs_buffer *source, bl_gtid *gtid) {
    enum { LOGICAL_CLOCK = 17, TIME_BYTES = 7, HAS_ORIGINAL = 55 };
    bl_take(&body, 1);
    const uint8_t *uuid = bl_take(&body, UUID_BYTES).bytes;
    if (!is_anonymous) {
        put_uuid(source, uuid);
    }
    gtid->number = (uint64_t)bl_number(&body, 8);
    if (bl_left(&body) >= LOGICAL_CLOCK + TIME_BYTES) {
        bl_take(&body, LOGICAL_CLOCK);
        int64_t immediate = bl_number(&body, TIME_BYTES);
        gtid->commit_time = immediate >> HAS_ORIGINAL ? bl_number(&body, TIME_BYTES) : immediate;
    }
}

/* The trailing ones of the first byte count the bytes that follow it. */
static uint64_t read_varint(bs_span *span) {
    bs_span peek = *span;
    int more = __builtin_ctz(~(unsigned)bl_number(&peek, 1));
    if (more == 8) {
        *span = peek;
        return (uint64_t)bl_number(span, 8);
    }
    return (uint64_t)bl_number(span, more + 1) >> (more + 1);
}

/* A version, a size and a count of required fields; then each field's number and its value. */
static void read_tagged(bs_span body, bs_buffer *source, bl_gtid *gtid) {
    enum { UUID = 1, NUMBER, TAG, IMMEDIATE_TIME = 6, ORIGINAL_TIME };
    for (int i = 0; i < 3; i++) {
        read_varint(&body);
    }
    for (int64_t last = -1; bl_left(&body);) {
        int64_t field = (int64_t)read_varint(&body);
        if (field > ORIGINAL_TIME) {
            return;
        }
        if (field <= last) {
            bl_refuse(&body, "a tagged GTID has its fields out of order");
        }
        last = field;
        uint64_t value = read_varint(&body);
        if (field == UUID) {
            uint8_t uuid[UUID_BYTES] = {(uint8_t)value};
            for (int i = 1; i < UUID_BYTES; i++) {
                uuid[i] = (uint8_t)read_varint(&body);
            }
            put_uuid(source, uuid);
        } else if (field == NUMBER) {
            gtid->number = value >> 1; /* the lowest bit is a sign */
        } else if (field == TAG && value) {
            bs_text tag = bl_take(&body, value <= MOST_TAG_BYTES ? (int64_t)value : -1);
            bs_put(source, tag.bytes, tag.size);
            bs_put_char(source, ':');
        } else if (field >= IMMEDIATE_TIME) {
            gtid->commit_time = (int64_t)(value & INT64_MAX);
        }
    }
}

static void read_mariadb(const bl_event *event, bs_buffer *source, bl_gtid *gtid) {
    enum { STANDALONE = 1, HAS_COMMIT_ID = 2, XA_PREPARED = 64, XA_COMPLETED = 128 };
    /* The extra flags, from 10.6. */
    enum {
        MANY_ENGINES = 1,
        STARTS_ALTER = 2,
        COMMITS_ALTER = 4,
        ROLLS_ALTER_BACK = 8,
        HAS_THREAD = 16
    };
    bs_span body = event->body;
    gtid->number = (uint64_t)bl_number(&body, 8);
    bs_put_unsigned(source, (uint64_t)bl_number(&body, 4), 1);
    bs_put_char(source, '-');
    bs_put_unsigned(source, event->server, 1);
    bs_put_char(source, '-');
    int64_t flags = bl_number(&body, 1);
    gtid->begins = !(flags & STANDALONE);
    bl_take(&body, flags & HAS_COMMIT_ID ? 8 : 0);
    if (flags & (XA_PREPARED | XA_COMPLETED)) { /* a format, two sizes, and texts of those sizes */
        bl_take(&body, 4);
        int64_t size = bl_number(&body, 1);
        bl_take(&body, size + bl_number(&body, 1));
    }
    int64_t extra = bl_left(&body) ? bl_number(&body, 1) : 0;
    gtid->is_void = !gtid->begins && extra & (STARTS_ALTER | ROLLS_ALTER_BACK);
    if (extra & HAS_THREAD) {
        bl_take(&body,
                (extra & MANY_ENGINES) + (extra & (COMMITS_ALTER | ROLLS_ALTER_BACK) ? 8 : 0));
        gtid->thread = bl_number(&body, 4);
    }
}

void bl_read_gtid(const bl_event *event, bl_gtid *gtid) {
    *gtid = (bl_gtid){0};
    bs_buffer source = {gtid->source, 0, sizeof gtid->source}; /* never outgrown */
    if (event->type == BL_MARIA_GTID) {
        read_mariadb(event, &source, gtid);
    } else if (event->type == BL_TAGGED_GTID) {
        read_tagged(event->body, &source, gtid);
    } else {
        read_plain(event->body, event->type == BL_ANONYMOUS_GTID, &source, gtid);
    }
    gtid->source_size = source.size;
}
