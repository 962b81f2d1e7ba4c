/* Q5_1: 32 weights in 24 bytes. An fp16 scale and offset, then codes as in Q5_0.
 * weight = scale * code + offset */
#pragma once

#include "kernel/decode/q5_0.h"

static const scheme q5_1_scheme = {.largest = 31, .scale_every = 32, .offset = true};

INLINE void q5_1_decode(row_tile rows, sink *out)
{
    words head[4];
    weight_group group;

    load_columns(rows, 0, head);
    group.scales[0] = half_to_float(head[0]);
    group.offset = half_to_float(head[0] >> 16);
    load_five_bit_codes(rows, 8, head[1], group.codes);
    emit_group(out, 0, &group);
}
