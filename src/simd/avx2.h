/* 256-bit x86 with FMA and F16C; with AVX-VNNI too for the `avxvnni` rung. */
#pragma once

#include <immintrin.h>

#define LANES 8
#define REGISTERS 16
#if defined(__AVXVNNI__)
#define PAIRED_DOT 0
#define WIDE_BIAS 128
#else
#define PAIRED_DOT 1
#define WIDE_BIAS 0
#endif

#include "simd/vector.h"

typedef __m256i native;
typedef __m256 native_floats;
#define X86(name) _mm256_##name

#include "simd/x86.h"

INLINE words load_quads(const uint8_t *at, size_t stride)
{
    return (words)_mm256_inserti128_si256(_mm256_castsi128_si256(load_128(at)),
                                          load_128(at + stride), 1);
}

INLINE words broadcast_quad(const void *at)
{
    return (words)_mm256_broadcastsi128_si256(load_128(at));
}

INLINE words pack_bytes(const words vectors[4])
{
    return (words)_mm256_permutevar8x32_epi32(pack_quads(vectors),
                                              _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

INLINE __m128i low_halves(words vector)
{
    words packed = shuffle_bytes(
        vector, (words){0x05040100, 0x0d0c0908, ~0U, ~0U, ~0U, ~0U, 0x05040100, 0x0d0c0908});
    return _mm256_castsi256_si128((native)packed) | _mm256_extracti128_si256((native)packed, 1);
}

INLINE void store_halfwords(void *at, words vector)
{
    _mm_storeu_si128((__m128i *)at, low_halves(vector));
}

INLINE words load_halfwords(const void *at)
{
    return (words)_mm256_cvtepu16_epi32(load_128(at));
}

#define OWN_NARROW_COLUMNS

INLINE floats load_half_column(row_tile rows)
{
    return (floats)_mm256_cvtph_ps(load_eight_halfwords(rows));
}

INLINE words load_byte_column(row_tile rows)
{
    typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));
    sixteen_bytes found = (sixteen_bytes)load_128(rows.at);

    UNROLL
    for (size_t i = 1; i < 8; i++)
        found[i] = rows.at[i % 4 * rows.stride + i / 4 * 4 * rows.stride];
    return (words)_mm256_cvtepu8_epi32((__m128i)found);
}

#if !PAIRED_DOT
/* These are in assembly for the reason that avx512.h gives. */
INLINE words dot(words sums, words codes, words inputs)
{
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(codes), "x"(inputs));
    return sums;
}

#define OWN_SINGLE_DOT

/* Beside a decoder, with registers short, gcc does better with the intrinsic. */
INLINE words dot_word_once(words sums, words codes, const int8_t *inputs, size_t word, bool wide)
{
    (void)wide;
    return (words)_mm256_dpbusd_avx_epi32((native)sums, (native)codes,
                                          (native)broadcast_word(inputs + 4 * word));
}

#define OWN_PAIR_SUMS

INLINE words add_pair_products(words sums, words a, words b)
{
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
    return sums;
}
#endif

INLINE words smaller_ints(words a, words b)
{
    return (words)_mm256_min_epi32((native)a, (native)b);
}

INLINE floats half_to_float(words halves)
{
    return (floats)_mm256_cvtph_ps(low_halves(halves));
}

INLINE void load_half_quads(const uint8_t *at, size_t stride, words out[2])
{
    __m128i first = load_128(at), second = load_128(at + stride);

    out[0] = (words)_mm256_cvtph_ps(_mm_unpacklo_epi64(first, second));
    out[1] = (words)_mm256_cvtph_ps(_mm_unpackhi_epi64(first, second));
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return (floats)_mm256_fmadd_ps((native_floats)a, (native_floats)b, (native_floats)c);
}

INLINE float largest_lane(floats values)
{
    return largest_of_four(_mm_max_ps(_mm256_castps256_ps128((native_floats)values),
                                      _mm256_extractf128_ps((native_floats)values, 1)));
}
