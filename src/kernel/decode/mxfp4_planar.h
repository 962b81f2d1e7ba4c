/* MXFP4 as gpt-oss stores it: 32 E2M1 nibbles in order, and their exponent e in the scales' plane.
 * weight = 2^(e - 127) * the nibble's value */
#pragma once

#include "kernel/decode/mxfp4.h"

static const scheme mxfp4_planar_scheme = {
    .bias = 12, .largest = 12, .scale_every = 32, .interleave = 2};

INLINE void mxfp4_planar_decode(row_tile rows, sink *out)
{
    weight_group group;

    group.scales[0] = mxfp4_scale(next_scale_bytes(out) & 0xff);
    load_ordered_nibbles(rows, group.codes);
    translate(group.codes, broadcast_quad(fp4_codes));
    emit_group(out, 0, &group);
}
