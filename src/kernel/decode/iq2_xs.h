/* IQ2_XS: 256 weights in 74 bytes.
 *    0  the fp16 scale
 *    2  for each 8 weights, 16 bits: a 9-bit grid index below seven signs
 *   66  a 4-bit subscale for each 16 weights
 * weight = scale / 8 * (2 * subscale + 1) * signed grid value */
#pragma once

#include "kernel/signs.h"

static const scheme iq2_xs_scheme = {
    .bias = IQ2_BIAS, .largest = 43, .scale_every = 16, .interleave = 4};

INLINE void iq2_xs_decode(row_tile rows, sink *out)
{
    words pairs[8][2], signs[8], tail[4];
    grid_indices indices[8];

    load_many_columns(rows, 2, 16, (words *)pairs);
    load_columns(rows, 58, tail);
    UNROLL
    for (int g = 0; g < 8; g++) {
        words low, rest;

        unweave_bytes(pairs[g], &low, &rest);
        index_grid(&iq2_xs_grid, &indices[g], low, move_bits(rest, 0, 1, 0));
        signs[g] = complete_signs(move_bits(rest, 1, 7, 0));
    }
    NO_UNROLL
    for (int g = 0; g < 8; g++) {
        const words subscales = tail[2 + g / 4] >> g % 4 * 8;
        weight_group group;

        signed_codes_of_8(&iq2_xs_grid, &indices[g], signs[g], iq2_codes, group.codes);
        group.subscales[0] = odd_subscale(subscales, 0, 4);
        group.subscales[1] = odd_subscale(subscales, 4, 4);
        emit_group(out, g, &group);
    }
    emit_scale(out, load_half_column(rows) * 0.125F);
}
