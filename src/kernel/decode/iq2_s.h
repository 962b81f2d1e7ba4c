/* IQ2_S: 256 weights in 82 bytes.
 *    0  the fp16 scale
 *    2  for each 8 weights, the low byte of a grid index
 *   34  a sign for each weight
 *   66  the indices' top two bits
 *   74  a 4-bit subscale for each 16 weights
 * weight = scale / 8 * (2 * subscale + 1) * signed grid value */
#pragma once

#include "kernel/signs.h"

static const scheme iq2_s_scheme = {
    .bias = IQ2_BIAS, .largest = 43, .scale_every = 16, .interleave = 4};

INLINE void iq2_s_decode(row_tile rows, sink *out)
{
    words low_bytes[8], signs[8], tail[4];
    grid_indices indices[8];

    load_many_columns(rows, 2, 8, low_bytes);
    load_many_columns(rows, 34, 8, signs);
    load_columns(rows, 66, tail);
    UNROLL
    for (int g = 0; g < 8; g++)
        index_grid(&iq2_s_grid, &indices[g], low_bytes[g],
                   spread_fields(tail[g / 4] >> g % 4 * 8, 2));
    NO_UNROLL
    for (int g = 0; g < 8; g++) {
        const words subscales = tail[2 + g / 4] >> g % 4 * 8;
        weight_group group;

        signed_codes_of_8(&iq2_s_grid, &indices[g], signs[g], iq2_codes, group.codes);
        group.subscales[0] = odd_subscale(subscales, 0, 4);
        group.subscales[1] = odd_subscale(subscales, 4, 4);
        emit_group(out, g, &group);
    }
    emit_scale(out, load_half_column(rows) * 0.125F);
}
