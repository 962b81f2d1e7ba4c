/* Q4_0: 32 weights in 18 bytes. An fp16 scale, then 16 bytes of nibbles.
 * weight = scale * (code - 8) */
#pragma once

#include "kernel/decoder.h"

static const scheme q4_0_scheme = {.bias = 8, .largest = 8, .scale_every = 32};

INLINE void q4_0_decode(row_tile rows, sink *out)
{
    weight_group group;

    group.scales[0] = load_half_column(rows);
    load_nibbles(rows, 2, group.codes);
    emit_group(out, 0, &group);
}
