#include "os/machine.h"

#ifdef _WIN32
#include <windows.h>

int bs_available_cores(void) {
    DWORD_PTR allowed;
    DWORD_PTR all;
    bool is_known = GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed;
    return is_known ? __builtin_popcountll(allowed) : 1;
}

int64_t bs_coarse_clock(void) { return (int64_t)GetTickCount64() * 1000000; }
#endif
