/* Q4_1: 32 weights in 20 bytes. An fp16 scale and offset, then 16 bytes of nibbles.
 * weight = scale * code + offset */
#pragma once

#include "kernel/decoder.h"

static const scheme q4_1_scheme = {.largest = 15, .scale_every = 32, .offset = true};

INLINE void q4_1_decode(row_tile rows, sink *out)
{
    words head = load_first_word(rows);
    weight_group group;

    group.scales[0] = half_to_float(head);
    group.offset = half_to_float(head >> 16);
    load_nibbles(rows, 4, group.codes);
    emit_group(out, 0, &group);
}
