/* IQ4_XS: 256 weights in 136 bytes.
 *    0  the fp16 scale
 *    2  a 6-bit subscale for each group: 2 bytes with the top two bits, then 4 bytes of nibbles
 *    8  for each group, 16 bytes of nibbles
 * weight = scale * (subscale - 32) * iq4_values[nibble] */
#pragma once

#include "kernel/decode/iq4_nl.h"

static const scheme iq4_xs_scheme = {.wide = true, .scale_every = 32};

INLINE void iq4_xs_decode(row_tile rows, sink *out)
{
    words head[4];

    load_columns(rows, 0, head);
    UNROLL
    for (int g = 0; g < 8; g++) {
        words subscales = spread_fields(head[1] >> g / 4 * 16, 4) |
                          spread_fields(head[0] >> (16 + g / 4 * 8), 2) << 4;
        weight_group group;

        load_nibbles(rows, 8 + 16 * g, group.codes);
        translate(group.codes, wide_codes(broadcast_quad(iq4_values)));
        group.subscales[0] = subscale(add_bytes(subscales, splat_byte(-32)), g % 4);
        emit_group(out, g, &group);
    }
    emit_scale(out, half_to_float(head[0]));
}
