#include "os/file.h"

static bool read_same_file(const bs_file_watch *watch, int descriptor, bs_file_state *now) {
    return bs_file_read_state(descriptor, watch->path, now) && now->device == watch->state.device &&
           now->inode == watch->state.inode;
}

bool bs_file_is_unchanged(bs_file_watch *watch) {
    const bs_file_state *then = &watch->state;
    bs_file_state now;
    if (!read_same_file(watch, watch->descriptor, &now)) {
        return true; /* replaced or removed: the mapping holds the old contents */
    }
    if (now.size != then->size || now.modified != then->modified) {
        return false;
    }
    if (now.changed == then->changed) {
        return true;
    }
    /* A new ctime with nothing else to explain it is a rewrite that put the mtime back. */
    bs_file_state at_path;
    bool moved = watch->path && !read_same_file(watch, -1, &at_path);
    if (!moved && watch->path && now.links == then->links && now.mode == then->mode &&
        now.user == then->user && now.group == then->group) {
        return false;
    }
    if (moved) {
        watch->path = NULL;
    }
    watch->state = now;
    return true;
}

void bs_file_close(bs_file_watch *watch) {
    if (watch->descriptor >= 0) {
        bs_close_descriptor(watch->descriptor);
        watch->descriptor = -1;
    }
}
