/* AMX tiles. This is inline assembly because gcc 12's intrinsics don't declare the memory that
 * they read, and older compilers lack AMX-FP16. Tile numbers are literal digits. */
#pragma once

#include "base/compiler.h"

#include <stddef.h>
#include <stdint.h>

enum { TILE_ROWS = 16, TILE_BYTES = 64 };

typedef struct {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tile_config;

/* The configuration belongs to the thread, and other libraries change it, release it or count on
 * it between our calls. So every product sets its own, and then puts back what it found. */
INLINE void borrow_tiles(const tile_config *ours, tile_config *theirs)
{
    __asm__ volatile("sttilecfg %0" : "=m"(*theirs) : : "memory");
    __asm__ volatile("ldtilecfg %0" : : "m"(*ours) : "memory");
}

INLINE void return_tiles(const tile_config *theirs)
{
    if (theirs->palette)
        __asm__ volatile("ldtilecfg %0" : : "m"(*theirs) : "memory");
    else
        __asm__ volatile("tilerelease" : : : "memory");
}

/* Tiles 0 to 3 take sums, 4 and 5 left operands with rows of `depth` bytes, and 6 and 7 the right
 * operands to match. Sums and right operands have `width` words in a row. */
INLINE tile_config tiles_of_shape(size_t depth, size_t width)
{
    tile_config config = {.palette = 1};

    for (int tile = 0; tile < 8; tile++) {
        config.row_bytes[tile] = (uint16_t)(tile == 4 || tile == 5 ? depth : 4 * width);
        config.rows[tile] = (uint8_t)(tile >= 6 ? depth / 4 : TILE_ROWS);
    }
    return config;
}

#define TILE_ZERO(tile) __asm__ volatile("tilezero %%tmm" #tile : :)

#define TILE_LOAD(tile, at, step) \
    __asm__ volatile("tileloadd (%0,%1), %%tmm" #tile::"r"(at), "r"((size_t)(step)) : "memory")

#define TILE_STORE(tile, at)                              \
    __asm__ volatile("tilestored %%tmm" #tile ", (%0,%1)" \
                     :                                    \
                     : "r"(at), "r"((size_t)TILE_BYTES)   \
                     : "memory")

/* sums += left x right. `instruction` is a mnemonic, such as tdpbssd. */
#define TILE_DOT(instruction, sums, left, right) \
    __asm__ volatile(#instruction " %%tmm" #right ", %%tmm" #left ", %%tmm" #sums : :)

/* tdpfp16ps: VEX.128.F2.0F38.W0 5C, with the right operand in vvvv. */
#define TILE_DOT_HALVES(sums, left, right)                                              \
    __asm__ volatile(".byte 0xc4, 0xe2, (15 - " #right ") * 8 + 3, 0x5c, 0xc0 + " #sums \
                     " * 8 + " #left                                                    \
                     :                                                                  \
                     :)
