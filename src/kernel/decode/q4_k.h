/* Q4_K: 256 weights in 144 bytes.
 *    0  the fp16 scale and minimum scale
 *    4  a 6-bit subscale and minimum for each group
 *   16  four times 32 bytes: the low nibbles are one group, the high nibbles the next
 * weight = scale * subscale * code - minimum scale * minimum */
#pragma once

#include "kernel/decoder.h"

static const scheme q4_k_scheme = {.largest = 15, .scale_every = 32, .offset = true};

/* Words 1 and 2 have the first four subscales and minimums, and in their top bits those of the
 * last four, whose low nibbles share word 3. */
INLINE void unpack_k_head(const words head[4], words subscales[2], words minimums[2])
{
    subscales[0] = move_bits(head[1], 0, 6, 0);
    minimums[0] = move_bits(head[2], 0, 6, 0);
    subscales[1] = low_nibbles(head[3]) | move_bits(head[1], 6, 2, 4);
    minimums[1] = high_nibbles(head[3]) | move_bits(head[2], 6, 2, 4);
}

INLINE void q4_k_decode(row_tile rows, sink *out)
{
    words head[4], subscales[2], minimums[2], packed[8];

    load_columns(rows, 0, head);
    unpack_k_head(head, subscales, minimums);
    UNROLL
    for (int g = 0; g < 8; g++) {
        weight_group group;

        if (g % 2 == 0)
            load_many_columns(rows, 16 + 16 * g, 8, packed);
        UNROLL
        for (int i = 0; i < 8; i++)
            group.codes[i] = move_bits(packed[i], g % 2 * 4, 4, 0);
        group.subscales[0] = unsigned_subscale(subscales[g / 4], g % 4);
        emit_group(out, g, &group);
    }
    emit_scale_and_minimums(out, half_to_float(head[0]), half_to_float(head[0] >> 16), minimums);
}
