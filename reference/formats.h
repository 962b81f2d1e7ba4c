/* What the reference's formats have in common: their tables, and the reading of bits and small
 * floats. */
#pragma once

#include "reference/reference.h"

#include <math.h>

typedef reference_weight weight;

/* Each table ends with a row that has no function. */
extern const reference_format reference_block_formats[], reference_planar_formats[];

/* Where a row begins in a plane. `plane` may also be a cpumoe_matrix, for its codes. */
#define STORED_ROW(plane, expert, row)                                                          \
    (((plane).expert_data ? (const uint8_t *)(plane).expert_data[expert]                        \
                          : (const uint8_t *)(plane).data + (expert) * (plane).expert_stride) + \
     (row) * (plane).row_stride)

/* Reads `count` bits, from bit `first` of little-endian bytes. */
static inline int bits(const uint8_t *bytes, int first, int count)
{
    unsigned gathered = 0;

    for (int byte = (first + count - 1) / 8; byte >= first / 8; byte--)
        gathered = gathered << 8 | bytes[byte];
    return (int)(gathered >> first % 8 & ((1U << count) - 1));
}

/* The value of an fp16. */
static inline float half_value(int stored)
{
    const int exponent = stored >> 10 & 31, fraction = stored & 1023;
    float size = (float)fraction * 0x1p-24F;

    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    else if (exponent)
        size = (float)(1024 + fraction) * 0x1p-25F * (float)(1 << exponent);
    return stored & 0x8000 ? -size : size;
}

static inline float half(const uint8_t *bytes)
{
    return half_value(bits(bytes, 0, 16));
}

/* Twice the value of an E2M1 nibble, which is a whole number. Its scale is halved to match. */
static inline int twice_fp4(int nibble)
{
    const int exponent = nibble >> 1 & 3, fraction = nibble & 1;
    const int size = exponent ? (2 + fraction) << (exponent - 1) : fraction;
    return nibble & 8 ? -size : size;
}

static inline float unsigned_e4m3(int stored)
{
    const int exponent = stored >> 3 & 15, fraction = stored & 7;
    return exponent ? (float)((8 + fraction) << exponent) / 1024 : (float)fraction / 512;
}

/* A weight of one of the FP8 formats, whose codes are E4M3 with a sign. */
static inline weight fp8_weight(int code, float group_scale)
{
    return (weight){.scale = code & 0x80 ? -unsigned_e4m3(code) : unsigned_e4m3(code),
                    .group_scale = group_scale};
}
