/* Which instructions this machine can run. A feature counts only if the operating system saves its
 * registers too. */
#pragma once

#include <stdint.h>

/* clang-format off */
#define CPU_FEATURES(X)                                                                         \
    X(SSE3, "sse3") X(SSSE3, "ssse3") X(SSE41, "sse4.1") X(SSE42, "sse4.2") X(POPCNT, "popcnt") \
    X(AVX, "avx") X(F16C, "f16c") X(FMA, "fma") X(AVX2, "avx2") X(AVX_VNNI, "avx-vnni")         \
    X(AVX512F, "avx512f") X(AVX512DQ, "avx512dq") X(AVX512BW, "avx512bw")                       \
    X(AVX512VL, "avx512vl") X(AVX512VNNI, "avx512vnni") X(AVX512VBMI, "avx512vbmi")             \
    X(AVX512VBMI2, "avx512vbmi2") X(AVX512BF16, "avx512bf16") X(AMX_TILE, "amx-tile")           \
    X(AMX_INT8, "amx-int8") X(AMX_BF16, "amx-bf16") X(AMX_FP16, "amx-fp16") X(NEON, "neon")     \
    X(DOTPROD, "dotprod") X(I8MM, "i8mm")
/* clang-format on */

enum {
#define X(NAME, name) FEATURE_##NAME,
    CPU_FEATURES(X)
#undef X
        FEATURE_COUNT
};

#define HAS(NAME) (1U << FEATURE_##NAME)

typedef struct {
    uint32_t usable;
    uint32_t unsaved; /* in the CPU, but the operating system doesn't save their registers */
} cpu_features;

/* The results of CPUID and XGETBV. Leaves beyond `highest_leaf` hold whatever the CPU returned for
 * them, and are ignored. */
typedef struct {
    uint32_t highest_leaf, leaf1_ecx;
    uint32_t leaf7_eax, leaf7_ebx, leaf7_ecx, leaf7_edx, leaf7_1_eax;
    uint64_t xcr0;
} x86_registers;

/* These only interpret their arguments, so tests can ask about any CPU. */
cpu_features cm_x86_features(const x86_registers *registers);
cpu_features cm_arm_features(uint64_t hwcap, uint64_t hwcap2);
const char *cm_feature_name(int feature);

/* The features of the machine that we run on. */
cpu_features cm_detect_features(void);

enum { CPU_NAME_BYTES = 49 };
void cm_detect_cpu_name(char name[CPU_NAME_BYTES]);
