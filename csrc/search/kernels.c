#include "search/kernels.h"

#include "os/machine.h"

const bs_kernel_set *bs_kernels = &bs_scalar_kernels;

int bs_usable_kernels(const bs_kernel_set *sets[3]) {
    int count = 0;
    sets[count++] = &bs_scalar_kernels;
#ifdef __x86_64__
    if (bs_has_avx2()) {
        sets[count++] = &bs_avx2_kernels;
    }
    if (bs_has_avx512()) {
        sets[count++] = &bs_avx512_kernels;
    }
#elif defined(__aarch64__)
    sets[count++] = &bs_neon_kernels;
#endif
    return count;
}
