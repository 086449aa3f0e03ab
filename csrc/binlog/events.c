#include "binlog/events.h"

#include "formats/crc.h"

#define CRC_BYTES 4
#define TYPE_AT 4
#define SERVER_AT 5
#define SIZE_AT 9
#define END_AT 13
#define FLAGS_AT 17
#define IN_USE 1
#define ARTIFICIAL 0x20
#define OF_RELAY_LOG 0x40
#define IGNORABLE 0x80
#define VERSION_BYTES 50
#define DAY_SECONDS 86400
#define READ_AHEAD_BYTES 2048

static bool is_zeros(bs_span span) { return bs_strip_padding(bl_text_of(span), 1).size == 0; }

BS_INLINE bool is_known(int type) {
    return (type >= BL_QUERY && type <= BL_TAGGED_GTID) ||
           (type >= 160 && type < BL_PACKED_WRITE_V2 + 3);
}

BS_INLINE int64_t header_field(const uint8_t *header, int at) {
    return (int64_t)bs_load(header + at, 4, BS_BIG_ENDIAN);
}

static bool has_right_crc(const uint8_t *header, int64_t size) {
    uint32_t crc = 0;
    int64_t done = 0;
    if (header[TYPE_AT] == BL_FORMAT) { /* the server clears this flag later, and leaves the CRC */
        uint8_t closed = header[FLAGS_AT] & (0xFF ^ IN_USE);
        crc = bs_crc(bs_crc(0, header, FLAGS_AT), &closed, 1);
        done = FLAGS_AT + 1;
    }
    crc = bs_crc(crc, header + done, size - CRC_BYTES - done);
    return crc == bs_load(header + size - CRC_BYTES, CRC_BYTES, BS_BIG_ENDIAN);
}

static void verify(const bl_event *event) {
    if (!has_right_crc(event->body.base + event->position, event->stop - event->position)) {
        bl_refuse(&event->body, "an event fails its CRC32, so the file is damaged");
    }
}

void bl_verify(const bl_cursor *cursor, const bl_event *event) {
    if (cursor->has_checksums && !event->is_inner) {
        verify(event);
    }
}

/* Whether a whole event of the same server lies anywhere after the header that comes next. */
static bool has_later_event(const bl_cursor *cursor) {
    const uint8_t *first = cursor->file.base + cursor->file.start;
    int64_t left = bl_left(&cursor->file);
    for (int64_t at = BL_HEADER_BYTES; at + BL_HEADER_BYTES <= left; at++) {
        const uint8_t *header = first + at;
        int64_t size = header_field(header, SIZE_AT);
        if (header_field(header, SERVER_AT) != header_field(first, SERVER_AT) ||
            !is_known(header[TYPE_AT]) || size < BL_HEADER_BYTES + CRC_BYTES || size > left - at) {
            continue;
        }
        int64_t seconds_apart = header_field(header, 0) - header_field(first, 0);
        if (cursor->has_checksums ? has_right_crc(header, size)
                                  : seconds_apart > -DAY_SECONDS && seconds_apart < DAY_SECONDS) {
            return true;
        }
    }
    return false;
}

/* A file that ends within an event, or in the zeros that a crash can leave, is cut; it is not
 * damaged. The header holds the event's end as well as its length, which tells the two apart. But
 * a relay log has its source's ends, and MariaDB from 11.4 leaves most of them 0. */
static bool is_cut(const bl_cursor *cursor, int64_t size, int64_t end) {
    const bs_span *file = &cursor->file;
    if (size <= bl_left(file)) {
        return size < BL_HEADER_BYTES && is_zeros(*file);
    }
    return (uint32_t)(file->start + size) == end ||
           ((cursor->is_relay || !end) && !has_later_event(cursor));
}

