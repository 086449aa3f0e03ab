/* A file whose bytes are not in memory. A span over it gives only bounds, and is never read. */
#ifndef BS_REMOTE_H
#define BS_REMOTE_H

#include "base/buffer.h"
#include "base/span.h"

/* Guarded. Each function aborts where it fails, and may be called on any thread. */
typedef struct bs_remote {
    void (*read)(struct bs_remote *self, int64_t position, int64_t size, uint8_t *into);
    /* Says what is read next, so that it comes in one round trip: a position and a size each. */
    void (*expect)(struct bs_remote *self, const bs_list *ranges);
} bs_remote;

/* Part of a file that can be read: in place, or for a remote one until the room is used again. */
BS_INLINE bs_span bs_at_hand(const bs_span *file, bs_remote *remote, bs_buffer *room,
                             int64_t position, int64_t size, const char *otherwise) {
    bs_span part = bs_subspan(file, position, size, otherwise);
    if (remote) {
        room->size = 0;
        remote->read(remote, position, size, bs_extend(room, size));
        part.base = (const uint8_t *)((uintptr_t)room->bytes - (uintptr_t)position);
    }
    return part;
}

#endif
