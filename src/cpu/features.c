/* Turns the values of a CPU's registers into features. The bit numbers are those of CPUID, and of
 * Linux's AT_HWCAP and AT_HWCAP2. */
#include "cpu/features.h"

#include <stdbool.h>

static uint32_t if_bit(uint32_t value, int bit, uint32_t feature)
{
    return value >> bit & 1 ? feature : 0;
}

cpu_features cm_x86_features(const x86_registers *registers)
{
    /* The bits of XCR0 that say that the operating system saves each kind of register. */
    const uint64_t avx_state = 0x6, avx512_state = avx_state | 0xe0, amx_state = 0x60000;
    const bool has_leaf7 = registers->highest_leaf >= 7;
    const uint32_t ecx1 = registers->leaf1_ecx;
    const uint32_t ebx7 = has_leaf7 ? registers->leaf7_ebx : 0;
    const uint32_t ecx7 = has_leaf7 ? registers->leaf7_ecx : 0;
    const uint32_t edx7 = has_leaf7 ? registers->leaf7_edx : 0;
    const uint32_t eax71 = has_leaf7 && registers->leaf7_eax >= 1 ? registers->leaf7_1_eax : 0;
    const uint64_t saved = ecx1 >> 27 & 1 ? registers->xcr0 : 0;

    uint32_t sse = if_bit(ecx1, 0, HAS(SSE3)) | if_bit(ecx1, 9, HAS(SSSE3)) |
                   if_bit(ecx1, 19, HAS(SSE41)) | if_bit(ecx1, 20, HAS(SSE42)) |
                   if_bit(ecx1, 23, HAS(POPCNT));
    uint32_t avx = if_bit(ecx1, 28, HAS(AVX)) | if_bit(ecx1, 29, HAS(F16C)) |
                   if_bit(ecx1, 12, HAS(FMA)) | if_bit(ebx7, 5, HAS(AVX2)) |
                   if_bit(eax71, 4, HAS(AVX_VNNI));
    uint32_t avx512 = if_bit(ebx7, 16, HAS(AVX512F)) | if_bit(ebx7, 17, HAS(AVX512DQ)) |
                      if_bit(ebx7, 30, HAS(AVX512BW)) | if_bit(ebx7, 31, HAS(AVX512VL)) |
                      if_bit(ecx7, 11, HAS(AVX512VNNI)) | if_bit(ecx7, 1, HAS(AVX512VBMI)) |
                      if_bit(ecx7, 6, HAS(AVX512VBMI2)) | if_bit(eax71, 5, HAS(AVX512BF16));
    uint32_t amx = if_bit(edx7, 24, HAS(AMX_TILE)) | if_bit(edx7, 25, HAS(AMX_INT8)) |
                   if_bit(edx7, 22, HAS(AMX_BF16)) | if_bit(eax71, 21, HAS(AMX_FP16));

    uint32_t usable = sse | ((saved & avx_state) == avx_state ? avx : 0) |
                      ((saved & avx512_state) == avx512_state ? avx512 : 0) |
                      ((saved & amx_state) == amx_state ? amx : 0);
    return (cpu_features){usable, (avx | avx512 | amx) & ~usable};
}

cpu_features cm_arm_features(uint64_t hwcap, uint64_t hwcap2)
{
    const uint32_t first = (uint32_t)hwcap, second = (uint32_t)hwcap2;
    const uint32_t usable = if_bit(first, 1, HAS(NEON)) | if_bit(first, 20, HAS(DOTPROD)) |
                            if_bit(second, 13, HAS(I8MM));
    return (cpu_features){usable, 0};
}

const char *cm_feature_name(int feature)
{
#define X(NAME, name) name,
    static const char *const names[] = {CPU_FEATURES(X)};
#undef X
    return names[feature];
}
