/* Q5_0: 32 weights in 22 bytes. An fp16 scale, a word with the fifth bit of each code, then 16
 * bytes of nibbles. weight = scale * (code - 16) */
#pragma once

#include "kernel/decoder.h"

static const scheme q5_0_scheme = {.bias = 16, .largest = 16, .scale_every = 32};

INLINE void load_five_bit_codes(row_tile rows, size_t offset, words fifth_bits, words codes[8])
{
    load_nibbles(rows, offset, codes);
    UNROLL
    for (int i = 0; i < 8; i++)
        codes[i] = add_where(codes[i], fifth_bits, 4 * i, 16);
}

INLINE void q5_0_decode(row_tile rows, sink *out)
{
    words head[4];
    weight_group group;

    load_columns(rows, 0, head);
    group.scales[0] = half_to_float(head[0]);
    load_five_bit_codes(rows, 6, straddle(head[0], head[1], 2), group.codes);
    emit_group(out, 0, &group);
}
