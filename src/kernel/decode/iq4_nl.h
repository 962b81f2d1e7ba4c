/* IQ4_NL: 32 weights in 18 bytes. An fp16 scale, then 16 bytes of nibbles.
 * weight = scale * iq4_values[nibble] */
#pragma once

#include "kernel/decoder.h"

static const scheme iq4_nl_scheme = {.wide = true, .scale_every = 32};

static const int8_t iq4_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

INLINE void iq4_nl_decode(row_tile rows, sink *out)
{
    weight_group group;

    group.scales[0] = load_half_column(rows);
    load_nibbles(rows, 2, group.codes);
    translate(group.codes, wide_codes(broadcast_quad(iq4_values)));
    emit_group(out, 0, &group);
}
