#include "os/machine.h"

#ifndef _WIN32
#include <sched.h>
#include <time.h>
#include <unistd.h>

int bs_available_cores(void) {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        return CPU_COUNT(&allowed);
    }
#endif
    return (int)bs_max(1, sysconf(_SC_NPROCESSORS_ONLN));
}

int64_t bs_coarse_clock(void) {
    struct timespec now;
#ifdef CLOCK_MONOTONIC_COARSE
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
    now.tv_nsec -= now.tv_nsec % 1000000;
#endif
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
#endif
