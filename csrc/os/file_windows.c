#include "os/file.h"

#ifdef _WIN32
#include <errno.h>
#include <io.h>
#include <windows.h>

#define TICKS_BEFORE_1970 INT64_C(116444736000000000)

static int64_t nanoseconds(LARGE_INTEGER ticks) {
    return (int64_t)((uint64_t)(ticks.QuadPart - TICKS_BEFORE_1970) * 100);
}

/* Python gives paths in UTF-8. */
static HANDLE open_path(const char *path) {
    int length = path ? MultiByteToWideChar(CP_UTF8, 0, path, -1, NULL, 0) : 0;
    wchar_t *wide = length ? malloc((size_t)length * sizeof *wide) : NULL;
    HANDLE file = INVALID_HANDLE_VALUE;
    if (wide && MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, length)) {
        DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
        file = CreateFileW(wide, FILE_READ_ATTRIBUTES, sharing, NULL, OPEN_EXISTING, 0, NULL);
    }
    free(wide);
    return file;
}

bool bs_file_read_state(int descriptor, const char *path, bs_file_state *state) {
    HANDLE file = descriptor >= 0 ? (HANDLE)_get_osfhandle(descriptor) : open_path(path);
    BY_HANDLE_FILE_INFORMATION found;
    FILE_BASIC_INFO times;
    bool is_read = file != INVALID_HANDLE_VALUE && GetFileInformationByHandle(file, &found) &&
                   GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times);
    if (descriptor < 0 && file != INVALID_HANDLE_VALUE) {
        CloseHandle(file);
    }
    if (!is_read) {
        errno = EIO;
        return false;
    }
    *state = (bs_file_state){
        .device = found.dwVolumeSerialNumber,
        .inode = (uint64_t)found.nFileIndexHigh << 32 | found.nFileIndexLow,
        .size = (int64_t)((uint64_t)found.nFileSizeHigh << 32 | found.nFileSizeLow),
        .modified = nanoseconds(times.LastWriteTime),
        .changed = nanoseconds(times.ChangeTime),
        .links = found.nNumberOfLinks,
        .mode = found.dwFileAttributes,
    };
    return true;
}

/* Any read would move the position of a file that the caller may share with us. */
int64_t bs_file_read(int descriptor, int64_t position, void *bytes, int64_t size) {
    (void)descriptor;
    (void)position;
    (void)bytes;
    (void)size;
    return 0;
}

int64_t bs_file_read_whole(const char *path, void *room, int64_t size) {
    (void)path;
    (void)room;
    (void)size;
    return -1;
}

int bs_duplicate_descriptor(int descriptor) {
    (void)descriptor;
    return -1;
}

void bs_close_descriptor(int descriptor) { _close(descriptor); }
#endif
