/* The ladder, and how a unit that is compiled for a rung announces itself.
 * cmake/rungs.cmake has each rung's compiler flags, and dispatch/ladder.c its requirements. */
#pragma once

#include "kernel/kernel.h"

typedef enum {
    RUNG_scalar,
#if defined(__x86_64__)
    RUNG_ssse3,
    RUNG_avx,
    RUNG_avx2,
    RUNG_avxvnni,
    RUNG_avx512,
    RUNG_avx512vnni,
    RUNG_avx512vbmi,
    RUNG_avx512bf16,
    RUNG_amx,
#else
    RUNG_neon,
    RUNG_dotprod,
    RUNG_i8mm,
#endif
    RUNG_COUNT
} rung;

#define PASTE(a, b) PASTE_EXPANDED(a, b)
#define PASTE_EXPANDED(a, b) a##b

/* The build defines RUNG for each unit. */
#define THIS_RUNG PASTE(RUNG_, RUNG)

/* The unit's one global symbol: a function that puts its kernels in the table. */
#define INSTALLER(unit)                                           \
    void PASTE(cm_install_##unit##_, RUNG)(kernel_table * table); \
    void PASTE(cm_install_##unit##_, RUNG)(kernel_table * table)
