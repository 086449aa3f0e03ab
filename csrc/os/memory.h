/* Pages: mapping them, allocating them, and asking the system to fetch them. */
#ifndef BS_MEMORY_H
#define BS_MEMORY_H

#include "base/compiler.h"

#define BS_HUGE_PAGE (INT64_C(1) << 21)

/* Read-only. NULL with errno set on failure. An empty file gives a valid address. */
const uint8_t *bs_map_file(int descriptor, int64_t size);
void bs_unmap_file(const uint8_t *bytes, int64_t size);

/* Aligned to a cache line, and on huge pages when large. */
void *bs_allocate(int64_t size);
void bs_release(void *memory, int64_t size);

bool bs_is_resident(const void *address);

/* Starts reading these bytes from disk, without waiting for them. */
void bs_announce(const void *address, int64_t size);

/* Asks that pages yet to be read come in huge units: right when most of them are wanted. */
void bs_expect_dense_use(const void *address, int64_t size);

#endif
