/* AMX. Its eight registers, which Intel calls tiles, are tmm registers here. This is inline
 * assembly because gcc 12's intrinsics don't declare the memory that they read, and older compilers
 * lack AMX-FP16. A register's number must be a literal digit. */
#pragma once

#include "base/compiler.h"

#include <stddef.h>
#include <stdint.h>

enum { TMM_ROWS = 16, TMM_BYTES = 64 };

typedef struct {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tmm_config;

/* The configuration belongs to the thread, and other libraries change it, release it or count on
 * it between our calls. So every product sets its own, and then puts back what it found. */
INLINE void borrow_tmms(const tmm_config *ours, tmm_config *theirs)
{
    __asm__ volatile("sttilecfg %0" : "=m"(*theirs) : : "memory");
    __asm__ volatile("ldtilecfg %0" : : "m"(*ours) : "memory");
}

INLINE void return_tmms(const tmm_config *theirs)
{
    if (theirs->palette)
        __asm__ volatile("ldtilecfg %0" : : "m"(*theirs) : "memory");
    else
        __asm__ volatile("tilerelease" : : : "memory");
}

/* Registers 0 to 3 take sums, 4 and 5 left operands with rows of `depth` bytes, and 6 and 7 the
 * right operands to match. Sums and right operands have `width` words in a row. */
INLINE tmm_config tmms_of_shape(size_t depth, size_t width)
{
    tmm_config config = {.palette = 1};

    for (int tmm = 0; tmm < 8; tmm++) {
        config.row_bytes[tmm] = (uint16_t)(tmm == 4 || tmm == 5 ? depth : 4 * width);
        config.rows[tmm] = (uint8_t)(tmm >= 6 ? depth / 4 : TMM_ROWS);
    }
    return config;
}

#define TMM_ZERO(tmm) __asm__ volatile("tilezero %%tmm" #tmm : :)

#define TMM_LOAD(tmm, at, stride) \
    __asm__ volatile("tileloadd (%0,%1), %%tmm" #tmm::"r"(at), "r"((size_t)(stride)) : "memory")

#define TMM_STORE(tmm, at)                               \
    __asm__ volatile("tilestored %%tmm" #tmm ", (%0,%1)" \
                     :                                   \
                     : "r"(at), "r"((size_t)TMM_BYTES)   \
                     : "memory")

/* sums += left x right. `instruction` is a mnemonic, such as tdpbssd. */
#define TMM_DOT(instruction, sums, left, right) \
    __asm__ volatile(#instruction " %%tmm" #right ", %%tmm" #left ", %%tmm" #sums : :)

/* tdpfp16ps: VEX.128.F2.0F38.W0 5C, with the right operand in vvvv. */
#define TMM_DOT_HALVES(sums, left, right)                                               \
    __asm__ volatile(".byte 0xc4, 0xe2, (15 - " #right ") * 8 + 3, 0x5c, 0xc0 + " #sums \
                     " * 8 + " #left                                                    \
                     :                                                                  \
                     :)
