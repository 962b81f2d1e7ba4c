/* Q1_0: 128 weights in 18 bytes. An fp16 scale, then a bit each, lowest first.
 * weight = scale * (2 * bit - 1) */
#pragma once

#include "kernel/decoder.h"

static const scheme q1_0_scheme = {.bias = 1, .largest = 1, .scale_every = 32, .interleave = 8};

INLINE void q1_0_decode(row_tile rows, sink *out)
{
    words packed[4];
    weight_group group;

    group.scales[0] = load_half_column(rows);
    load_columns(rows, 2, packed);
    UNROLL
    for (int g = 0; g < 4; g++) {
        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] = move_bits(packed[g], i, 1, 1);
        emit_group(out, g, &group);
    }
}
