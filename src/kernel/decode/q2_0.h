/* Q2_0: 64 weights in 18 bytes. An fp16 scale, then 2-bit codes, lowest bits first.
 * weight = scale * (code - 1) */
#pragma once

#include "kernel/decoder.h"

static const scheme q2_0_scheme = {.bias = 1, .largest = 2, .scale_every = 32, .interleave = 4};

INLINE void q2_0_decode(row_tile rows, sink *out)
{
    words packed[4];
    weight_group group;

    group.scales[0] = load_half_column(rows);
    load_columns(rows, 2, packed);
    UNROLL
    for (int g = 0; g < 2; g++) {
        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] = move_bits(packed[2 * g + i / 4], i % 4 * 2, 2, 0);
        emit_group(out, g, &group);
    }
}
