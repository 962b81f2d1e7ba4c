/* Q4_0: 32 weights in 18 bytes. An fp16 scale, then 16 bytes of nibbles.
 * weight = scale * (code - 8) */
#pragma once

#include "kernel/decoder.h"

static const scheme q4_0_scheme = {.bias = 8, .largest = 8, .scale_every = 32, .ribbons = true};

INLINE void q4_0_decode(row_tile rows, sink *out)
{
    words packed[4];
    weight_group group;

    group.scales[0] = block_half(rows, out);
    block_columns(rows, out, 2, packed);
    unpack_nibbles(packed, group.codes);
    emit_group(out, 0, &group);
}
