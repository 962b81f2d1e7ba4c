/* IQ3_S: 256 weights in 110 bytes.
 *    0  the fp16 scale
 *    2  for each 4 weights, the low byte of a grid index
 *   66  the indices' ninth bits
 *   74  a sign for each weight
 *  106  a 4-bit subscale for each group
 * weight = scale * (2 * subscale + 1) * signed grid value */
#pragma once

#include "kernel/signs.h"

static const scheme iq3_s_scheme = {.bias = 15, .largest = 15, .scale_every = 32};

INLINE void iq3_s_decode(row_tile rows, sink *out)
{
    /* 15 -+ 1, 3, ... 15. */
    static const uint8_t codes[16] = {14, 16, 12, 18, 10, 20, 8, 22, 6, 24, 4, 26, 2, 28, 0, 30};
    words low_bytes[16], ninth_bits[4], signs[8], subscales = load_word_before(rows, 110);
    grid_indices indices[16];

    load_many_columns(rows, 2, 16, low_bytes);
    load_columns(rows, 66, ninth_bits);
    load_many_columns(rows, 74, 8, signs);
    UNROLL
    for (int i = 0; i < 16; i++)
        index_grid(&indices[i], low_bytes[i], add_where(splat(0), ninth_bits[i / 8], i % 8 * 4, 1));
    NO_UNROLL
    for (size_t g = 0; g < 8; g++) {
        weight_group group;

        look_up_grid(&iq3_s_grid, &indices[2 * g], group.codes);
        look_up_grid(&iq3_s_grid, &indices[2 * g + 1], group.codes + 4);
        sign_levels(group.codes, signs[g], codes);
        group.subscales[0] = odd_subscale(subscales, 4 * (int)g, 4);
        emit_group(out, (int)g, &group);
    }
    emit_scale(out, load_half_column(rows));
}
