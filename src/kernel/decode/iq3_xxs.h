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
    /* 62 +- 4, 12, 20, 28, 36, 44, 52 and 62. */
    static const uint8_t codes[16] = {66, 74, 82, 90, 98, 106, 114, 124,
                                      58, 50, 42, 34, 26, 18,  10,  0};
    words indices[8][2], signs[8];

    load_many_columns(rows, 2, 16, (words *)indices);
    load_many_columns(rows, 66, 8, signs);
    NO_UNROLL
    for (int g = 0; g < 8; g++) {
        weight_group group;

        look_up_grid(&iq3_xxs_grid, indices[g][0], splat(0), group.codes);
        look_up_grid(&iq3_xxs_grid, indices[g][1], splat(0), group.codes + 4);
        sign_levels(group.codes, complete_signs(spread_fields(signs[g], 7)), codes);
        group.subscales[0] = odd_subscale(signs[g], 28, 4);
        emit_group(out, g, &group);
    }
    emit_scale(out, half_to_float(load_first_word(rows)) * 0.25F);
}
