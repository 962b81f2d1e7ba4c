/* IQ3_S: 256 weights in 110 bytes.
 *    0  the fp16 scale
 *    2  for each 4 weights, the low byte of a grid index
 *   66  the indices' ninth bits
 *   74  a sign for each weight
 *  106  a 4-bit subscale for each group
 * weight = scale * (2 * subscale + 1) * signed grid value */
#pragma once

#include "kernel/signs.h"

static const scheme iq3_s_scheme = {
    .bias = 15, .largest = 15, .scale_every = 32, .interleave = INTERLEAVE_OF_4};

/* The grid has the values 1, 3, ... 15. */
#define IQ3_S_VALUE(level) (2 * (level) + 1)
static const sign_tables iq3_s_codes = SIGN_TABLES(15, LEVEL_OF_4, IQ3_S_VALUE);

INLINE void iq3_s_decode(row_tile rows, sink *out)
{
    const words subscales = load_word_before(rows, 110);
    words low_bytes[16], ninth_bits[4], signs[8];
    grid_indices indices[16];

    load_many_columns(rows, 2, 16, low_bytes);
    load_columns(rows, 66, ninth_bits);
    load_many_columns(rows, 74, 8, signs);
    UNROLL
    for (int i = 0; i < 16; i++)
        index_grid(&iq3_s_grid, &indices[i], low_bytes[i],
                   add_where(splat(0), ninth_bits[i / 8], i % 8 * 4, 1));
    NO_UNROLL
    for (size_t g = 0; g < 8; g++) {
        weight_group group;

        signed_codes_of_4(&iq3_s_grid, &indices[2 * g], signs[g], iq3_s_codes, group.codes);
        group.subscales[0] = odd_subscale(subscales >> 4 * (int)g, 0, 4);
        emit_group(out, (int)g, &group);
    }
    emit_scale(out, load_half_column(rows));
}
