/* IQ3_XXS: 256 weights in 98 bytes.
 *    0  the fp16 scale
 *    2  a grid index for each 4 weights
 *   66  a word for each group: four times seven signs below a 4-bit subscale
 * weight = scale / 4 * (2 * subscale + 1) * signed grid value */
#pragma once

#include "kernel/signs.h"

static const scheme iq3_xxs_scheme = {
    .bias = 31, .largest = 31, .scale_every = 32, .interleave = INTERLEAVE_OF_4};

/* The grid has the values 4, 12, ... 52 and 62. We halve them and double the scale, which is exact,
 * and lets a run be twice as long. */
#define IQ3_XXS_VALUE(level) ((level) == 7 ? 31 : 4 * (level) + 2)
static const sign_tables iq3_xxs_codes = SIGN_TABLES(31, LEVEL_OF_4, IQ3_XXS_VALUE);

INLINE void iq3_xxs_decode(row_tile rows, sink *out)
{
    words low_bytes[16], signs[8];
    grid_indices indices[16];

    load_many_columns(rows, 2, 16, low_bytes);
    load_many_columns(rows, 66, 8, signs);
    UNROLL
    for (int i = 0; i < 16; i++)
        index_grid(&iq3_xxs_grid, &indices[i], low_bytes[i], splat(0));
    NO_UNROLL
    for (size_t g = 0; g < 8; g++) {
        weight_group group;

        signed_codes_of_4(&iq3_xxs_grid, &indices[2 * g],
                          complete_signs(spread_fields(signs[g], 7)), iq3_xxs_codes, group.codes);
        group.subscales[0] = odd_subscale(signs[g], 28, 4);
        emit_group(out, (int)g, &group);
    }
    emit_scale(out, load_half_column(rows) * 0.5F);
}
