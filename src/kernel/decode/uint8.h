/* compressed-tensors' packed int8: unsigned bytes. The planes have a float scale and a byte of zero
 * for each scale group. weight = scale * (code - 128) + scale * (128 - zero) */
#pragma once

#include "kernel/decoder.h"

static const scheme uint8_scheme = {.wide = true, .scale_every = 32, .offset = true};

INLINE void uint8_decode(row_tile rows, sink *out)
{
    weight_group group;

    next_float_scale(out, &group);
    load_many_columns(rows, 0, 8, group.codes);
    UNROLL
    for (int i = 0; i < 8; i++)
        group.codes[i] = wide_codes(less_128(group.codes[i]));
    emit_group(out, 0, &group);
}
