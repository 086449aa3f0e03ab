#include "os/file.h"

#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

bool bs_file_read_state(int descriptor, const char *path, bs_file_state *state) {
    struct stat found;
    if (descriptor >= 0 ? fstat(descriptor, &found) : !path || stat(path, &found)) {
        return false;
    }
    *state = (bs_file_state){
        .device = (uint64_t)found.st_dev,
        .inode = found.st_ino,
        .size = found.st_size,
        .modified = nanoseconds(found.st_mtim),
        .changed = nanoseconds(found.st_ctim),
        .links = found.st_nlink,
        .mode = found.st_mode,
        .user = found.st_uid,
        .group = found.st_gid,
    };
    return true;
}

int64_t bs_file_read(int descriptor, int64_t position, void *bytes, int64_t size) {
    return descriptor < 0 ? 0 : bs_max(pread(descriptor, bytes, (size_t)size, (off_t)position), 0);
}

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
        close(watch->descriptor);
        watch->descriptor = -1;
    }
}