/* A format description settles the checksums of itself and of the events after it. */
static void take_format(bl_cursor *cursor, bl_event *event) {
    event->body.stop = event->stop;
    bs_span body = event->body;
    if (bl_number(&body, 2) != 4) {
        bl_refuse(&body, "it is not a binlog of format 4");
    }
    bl_take(&body, VERSION_BYTES + 4);
    if (bl_number(&body, 1) != BL_HEADER_BYTES || bl_left(&body) < BL_FORMAT) {
        bl_refuse(&body, "its format description is damaged");
    }
    /* The event lists its own length. What follows that is the checksum's algorithm, and a CRC. */
    bs_text lengths = bl_text_of(body);
    int64_t spare = bl_left(&event->body) - lengths.bytes[BL_FORMAT - 1];
    int algorithm = spare == 1 + CRC_BYTES ? lengths.bytes[lengths.size - spare] : 0;
    bool is_first = event->position == BL_FIRST_EVENT;
    /* A source edits the one that it sends, and renews the CRC only if checksums are on. */
    if (spare == 1 + CRC_BYTES && (is_first || algorithm)) {
        verify(event);
    }
    if ((spare && spare != 1 + CRC_BYTES) || (algorithm > 1 && algorithm != 255)) {
        bl_refuse(&body, "its format description is damaged, or names an unknown checksum");
    }
    cursor->format_position = event->position;
    cursor->has_checksums = algorithm == 1;
    event->body.stop -= cursor->has_checksums ? CRC_BYTES : 0;
    if (is_first) {
        bool has_short_ids =
            lengths.size - spare >= BL_TABLE_MAP && lengths.bytes[BL_TABLE_MAP - 1] == 6;
        cursor->table_id_bytes = has_short_ids ? 4 : 6;
        cursor->is_relay = event->flags & OF_RELAY_LOG;
    }
}

bool bl_next(bl_cursor *cursor, int64_t stop, bl_event *event) {
    bool is_inner = bl_left(&cursor->inner) > 0;
    bs_span *source = is_inner ? &cursor->inner : &cursor->file;
    if (!is_inner) {
        cursor->position = source->start;
        if (source->start >= stop || bl_left(source) < BL_HEADER_BYTES) {
            return false;
        }
    }
    bs_span rest = *source;
    const uint8_t *header = bl_take(&rest, BL_HEADER_BYTES).bytes;
    BS_PREFETCH(header + READ_AHEAD_BYTES);
    int64_t size = header_field(header, SIZE_AT);
    int64_t framing = BL_HEADER_BYTES + CRC_BYTES * (cursor->has_checksums && !is_inner);
    if (BS_UNLIKELY(size < framing || size > bl_left(source))) {
        if (!is_inner && is_cut(cursor, size, header_field(header, END_AT))) {
            return false;
        }
        bl_refuse(source, "an event has an impossible length");
    }
    source->start += size;
    *event = (bl_event){.position = is_inner ? cursor->file.start : cursor->position,
                        .stop = cursor->file.start,
                        .time = (uint32_t)header_field(header, 0),
                        .server = (uint32_t)header_field(header, SERVER_AT),
                        .type = header[TYPE_AT],
                        .flags = (int)bs_load(header + FLAGS_AT, 2, BS_BIG_ENDIAN),
                        .is_inner = is_inner,
                        .body = bl_take_span(&rest, size - framing)};
    if (BS_UNLIKELY(!is_known(event->type) && !(event->flags & IGNORABLE))) {
        bl_verify(cursor, event);
        bl_refuse(source,
                  event->type == BL_ROW_FRAGMENT
                      ? "rows are split into fragments, which binsearch cannot join; raise the "
                        "server's binlog_row_event_fragment_threshold"
                      : "an event has a type that binsearch does not know, and may not be ignored");
    }
    if (BS_UNLIKELY(event->type == BL_START_ENCRYPTION && !(event->flags & IGNORABLE))) {
        bl_refuse(source,
                  "the log is encrypted; fetch it through its server with mysqlbinlog --raw");
    }
    if (BS_UNLIKELY(event->type == BL_FORMAT) && !is_inner) {
        take_format(cursor, event);
    }
    return true;
}

bool bl_open(bl_cursor *cursor, const uint8_t *bytes, int64_t size, bl_host host) {
    bs_crc_prepare();
    *cursor = (bl_cursor){.file = {bytes, bs_min(BL_FIRST_EVENT, size), size, &cursor->problem},
                          .host = host};
    bl_event event;
    if (!bl_next(cursor, size, &event)) {
        return true;
    }
    if (event.type != BL_FORMAT) {
        bl_refuse(&event.body, "it does not begin as a binlog of format 4 does");
    }
    cursor->file.start = BL_FIRST_EVENT;
    return event.flags & IN_USE;
}

void bl_move_to_part(bl_cursor *cursor, const uint8_t *bytes, int64_t size, int64_t position) {
    const uint8_t *base = (const uint8_t *)((uintptr_t)bytes - (uintptr_t)position);
    cursor->file = (bs_span){base, position, position + size, &cursor->problem};
}

void bl_close(bl_cursor *cursor) {
    bs_buffer_clear(&cursor->payload);
    bs_buffer_clear(&cursor->unpacked);
}

