#include "os/machine.h"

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

bool bs_has_carryless_multiply(void) { return __builtin_cpu_supports("pclmul"); }
#endif
