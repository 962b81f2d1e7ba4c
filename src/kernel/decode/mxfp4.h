/* MXFP4: 32 weights in 17 bytes. An exponent e, then 16 bytes of E2M1 nibbles.
 * weight = 2^(e - 128) * twice the nibble's value */
#pragma once

#include "kernel/decoder.h"

static const scheme mxfp4_scheme = {.bias = 12, .largest = 12, .scale_every = 32, .ribbons = true};

/* 12 + twice each E2M1 value. */
static const uint8_t fp4_codes[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

/* 2^(e - 128), which is subnormal for e below 2. */
INLINE floats mxfp4_scale(words exponent)
{
    return larger((floats)((exponent - 1) << 23), (floats)((exponent + 1) << 21));
}

INLINE void mxfp4_decode(row_tile rows, sink *out)
{
    words packed[4];
    weight_group group;

    group.scales[0] = mxfp4_scale(block_byte(rows, out));
    block_columns(rows, out, 1, packed);
    UNROLL
    for (int i = 0; i < 8; i++)
        group.codes[i] = look_up_nibbles(broadcast_quad(fp4_codes), packed[i % 4] >> i / 4 * 4);
    emit_group(out, 0, &group);
}
