#include "os/file.h"

#ifndef _WIN32
#include <fcntl.h>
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

int64_t bs_file_read_whole(const char *path, void *room, int64_t size) {
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int64_t read = bs_file_read(descriptor, 0, room, size);
    if (descriptor >= 0) {
        close(descriptor);
    }
    return read > 0 && read < size ? read : -1;
}

int bs_duplicate_descriptor(int descriptor) {
    return descriptor < 0 ? -1 : fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

void bs_close_descriptor(int descriptor) { close(descriptor); }
#endif
