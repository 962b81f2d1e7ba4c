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
    /* 15 +- 1, 3, ... 15. */
    static const uint8_t codes[16] = {16, 18, 20, 22, 24, 26, 28, 30, 14, 12, 10, 8, 6, 4, 2, 0};
    words indices[8][2], ninth_bits[4], signs[8], subscales = load_word_before(rows, 110);

    load_many_columns(rows, 2, 16, (words *)indices);
    load_columns(rows, 66, ninth_bits);
    load_many_columns(rows, 74, 8, signs);
    NO_UNROLL
    for (int g = 0; g < 8; g++) {
        words bits = ninth_bits[g / 4] >> g % 4 * 8;
        weight_group group;

        look_up_grid(&iq3_s_grid, indices[g][0], add_where(splat(0), bits, 0, 1), group.codes);
        look_up_grid(&iq3_s_grid, indices[g][1], add_where(splat(0), bits, 4, 1), group.codes + 4);
        sign_levels(group.codes, signs[g], codes);
        group.subscales[0] = odd_subscale(subscales, 4 * g, 4);
        emit_group(out, g, &group);
    }
    emit_scale(out, half_to_float(load_first_word(rows)));
}
