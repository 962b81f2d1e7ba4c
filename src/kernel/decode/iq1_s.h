/* IQ1_S: 256 weights in 50 bytes.
 *    0  the fp16 scale
 *    2  for each 8 weights, the low byte of a grid index
 *   34  16 bits for each group: the four indices' top three bits, a 3-bit subscale, a shift bit
 * weight = scale / 8 * (2 * subscale + 1) * (8 * grid value + 1, or - 1 with the shift bit) */
#pragma once

#include "kernel/signs.h"

static const scheme iq1_s_scheme = {
    .bias = IQ1_BIAS, .largest = 9, .scale_every = 32, .interleave = 4};

INLINE void iq1_s_decode(row_tile rows, sink *out)
{
    words low_bytes[8], tail[4];
    grid_indices indices[8];

    load_many_columns(rows, 2, 8, low_bytes);
    load_columns(rows, 34, tail);
    UNROLL
    for (int g = 0; g < 8; g++)
        index_grid(&iq1_s_grid, &indices[g], low_bytes[g],
                   spread_fields(tail[g / 2] >> g % 2 * 16, 3));
    NO_UNROLL
    for (int g = 0; g < 8; g++) {
        const words fields = tail[g / 2] >> g % 2 * 16;
        const words shift = (words)((ints)(~fields << 16) >> 31) & splat_byte(2);
        words found[2];
        weight_group group;

        look_up_grid(&iq1_s_grid, &indices[g], found);
        shift_entries(found[0], shift, group.codes);
        shift_entries(found[1], shift, group.codes + 4);
        group.subscales[0] = odd_subscale(fields, 12, 3);
        emit_group(out, g, &group);
    }
    emit_scale(out, load_half_column(rows) * 0.125F);
}
