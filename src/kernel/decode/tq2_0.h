/* TQ2_0: 256 weights in 66 bytes. Codes as in Q2_K, then the fp16 scale.
 * weight = scale * (code - 1) */
#pragma once

#include "kernel/decoder.h"

static const scheme tq2_0_scheme = {.bias = 1, .largest = 2};

INLINE void tq2_0_decode(row_tile rows, sink *out)
{
    words packed[8];

    UNROLL
    for (int g = 0; g < 8; g++) {
        weight_group group;

        if (g % 4 == 0)
            load_many_columns(rows, (size_t)8 * g, 8, packed);
        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] = move_bits(packed[i], g % 4 * 2, 2, 0);
        emit_group(out, g, &group);
    }
    emit_scale(out, half_to_float(load_word_before(rows, 66) >> 16));
}