static bs_span inflate(bl_cursor *cursor, bs_span packed, int task, int64_t size,
                       bs_buffer *buffer) {
    if ((uint64_t)size > (uint64_t)BL_MOST_UNPACKED_BYTES) {
        bl_refuse(&packed, "compressed data claims to unpack to more than 4 GiB");
    }
    buffer->size = 0;
    bs_put(buffer, packed.base + packed.start, bl_left(&packed));
    if (task >= 0) {
        cursor->host.convert(cursor->host.context, task, size, buffer);
    }
    return (bs_span){buffer->bytes, 0, buffer->size, &cursor->problem};
}

void bl_enter_payload(bl_cursor *cursor, const bl_event *event) {
    enum { END, PACKED_SIZE, METHOD, UNPACKED_SIZE, ZSTD = 0, NONE = 255 };
    bs_span body = event->body;
    int64_t fields[UNPACKED_SIZE + 1] = {0, 0, NONE, 0};
    for (int64_t field; (field = bl_packed(&body)) != END;) {
        bs_span value = bl_take_span(&body, bl_packed(&body));
        if ((uint64_t)field <= UNPACKED_SIZE) {
            fields[field] = bl_packed(&value);
        }
    }
    if (event->is_inner || (fields[METHOD] != ZSTD && fields[METHOD] != NONE)) {
        bl_refuse(&body, "a transaction is compressed in a way that binsearch does not know");
    }
    int task = fields[METHOD] == ZSTD ? BL_ZSTD : -1;
    cursor->inner = inflate(cursor, body, task, fields[UNPACKED_SIZE], &cursor->payload);
}

bs_span bl_unpack(bl_cursor *cursor, bs_span packed, int task, bs_buffer *buffer) {
    int64_t head = bl_number(&packed, 1);
    if ((head & 0xF0) != 0x80) {
        bl_refuse(&packed, "data is compressed in a way that binsearch does not know");
    }
    int64_t size = (int64_t)bl_big(bl_take(&packed, head & 7));
    return inflate(cursor, packed, task, size, buffer);
}

bl_query bl_read_query(bl_cursor *cursor, const bl_event *event) {
    enum { DURATION = 4, ERROR_CODE = 2, LOAD_FIELDS = 13 };
    bs_span body = event->body;
    bl_query query = {.thread = bl_number(&body, 4)};
    bl_take(&body, DURATION);
    int64_t database_size = bl_number(&body, 1);
    bl_take(&body, ERROR_CODE);
    int64_t status_size = bl_number(&body, 2);
    bl_take(&body, event->type == BL_EXECUTE_LOAD_QUERY ? LOAD_FIELDS : 0);
    query.status = bl_take(&body, status_size);
    query.database = bl_take(&body, database_size);
    bl_take(&body, 1);
    query.text = bl_text_of(event->type == BL_PACKED_QUERY
                                ? bl_unpack(cursor, body, BL_ZLIB, &cursor->unpacked)
                                : body);
    return query;
}

#define PACKET_HEAD_BYTES 4
#define FULL_PACKET 0xFFFFFF /* which the next one continues */

BS_INLINE int64_t packet_size(bs_text packets, int64_t at) {
    return (int64_t)bl_little((bs_text){packets.bytes + at, 3});
}

/* Where the packets that hold one event end, or -1 if they have not all come. */
static int64_t end_of_event(bs_text packets, int64_t at) {
    for (int64_t size = FULL_PACKET; size == FULL_PACKET; at += PACKET_HEAD_BYTES + size) {
        if (at + PACKET_HEAD_BYTES > packets.size) {
            return -1;
        }
        size = packet_size(packets, at);
    }
    return at <= packets.size ? at : -1;
}

bl_unframed bl_unframe(bs_text packets, bs_buffer *events) {
    bl_unframed done = {0};
    for (int64_t end; (end = end_of_event(packets, done.used)) >= 0;) {
        const uint8_t *status = packets.bytes + done.used + PACKET_HEAD_BYTES;
        const uint8_t *header = status + 1;
        if (packet_size(packets, done.used) <= BL_HEADER_BYTES || *status ||
            header[FLAGS_AT] & ARTIFICIAL || header[TYPE_AT] == BL_FORMAT ||
            header[TYPE_AT] == BL_HEARTBEAT || header[TYPE_AT] == BL_HEARTBEAT_V2) {
            break;
        }
        for (int64_t skipped = 1; done.used < end; skipped = 0) {
            int64_t size = packet_size(packets, done.used);
            bs_put(events, packets.bytes + done.used + PACKET_HEAD_BYTES + skipped, size - skipped);
            done.used += PACKET_HEAD_BYTES + size;
        }
        done.last_end = header_field(header, END_AT);
        done.last_type = header[TYPE_AT];
    }
    return done;
}
