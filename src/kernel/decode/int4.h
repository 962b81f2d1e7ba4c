/* compressed-tensors' int4: nibbles in order, and a float for each scale group in the scales'
 * plane. weight = scale * (code - 8) */
#pragma once

#include "kernel/decoder.h"

static const scheme int4_scheme = {.bias = 8, .largest = 8, .scale_every = 32, .interleave = 2};

INLINE void int4_decode(row_tile rows, sink *out)
{
    weight_group group;

    next_float_scale(out, &group);
    load_ordered_nibbles(rows, group.codes);
    emit_group(out, 0, &group);
}
