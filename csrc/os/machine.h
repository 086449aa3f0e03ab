/* What the machine offers: instruction sets, cores and a cheap clock. */
#ifndef BS_MACHINE_H
#define BS_MACHINE_H

#include "base/compiler.h"

bool bs_has_avx2(void);
bool bs_has_avx512(void);
bool bs_has_carryless_multiply(void);
int bs_available_cores(void);

/* Monotonic nanoseconds that advance every few milliseconds. */
int64_t bs_coarse_clock(void);

#endif
