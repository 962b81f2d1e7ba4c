/* Signed bytes, and a float for each scale group in the scales' plane. weight = scale * value */
#pragma once

#include "kernel/decoder.h"

static const scheme int8_scheme = {.wide = true, .scale_every = 32};

INLINE void int8_decode(row_tile rows, sink *out)
{
    weight_group group;

    next_float_scale(out, &group);
    load_many_columns(rows, 0, 8, group.codes);
    UNROLL
    for (int i = 0; i < 8; i++)
        group.codes[i] = wide_codes(group.codes[i]);
    emit_group(out, 0, &group);
}
