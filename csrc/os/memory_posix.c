#include "os/memory.h"

#ifndef _WIN32
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORTH_A_HUGE_PAGE (BS_HUGE_PAGE / 8)

static size_t page_offset(const void *address) {
    return (uintptr_t)address & ((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
}

static void advise(const void *address, int64_t size, int advice) {
    size_t offset = page_offset(address);
    madvise((char *)address - offset, (size_t)size + offset, advice);
}

const uint8_t *bs_map_file(int descriptor, int64_t size) {
    static const _Alignas(BS_CACHE_LINE) uint8_t nothing[1];
    if (size == 0) {
        return nothing;
    }
    if ((uint64_t)size > PTRDIFF_MAX) {
        errno = EFBIG;
        return NULL;
    }
    void *bytes = mmap(NULL, (size_t)size, PROT_READ, MAP_SHARED, descriptor, 0);
    return bytes == MAP_FAILED ? NULL : bytes;
}

void bs_unmap_file(const uint8_t *bytes, int64_t size) {
    if (size) {
        munmap((void *)bytes, (size_t)size);
    }
}

void *bs_allocate(int64_t size) {
    if (size < WORTH_A_HUGE_PAGE) {
        return aligned_alloc(BS_CACHE_LINE, (size_t)(size / BS_CACHE_LINE + 1) * BS_CACHE_LINE);
    }
    size_t rounded = (size_t)(bs_divide_up(size, BS_HUGE_PAGE) * BS_HUGE_PAGE);
    uint8_t *area =
        mmap(NULL, rounded + BS_HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (area == MAP_FAILED) {
        return NULL;
    }
    size_t lead = -(uintptr_t)area & (BS_HUGE_PAGE - 1);
    if (lead) {
        munmap(area, lead);
    }
    munmap(area + lead + rounded, BS_HUGE_PAGE - lead);
    bs_expect_dense_use(area + lead, (int64_t)rounded);
    return area + lead;
}

void bs_release(void *memory, int64_t size) {
    if (size < WORTH_A_HUGE_PAGE) {
        free(memory);
    } else if (memory) {
        munmap(memory, (size_t)(bs_divide_up(size, BS_HUGE_PAGE) * BS_HUGE_PAGE));
    }
}

bool bs_is_resident(const void *address) {
    unsigned char state = 1;
    mincore((char *)address - page_offset(address), 1, (void *)&state);
    return state & 1;
}

void bs_announce(const void *address, int64_t size) { advise(address, size, MADV_WILLNEED); }

void bs_expect_dense_use(const void *address, int64_t size) {
#ifdef MADV_HUGEPAGE
    advise(address, size, MADV_HUGEPAGE);
#else
    (void)address;
    (void)size;
#endif
}
#endif
