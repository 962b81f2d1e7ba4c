/* Armv8-A; with the dot product extension too for the `dotprod` rung. */
#pragma once

#include <arm_neon.h>

#define LANES 4
#define REGISTERS 32
#define WIDE_BIAS 0
#if defined(__ARM_FEATURE_DOTPROD)
#define PAIRED_DOT 0
#else
#define PAIRED_DOT 1
#endif

#include "simd/vector.h"

/* Grids are loaded an entry at a time, as `tbl` reaches only 64 bytes: see simd/grid.h. */
#define JOINS_GRID_ENTRIES

INLINE words load_quads(const uint8_t *at, size_t stride)
{
    (void)stride;
    return load_words(at);
}

INLINE words broadcast_quad(const void *at)
{
    return load_words(at);
}

INLINE void transpose_quads(words vectors[4])
{
    uint64x2_t even01 = (uint64x2_t)vtrn1q_u32((uint32x4_t)vectors[0], (uint32x4_t)vectors[1]);
    uint64x2_t even23 = (uint64x2_t)vtrn1q_u32((uint32x4_t)vectors[2], (uint32x4_t)vectors[3]);
    uint64x2_t odd01 = (uint64x2_t)vtrn2q_u32((uint32x4_t)vectors[0], (uint32x4_t)vectors[1]);
    uint64x2_t odd23 = (uint64x2_t)vtrn2q_u32((uint32x4_t)vectors[2], (uint32x4_t)vectors[3]);
    vectors[0] = (words)vtrn1q_u64(even01, even23);
    vectors[1] = (words)vtrn1q_u64(odd01, odd23);
    vectors[2] = (words)vtrn2q_u64(even01, even23);
    vectors[3] = (words)vtrn2q_u64(odd01, odd23);
}

INLINE words shuffle_bytes(words table, words indices)
{
    return (words)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)indices);
}

INLINE void interleave_bytes(words a, words b, words out[2])
{
    out[0] = (words)vzip1q_u8((uint8x16_t)a, (uint8x16_t)b);
    out[1] = (words)vzip2q_u8((uint8x16_t)a, (uint8x16_t)b);
}

INLINE words pack_bytes(const words vectors[4])
{
    return (words)vuzp1q_u8((uint8x16_t)vuzp1q_u16((uint16x8_t)vectors[0], (uint16x8_t)vectors[1]),
                            (uint8x16_t)vuzp1q_u16((uint16x8_t)vectors[2], (uint16x8_t)vectors[3]));
}

INLINE void store_halfwords(void *at, words vector)
{
    vst1_u8(at, (uint8x8_t)vmovn_u32((uint32x4_t)vector));
}

INLINE words load_halfwords(const void *at)
{
    return (words)vmovl_u16((uint16x4_t)vld1_u8(at));
}

INLINE words add_where(words codes, words bits, int first, int amount)
{
    words spread = shuffle_bytes(bits, within_lane(first / 8 * 0x01010101U));
    words mask = (words)vtstq_u8((uint8x16_t)spread, (uint8x16_t)splat(0x08040201U << first % 8));
    return add_bytes(codes, mask & splat_byte(amount));
}

INLINE words dot(words sums, words codes, words inputs)
{
    int8x16_t a = (int8x16_t)codes, b = (int8x16_t)inputs;
#if PAIRED_DOT
    int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
    return (words)((halfwords)sums + (halfwords)pairs);
#else
    return (words)vdotq_s32((int32x4_t)sums, a, b);
#endif
}

INLINE words dot_wide(words sums, words codes, words inputs)
{
    return dot(sums, codes, inputs);
}

#if defined(__ARM_FEATURE_DOTPROD)
#define OWN_WORD_DOT

/* The four words of a quad ask for the same load, which the compiler makes once. */
INLINE words hold_word(const int8_t *inputs, size_t word)
{
    return load_words(inputs + word / 4 * 16);
}

INLINE words dot_word(words sums, words codes, words held, size_t word, bool wide)
{
    const int32x4_t before = (int32x4_t)sums;
    const int8x16_t a = (int8x16_t)codes, b = (int8x16_t)held;

    (void)wide;
    /* The lane must be a literal. */
    return (words)(word % 4 == 0   ? vdotq_laneq_s32(before, a, b, 0)
                   : word % 4 == 1 ? vdotq_laneq_s32(before, a, b, 1)
                   : word % 4 == 2 ? vdotq_laneq_s32(before, a, b, 2)
                                   : vdotq_laneq_s32(before, a, b, 3));
}

INLINE void hold_minimums(words held[8], const words *minimums, int count)
{
    UNROLL
    for (int i = 0; i < count / 4; i++)
        held[i] = minimums[i];
}

/* A sum is 256 * high + low, for two signed bytes that sdot can take. Sums of 32 inputs are far
 * too small for `high` to overflow as it is rounded. */
INLINE words dot_minimums(const words held[8], const int16_t *sums, int count)
{
    const int16x8_t first = vld1q_s16(sums), last = vld1q_s16(sums + count - 8);
    const words high = (words)vrshrn_high_n_s16(vrshrn_n_s16(first, 8), last, 8);
    const words low = (words)vuzp1q_s8((int8x16_t)first, (int8x16_t)last);
    words total = {0};

    UNROLL
    for (int i = 0; i < count / 4; i++)
        total = dot_word(total, held[i], high, i, false);
    total <<= 8;
    UNROLL
    for (int i = 0; i < count / 4; i++)
        total = dot_word(total, held[i], low, i, false);
    return total;
}
#endif

INLINE words multiply_pairs(words a, words b)
{
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return (words)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

INLINE words smaller_ints(words a, words b)
{
    return (words)vminq_s32((int32x4_t)a, (int32x4_t)b);
}

INLINE floats half_to_float(words halves)
{
    return (floats)vcvt_f32_f16((float16x4_t)vmovn_u32((uint32x4_t)halves));
}

INLINE void load_half_quads(const uint8_t *at, size_t stride, words out[2])
{
    words packed = load_quads(at, stride);

    out[0] = (words)vcvt_f32_f16(vget_low_f16((float16x8_t)packed));
    out[1] = (words)vcvt_high_f32_f16((float16x8_t)packed);
}

INLINE void load_bfloat_quads(const uint8_t *at, size_t stride, words out[2])
{
    words packed = load_quads(at, stride);

    out[0] = (words)vzip1q_u16(vdupq_n_u16(0), (uint16x8_t)packed);
    out[1] = (words)vzip2q_u16(vdupq_n_u16(0), (uint16x8_t)packed);
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return (floats)vfmaq_f32((float32x4_t)c, (float32x4_t)a, (float32x4_t)b);
}

INLINE floats larger(floats a, floats b)
{
    return choose_floats(a > b, a, b);
}

INLINE floats smaller(floats a, floats b)
{
    return choose_floats(a < b, a, b);
}

INLINE float largest_lane(floats values)
{
    return vmaxvq_f32((float32x4_t)values);
}

INLINE floats square_root(floats values)
{
    return (floats)vsqrtq_f32((float32x4_t)values);
}

INLINE words pin(words value)
{
    __asm__("" : "+w"(value));
    return value;
}
