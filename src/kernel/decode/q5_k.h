/* Q5_K: 256 weights in 176 bytes. Q4_K, with 32 more bytes before the nibbles: bit g of byte i is
 * the fifth bit for weight i of group g. */
#pragma once

#include "kernel/decode/q4_k.h"

static const scheme q5_k_scheme = {.largest = 31, .scale_every = 32, .offset = true};

INLINE void q5_k_decode(row_tile rows, sink *out)
{
    words head[4], subscales[2], minimums[2], fifth_bits[8], packed[8];

    load_columns(rows, 0, head);
    unpack_k_head(head, subscales, minimums);
    load_many_columns(rows, 16, 8, fifth_bits);
    UNROLL
    for (int g = 0; g < 8; g++) {
        weight_group group;

        if (g % 2 == 0)
            load_many_columns(rows, 48 + 16 * g, 8, packed);
        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] =
                move_bits(packed[i], g % 2 * 4, 4, 0) | move_bits(fifth_bits[i], g, 1, 4);
        group.subscales[0] = unsigned_subscale(subscales[g / 4], g % 4);
        emit_group(out, g, &group);
    }
    emit_scale_and_minimums(out, half_to_float(head[0]), half_to_float(head[0] >> 16), minimums);
}
