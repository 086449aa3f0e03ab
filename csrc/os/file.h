/* Notices that a file was changed in place. */
#ifndef BS_FILE_H
#define BS_FILE_H

#include "base/compiler.h"

typedef struct {
    uint64_t device, inode;
    int64_t size, modified, changed; /* times in nanoseconds */
    uint64_t links, mode, user, group;
} bs_file_state;

/* By descriptor, or by path when the descriptor is negative. False with errno set on failure. */
bool bs_file_read_state(int descriptor, const char *path, bs_file_state *state);

/* How many bytes were read; 0 for a negative descriptor, on any failure, and on Windows. */
int64_t bs_file_read(int descriptor, int64_t position, void *bytes, int64_t size);
/* The size of a file that is not empty, and leaves room to spare; else -1. On Windows it is always
 * -1. */
int64_t bs_file_read_whole(const char *path, void *room, int64_t size);
/* One that stays valid for bs_file_read whoever closes the first. Negative if there is none. */
int bs_duplicate_descriptor(int descriptor);
void bs_close_descriptor(int descriptor);

typedef struct {
    int descriptor; /* negative when the file is watched by its path alone */
    char *path;     /* NULL once the path no longer leads to this file */
    bs_file_state state;
} bs_file_watch;

/* Whether the contents are as they were. Renaming, linking and chmod are no change. */
bool bs_file_is_unchanged(bs_file_watch *watch);
void bs_file_close(bs_file_watch *watch);

#endif
