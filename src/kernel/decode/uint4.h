/* compressed-tensors' asymmetric int4: nibbles in order. The planes have a float scale and a nibble
 * of zero for each scale group. weight = scale * code - scale * zero */
#pragma once

#include "kernel/decoder.h"

static const scheme uint4_scheme = {
    .largest = 15, .scale_every = 32, .offset = true, .interleave = 2};

INLINE void uint4_decode(row_tile rows, sink *out)
{
    weight_group group;

    next_float_scale(out, &group);
    load_ordered_nibbles(rows, group.codes);
    emit_group(out, 0, &group);
}
