/* IQ2_XXS: 256 weights in 66 bytes. The fp16 scale, then two words for each group: four grid
 * indices; and four times seven signs below a 4-bit subscale.
 * weight = scale / 8 * (2 * subscale + 1) * signed grid value */
#pragma once

#include "kernel/signs.h"

static const scheme iq2_xxs_scheme = {
    .bias = IQ2_BIAS, .largest = 43, .scale_every = 32, .interleave = 4};

INLINE void iq2_xxs_decode(row_tile rows, sink *out)
{
    words pairs[8][2];
    grid_indices indices[8];

    load_many_columns(rows, 2, 16, (words *)pairs);
    UNROLL
    for (int g = 0; g < 8; g++)
        index_grid(&iq2_xxs_grid, &indices[g], pairs[g][0], splat(0));
    NO_UNROLL
    for (int g = 0; g < 8; g++) {
        weight_group group;

        signed_codes_of_8(&iq2_xxs_grid, &indices[g], complete_signs(spread_fields(pairs[g][1], 7)),
                          iq2_codes, group.codes);
        group.subscales[0] = odd_subscale(pairs[g][1], 28, 4);
        emit_group(out, g, &group);
    }
    emit_scale(out, load_half_column(rows) * 0.125F);
}
