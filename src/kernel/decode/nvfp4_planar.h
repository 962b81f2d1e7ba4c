/* NVFP4 as ModelOpt and compressed-tensors store it: E2M1 nibbles in order, and an unsigned E4M3
 * for each 16 in the scales' plane. weight = scale * the nibble's value */
#pragma once

#include "kernel/decode/nvfp4.h"

static const scheme nvfp4_planar_scheme = {
    .bias = 12, .largest = 12, .scale_every = 16, .interleave = 2};

INLINE void nvfp4_planar_decode(row_tile rows, sink *out)
{
    const words scales = next_scale_bytes(out);
    weight_group group;

    group.scales[0] = nvfp4_scale(scales, 0);
    group.scales[1] = nvfp4_scale(scales, 1);
    load_ordered_nibbles(rows, group.codes);
    translate(group.codes, broadcast_quad(fp4_codes));
    emit_group(out, 0, &group);
}
