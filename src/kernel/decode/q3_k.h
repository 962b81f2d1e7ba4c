/* Q3_K: 256 weights in 110 bytes.
 *    0  the codes' third bits: bit g of byte i is for weight i of group g
 *   32  their low two bits, as in Q2_K
 *   96  16 subscales of 6 bits: 8 bytes of nibbles, then 4 bytes with the top two bits
 *  108  the fp16 scale
 * weight = scale * (subscale - 32) * (code - 4) */
#pragma once

#include "kernel/decoder.h"

static const scheme q3_k_scheme = {.bias = 4, .largest = 4, .scale_every = 16};

INLINE void q3_k_decode(row_tile rows, sink *out)
{
    words third_bits[8], packed[8], tail[4];

    load_many_columns(rows, 0, 8, third_bits);
    load_columns(rows, 92, tail);
    UNROLL
    for (int g = 0; g < 8; g++) {
        words subscales =
            move_bits(tail[1 + g / 2 % 2], g / 4 * 4, 4, 0) | move_bits(tail[3], g / 2 * 2, 2, 4);
        weight_group group;

        if (g % 4 == 0)
            load_many_columns(rows, 32 + 8 * g, 8, packed);
        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] =
                move_bits(packed[i], g % 4 * 2, 2, 0) | move_bits(third_bits[i], g, 1, 2);
        subscales = add_bytes(subscales, splat_byte(-32));
        group.subscales[0] = subscale(subscales, g % 2 * 2);
        group.subscales[1] = subscale(subscales, g % 2 * 2 + 1);
        emit_group(out, g, &group);
    }
    emit_scale(out, half_to_float(load_word_before(rows, 110) >> 16));
}
