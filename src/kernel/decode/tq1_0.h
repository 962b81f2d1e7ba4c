/* TQ1_0: 256 weights in 54 bytes. A byte is a fraction of 256 whose base-3 digits are codes.
 *    0  32 bytes of five digits: weights 0-159, the first digits first
 *   32  16 bytes of five digits: weights 160-239
 *   48  4 bytes of four digits: weights 240-255
 *   52  the fp16 scale
 * weight = scale * (code - 1) */
#pragma once

#include "kernel/decoder.h"

static const scheme tq1_0_scheme = {.bias = 1, .largest = 1};

/* Takes the leading digit off each byte. The bytes are kept minus 128, for signed comparisons;
 * tripling modulo 256 preserves that. */
INLINE words next_digits(words *fractions)
{
    chars now = (chars)*fractions;

    *fractions = add_bytes(add_bytes(*fractions, *fractions), *fractions);
    return (words)(-(now > 85 - 128) - (now > 170 - 128));
}

INLINE void tq1_0_decode(row_tile rows, sink *out)
{
    words fractions[13], tail[4];

    load_many_columns(rows, 0, 12, fractions);
    load_columns(rows, 38, tail);
    fractions[12] = straddle(tail[2], tail[3], 2);
    UNROLL
    for (int i = 0; i < 13; i++)
        fractions[i] ^= 0x80808080;

    UNROLL
    for (int g = 0; g < 8; g++) {
        weight_group group;

        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] = next_digits(&fractions[g < 5 ? i : 8 * g + i < 60 ? 8 + i % 4 : 12]);
        emit_group(out, g, &group);
    }
    emit_scale(out, half_to_float(tail[3] >> 16));
}
