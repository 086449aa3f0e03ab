#include "os/memory.h"

#ifdef _WIN32
#include <errno.h>
#include <io.h>
#include <malloc.h>
#include <windows.h>

const uint8_t *bs_map_file(int descriptor, int64_t size) {
    static const _Alignas(BS_CACHE_LINE) uint8_t nothing[1];
    if (size == 0) {
        return nothing;
    }
    HANDLE file = (HANDLE)_get_osfhandle(descriptor);
    HANDLE section = CreateFileMappingW(file, NULL, PAGE_READONLY, 0, 0, NULL);
    const uint8_t *bytes = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, (SIZE_T)size) : 0;
    errno = section ? ENOMEM : EACCES;
    if (section) {
        CloseHandle(section); /* the view keeps it */
    }
    return bytes;
}

void bs_unmap_file(const uint8_t *bytes, int64_t size) {
    if (size) {
        UnmapViewOfFile(bytes);
    }
}

/* Huge pages need a privilege that ordinary users lack. */
void *bs_allocate(int64_t size) { return _aligned_malloc((size_t)size + 1, BS_CACHE_LINE); }

void bs_release(void *memory, int64_t size) {
    (void)size;
    _aligned_free(memory);
}

/* Windows tells only whether a page is in this process's working set, so none is taken as cold. */
bool bs_is_resident(const void *address) { return address != NULL; }

void bs_announce(const void *address, int64_t size) {
    WIN32_MEMORY_RANGE_ENTRY range = {(void *)address, (SIZE_T)size};
    PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

void bs_expect_dense_use(const void *address, int64_t size) {
    (void)address;
    (void)size;
}
#endif
