/* GPTQ int8: a stored row has, for each of our rows, a word of four unsigned bytes. The planes have
 * a float scale and a byte of zero for each group.
 * weight = scale * (code - 128) + scale * (128 - zero) */
#pragma once

#include "kernel/decoder.h"

static const scheme gptq8_scheme = {.wide = true,
                                    .scale_every = 32,
                                    .offset = true,
                                    .plane_bytes = FLOAT_SCALES,
                                    .zero_bits = 8,
                                    .transposed = true};

INLINE void gptq8_decode(row_tile rows, sink *out)
{
    weight_group group;

    next_float_scale(out, &group);
    UNROLL
    for (size_t i = 0; i < 8; i++)
        group.codes[i] = wide_codes(less_128(load_words(rows.at + i * rows.stride)));
    emit_group(out, 0, &group);
}
