/* Q2_K: 256 weights in 84 bytes.
 *    0  for each 16 weights, a subscale (low nibble) and a minimum (high nibble)
 *   16  twice 32 bytes, which hold four groups: 2 bits a weight, the first group lowest
 *   80  the fp16 scale and minimum scale
 * weight = scale * subscale * code - minimum scale * minimum */
#pragma once

#include "kernel/decoder.h"

static const scheme q2_k_scheme = {
    .largest = 3, .scale_every = 16, .offset = true, .foldable = true};

INLINE void q2_k_decode(row_tile rows, sink *out)
{
    words head[4], minimums[4], packed[8];

    load_columns(rows, 0, head);
    UNROLL
    for (int g = 0; g < 8; g++) {
        weight_group group;

        if (g % 4 == 0)
            load_many_columns(rows, 16 + 8 * g, 8, packed);
        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] = move_bits(packed[i], g % 4 * 2, 2, 0);
        group.subscales[0] = unsigned_subscale(low_nibbles(head[g / 2]), g % 2 * 2);
        group.subscales[1] = unsigned_subscale(low_nibbles(head[g / 2]), g % 2 * 2 + 1);
        minimums[g / 2] = high_nibbles(head[g / 2]);
        emit_group(out, g, &group);
    }
    words tail = load_word_before(rows, 84);
    emit_scale_and_minimums(out, half_to_float(tail), half_to_float(tail >> 16), minimums);
}
