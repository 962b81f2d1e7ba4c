/* AWQ int4: a stored row is one of our columns, with a word for every eight of our rows. The planes
 * have a float scale and a nibble of zero for each group. weight = scale * code - scale * zero
 *
 * The decoder reads what strips.h has unpacked from them: a byte for each code, a row to a lane. */
#pragma once

#include "kernel/decoder.h"

static const scheme awq_scheme = {.largest = 15,
                                  .scale_every = 32,
                                  .offset = true,
                                  .plane_bytes = FLOAT_SCALES,
                                  .zero_bits = 4,
                                  .transposed = true,
                                  .in_strips = true};

INLINE void awq_decode(row_tile rows, sink *out)
{
    weight_group group;

    next_float_scale(out, &group);
    UNROLL
    for (size_t i = 0; i < 8; i++)
        group.codes[i] = load_words(rows.at + i * VECTOR_BYTES);
    emit_group(out, 0, &group);
}
