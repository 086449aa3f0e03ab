#include "os/machine.h"

#include <sched.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
bool bs_has_avx2(void) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
           __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
}

bool bs_has_avx512(void) {
    return bs_has_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl");
}
#endif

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
