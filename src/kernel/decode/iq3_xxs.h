/* IQ3_XXS: 256 weights in 98 bytes.
 *    0  the fp16 scale
 *    2  a grid index for each 4 weights
 *   66  a word for each group: four times seven signs below a 4-bit subscale
 * weight = scale / 4 * (2 * subscale + 1) * signed grid value */
#pragma once

#include "kernel/signs.h"

static const scheme iq3_xxs_scheme = {.bias = 62, .largest = 62, .scale_every = 32};

INLINE void iq3_xxs_decode(row_tile rows, sink *out)
{
    /* 62 -+ 4, 12, 20, 28, 36, 44, 52 and 62. */
    static const uint8_t codes[16] = {58, 66, 50, 74,  42, 82,  34, 90,
                                      26, 98, 18, 106, 10, 114, 0,  124};
    words low_bytes[16], signs[8];
    grid_indices indices[16];

    load_many_columns(rows, 2, 16, low_bytes);
    load_many_columns(rows, 66, 8, signs);
    UNROLL
    for (int i = 0; i < 16; i++)
        index_grid(&indices[i], low_bytes[i], splat(0));
    NO_UNROLL
    for (size_t g = 0; g < 8; g++) {
        weight_group group;

        look_up_grid(&iq3_xxs_grid, &indices[2 * g], group.codes);
        look_up_grid(&iq3_xxs_grid, &indices[2 * g + 1], group.codes + 4);
        sign_levels(group.codes, complete_signs(spread_fields(signs[g], 7)), codes);
        group.subscales[0] = odd_subscale(signs[g], 28, 4);
        emit_group(out, (int)g, &group);
    }
    emit_scale(out, load_half_column(rows) * 0.25F);
}
