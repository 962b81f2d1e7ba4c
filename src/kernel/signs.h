/* Signs and subscales as the IQ2 and IQ3 formats share them. */
#pragma once

#include "kernel/decoder.h"

/* Each byte has seven signs. The eighth makes their count even. */
INLINE words complete_signs(words sevens)
{
    static const uint8_t parity[16] = {0,   128, 128, 0,   128, 0,   0,   128,
                                       128, 0,   0,   128, 0,   128, 128, 0};
    return sevens | shuffle_bytes(broadcast_quad(parity), low_nibbles(sevens ^ sevens >> 4));
}

/* Turns a group's levels into codes. Bit i of `signs` makes weight i negative. `table` has the
 * codes of each level's negative and of itself, in turn. */
INLINE void sign_levels(words levels[8], words signs, const uint8_t table[16])
{
    UNROLL
    for (int i = 0; i < 8; i++)
        levels[i] = add_where(levels[i], signs, 4 * i, -1);
    translate(levels, broadcast_quad(table));
}

/* 2n + 1, for the `bits` bits at `first`. */
INLINE words odd_subscale(words packed, int first, int bits)
{
    return subscale((packed >> first & ((1U << bits) - 1)) * 2 + 1, 0);
}

/* The IQ2 grids have the values 8, 25 and 43. */
enum { IQ2_BIAS = 43 };
static const uint8_t iq2_codes[16] = {35, 51, 18, 68, 0, 86};
