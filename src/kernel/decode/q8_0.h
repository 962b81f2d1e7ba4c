/* Q8_0: 32 weights in 34 bytes. An fp16 scale, then signed bytes. weight = scale * value */
#pragma once

#include "kernel/decoder.h"

static const scheme q8_0_scheme = {.wide = true, .scale_every = 32};

INLINE void q8_0_decode(row_tile rows, sink *out)
{
    weight_group group;

    group.scales[0] = load_half_column(rows);
    load_many_columns(rows, 2, 8, group.codes);
    UNROLL
    for (int i = 0; i < 8; i++)
        group.codes[i] = wide_codes(group.codes[i]);
    emit_group(out, 0, &group);
}
