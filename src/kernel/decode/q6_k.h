/* Q6_K: 256 weights in 210 bytes.
 *    0  twice 64 bytes: the low nibbles are two groups, the high nibbles the next two
 *  128  the codes' top two bits, laid out like the codes of Q2_K
 *  192  a signed subscale for each 16 weights
 *  208  the fp16 scale
 * weight = scale * subscale * (code - 32) */
#pragma once

#include "kernel/decoder.h"

static const scheme q6_k_scheme = {.bias = 32, .largest = 32, .scale_every = 16};

INLINE void q6_k_decode(row_tile rows, sink *out)
{
    static const int sharing_bytes[8] = {0, 2, 1, 3, 4, 6, 5, 7};
    words subscales[4], top_bits[8], packed[8];

    load_columns(rows, 192, subscales);
    UNROLL
    for (int n = 0; n < 8; n++) {
        const int g = sharing_bytes[n];
        weight_group group;

        if (n % 4 == 0)
            load_many_columns(rows, 128 + 8 * n, 8, top_bits);
        if (n % 2 == 0)
            load_many_columns(rows, (size_t)16 * n, 8, packed);
        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] =
                move_bits(packed[i], n % 2 * 4, 4, 0) | move_bits(top_bits[i], g % 4 * 2, 2, 4);
        group.subscales[0] = subscale(subscales[g / 2], g % 2 * 2);
        group.subscales[1] = subscale(subscales[g / 2], g % 2 * 2 + 1);
        emit_group(out, g, &group);
    }
    emit_scale(out, half_to_float(load_word_before(rows, 210) >> 16));
}
