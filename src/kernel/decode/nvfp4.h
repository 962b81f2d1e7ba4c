/* NVFP4: 64 weights in 36 bytes. Four unsigned E4M3 scales, then for each 8 bytes of E2M1 nibbles:
 * the low ones are weights 0-7, the high ones 8-15. weight = scale * the nibble's value */
#pragma once

#include "kernel/decode/mxfp4.h"

static const scheme nvfp4_scheme = {.bias = 12, .largest = 12, .scale_every = 16};

/* Half of the scale in byte `index`, as the codes are doubled. A subnormal E4M3, read as if it were
 * normal, is halfway between its value and the least normal one. */
INLINE floats nvfp4_scale(words scales, int index)
{
    const words placed = index < 3 ? scales << (20 - 8 * index) : scales >> 4;
    const floats normal = (floats)((placed & 0x7f << 20) + (119 << 23));
    return smaller(normal, normal + normal - 0x1p-7F);
}

INLINE void nvfp4_decode(row_tile rows, sink *out)
{
    words scales = load_first_word(rows);

    scales &= (words)((bytes)scales != 0x7f); /* ggml reads this NaN as zero */
    UNROLL
    for (int g = 0; g < 2; g++) {
        words packed[4];
        weight_group group;

        load_columns(rows, 4 + 16 * g, packed);
        UNROLL
        for (int i = 0; i < 4; i++) {
            group.codes[i / 2 * 4 + i % 2] = low_nibbles(packed[i]);
            group.codes[i / 2 * 4 + i % 2 + 2] = high_nibbles(packed[i]);
        }
        translate(group.codes, broadcast_quad(fp4_codes));
        group.scales[0] = nvfp4_scale(scales, 2 * g);
        group.scales[1] = nvfp4_scale(scales, 2 * g + 1);
        emit_group(out, g, &group);
    }
}
