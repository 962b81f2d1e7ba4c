/* 128-bit x86. The `avx` rung is this too, with three-operand encodings and broadcasts: AVX has no
 * wider integer operations. */
#pragma once

#include <tmmintrin.h>

#define LANES 4
#define REGISTERS 16
#define PAIRED_DOT 1
#define WIDE_BIAS 0

#include "simd/vector.h"

typedef __m128i native;
typedef __m128 native_floats;
#define X86(name) _mm_##name

#include "simd/x86.h"

INLINE words load_quads(const uint8_t *at, size_t stride)
{
    (void)stride;
    return load_words(at);
}

INLINE words broadcast_quad(const void *at)
{
    return load_words(at);
}

INLINE words pack_bytes(const words vectors[4])
{
    return (words)pack_quads(vectors);
}

INLINE void store_halfwords(void *at, words vector)
{
    words packed = shuffle_bytes(vector, (words){0x05040100, 0x0d0c0908, 0, 0});
    memcpy(at, &packed, 8);
}

INLINE words load_halfwords(const void *at)
{
    words packed = {0};
    memcpy(&packed, at, 8);
    return (words)_mm_unpacklo_epi16((native)packed, _mm_setzero_si128());
}

INLINE words smaller_ints(words a, words b)
{
    return choose((ints)a < (ints)b, a, b);
}

INLINE floats half_to_float(words halves)
{
    return half_to_float_in_software(halves);
}

INLINE void load_half_quads(const uint8_t *at, size_t stride, words out[2])
{
    words packed = load_quads(at, stride);

    out[0] = (words)half_to_float((words)_mm_unpacklo_epi16((native)packed, (native)packed));
    out[1] = (words)half_to_float((words)_mm_unpackhi_epi16((native)packed, (native)packed));
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return a * b + c;
}

INLINE float largest_lane(floats values)
{
    return largest_of_four((native_floats)values);
}
