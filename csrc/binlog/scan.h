/* One pass over a file that finds its transactions. It reads no rows. */
#ifndef BL_SCAN_H
#define BL_SCAN_H

#include "binlog/events.h"

#define BL_TRAITS(X)                                                                               \
    X(HAS_STATEMENT, 1) /* a change that is logged as SQL, or an incident */                       \
    X(HAS_DDL, 2)       /* any other statement that is not about the transaction itself */         \
    X(ROLLED_BACK, 4)                                                                              \
    X(PARTLY_ROLLED_BACK, 8)                                                                       \
    X(XA_PREPARED, 16)                                                                             \
    X(XA_DECIDED, 32)                                                                              \
    X(IS_PACKED, 64) /* and not looked into */                                                     \
    X(HAS_ROWS, 128)                                                                               \
    X(IS_VERIFIED, 256)                                                                            \
    X(HAS_CHECKSUMS, 512)                                                                          \
    X(LACKS_START, 1024) /* it began in an earlier relay log */
#define BL_TRAIT(name, bit) BL_##name = (bit),
enum { BL_TRAITS(BL_TRAIT) };

typedef struct {
    int64_t start, stop;
    int64_t time; /* microseconds */
    uint64_t number;
    int64_t thread; /* of its session; 0 where it is not logged */
    int32_t source; /* counts from 1 in the scan's sources; 0 for no GTID */
    int32_t traits;
} bl_transaction;

typedef struct {
    bs_buffer transactions;
    bs_buffer sources;     /* BL_MOST_SOURCE_BYTES each, padded with zeros; may repeat */
    bool looks_inside;     /* whether to unpack payloads */
    int64_t complete;      /* where the last whole transaction, or event outside one, ends */
    int64_t last_position; /* of the last whole event */
    bl_transaction open;   /* its start is 0 between transactions */
    bool is_interrupted;   /* a relay log's source has connected anew since it began */
    bool is_begun;         /* so a statement does not end it */
} bl_scan;

/* Whether a query is about the transaction itself, such as BEGIN or SAVEPOINT. */
bool bl_is_control(bs_text query);

/* Goes on for about that many bytes. False at the end of the file. */
bool bl_scan_more(bl_cursor *cursor, bl_scan *scan, int64_t bytes);

typedef struct {
    int64_t position, stop, time;
    uint32_t server;
    uint16_t flags, type;
} bl_header;

/* Appends a bl_header for each top-level event. */
void bl_list_headers(bl_cursor *cursor, bs_buffer *headers);

#endif
