/* Walks the events of one binlog file. All of csrc/binlog runs guarded. */
#ifndef BL_EVENTS_H
#define BL_EVENTS_H

#include "base/buffer.h"
#include "binlog/bytes.h"

#define BL_HEADER_BYTES 19
#define BL_FIRST_EVENT 4
#define BL_ENDS_STATEMENT 1 /* a flag of rows */
#define BL_MOST_UNPACKED_BYTES (INT64_C(1) << 32)

enum {
    BL_QUERY = 2,
    BL_STOP = 3,
    BL_ROTATE = 4,
    BL_FORMAT = 15,
    BL_XID = 16,
    BL_EXECUTE_LOAD_QUERY = 18,
    BL_TABLE_MAP = 19,
    BL_WRITE_V0 = 20,
    BL_WRITE_V1 = 23,
    BL_INCIDENT = 26,
    BL_HEARTBEAT = 27,
    BL_ROWS_QUERY = 29,
    BL_WRITE_V2 = 30,
    BL_GTID = 33,
    BL_ANONYMOUS_GTID = 34,
    BL_XA_PREPARE = 38,
    BL_PARTIAL_UPDATE = 39,
    BL_PAYLOAD = 40,
    BL_HEARTBEAT_V2 = 41,
    BL_TAGGED_GTID = 42,
    BL_ANNOTATE = 160,
    BL_MARIA_GTID = 162,
    BL_START_ENCRYPTION = 164,
    BL_PACKED_QUERY = 165,
    BL_PACKED_WRITE_V1 = 166,
    BL_PACKED_WRITE_V2 = 169,
    BL_ROW_FRAGMENT = 172,
};

/* What the host does for the core, which links no codec. From BL_FIRST_CHARSET on, each task turns
 * one character set into UTF-8. */
enum { BL_ZLIB, BL_DEFLATE, BL_ZSTD, BL_APPLY_EDITS, BL_FIRST_CHARSET };

typedef struct bl_shape bl_shape;

/* On failure these abort. They get copies, never mapped bytes. */
typedef struct {
    /* Replaces the buffer's contents. size is that of unpacked data, or where the edits begin. */
    void (*convert)(void *context, int task, int64_t size, bs_buffer *buffer);
    /* From a table map's body. NULL for a table that is not wanted. */
    const bl_shape *(*resolve)(void *context, bs_text map, int64_t epoch);
    void *context;
} bl_host;

typedef struct {
    int64_t position, stop; /* in the file; both are the payload's stop for an event inside one */
    uint32_t time, server;
    int type, flags;
    bool is_inner;
    bs_span body;
} bl_event;

typedef struct {
    bs_span file; /* its start is the next event */
    bl_host host;
    bs_problem problem;
    int64_t position; /* of the event in hand, for messages */
    int64_t
        format_position; /* of the latest format description; a relay log also has its source's */
    bool has_checksums;  /* as that says */
    bool is_relay;
    int table_id_bytes;
    bs_buffer payload, unpacked;
    bs_span inner; /* the events of a payload that are still to come */
} bl_cursor;

/* Reads the format description, and stays at it. Returns whether the file was still being written.
 */
bool bl_open(bl_cursor *cursor, const uint8_t *bytes, int64_t size, bl_host host);
/* Goes on in a part of the file that lies elsewhere in memory, and begins at that position. */
void bl_move_to_part(bl_cursor *cursor, const uint8_t *bytes, int64_t size, int64_t position);
void bl_close(bl_cursor *cursor);

/* False at stop, or at an event that the file holds only part of. */
bool bl_next(bl_cursor *cursor, int64_t stop, bl_event *event);
void bl_verify(const bl_cursor *cursor, const bl_event *event);

/* Makes a payload's events come next. */
void bl_enter_payload(bl_cursor *cursor, const bl_event *event);

/* MariaDB's form: a byte that counts the bytes of the size, the size, then the packed data. */
bs_span bl_unpack(bl_cursor *cursor, bs_span packed, int task, bs_buffer *buffer);

typedef struct {
    bs_text status, database, text;
    int64_t thread;
} bl_query;

bl_query bl_read_query(bl_cursor *cursor, const bl_event *event);

#define BL_MOST_SOURCE_BYTES 72

typedef struct {
    /* A GTID is its source and then its number. An anonymous one has no source. */
    uint8_t source[BL_MOST_SOURCE_BYTES];
    int64_t source_size;
    uint64_t number;
    int64_t commit_time; /* microseconds; 0 where it is not logged */
    int64_t thread;      /* likewise */
    bool begins;         /* it stands in for BEGIN */
    bool is_void;        /* its statement is the start or the rollback of a two-phase ALTER */
} bl_gtid;

void bl_read_gtid(const bl_event *event, bl_gtid *gtid);

typedef struct {
    int64_t used;     /* of the packets' bytes */
    int64_t last_end; /* as the last event's header has it */
    int last_type;
} bl_unframed;

/* Appends the events in a server's packets. Stops before a packet that is cut, that holds no event,
 * or whose event the server made up for the connection, or is a format description. */
bl_unframed bl_unframe(bs_text packets, bs_buffer *events);

BS_INLINE bool bl_is_query(int type) {
    return type == BL_QUERY || type == BL_PACKED_QUERY || type == BL_EXECUTE_LOAD_QUERY;
}

BS_INLINE bool bl_is_gtid(int type) {
    return type == BL_GTID || type == BL_ANONYMOUS_GTID || type == BL_TAGGED_GTID ||
           type == BL_MARIA_GTID;
}

BS_INLINE bool bl_is_rows(int type) {
    return (type >= BL_WRITE_V0 && type < BL_WRITE_V1 + 3) ||
           (type >= BL_WRITE_V2 && type < BL_WRITE_V2 + 3) || type == BL_PARTIAL_UPDATE ||
           (type >= BL_PACKED_WRITE_V1 && type < BL_PACKED_WRITE_V2 + 3);
}

#endif
