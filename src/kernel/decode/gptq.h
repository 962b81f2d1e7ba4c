/* GPTQ int4: a stored row has, for each of our rows, a word of eight nibbles in order. The planes
 * have a float scale and a nibble of zero for each group. weight = scale * code - scale * zero */
#pragma once

#include "kernel/decoder.h"

static const scheme gptq_scheme = {.largest = 15,
                                   .scale_every = 32,
                                   .offset = true,
                                   .interleave = 2,
                                   .plane_bytes = FLOAT_SCALES,
                                   .zero_bits = 4,
                                   .transposed = true};

INLINE void gptq_decode(row_tile rows, sink *out)
{
    words packed[4];
    weight_group group;

    next_float_scale(out, &group);
    UNROLL
    for (size_t i = 0; i < 4; i++)
        packed[i] = load_words(rows.at + i * rows.stride);
    split_nibbles(packed, group.codes);
    emit_group(out, 0, &group);
}
