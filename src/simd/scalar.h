/* The operations of simd.h in plain C, for any CPU. Most aren't inlined, for small code. */
#pragma once

#define LANES 4
#define REGISTERS 16
#define PAIRED_DOT 0
#define WIDE_BIAS 0

#include "simd/vector.h"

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
    words a = vectors[0], b = vectors[1], c = vectors[2], d = vectors[3];
    for (int i = 0; i < 4; i++)
        vectors[i] = (words){a[i], b[i], c[i], d[i]};
}

NO_INLINE words shuffle_bytes(words table, words indices)
{
    bytes from = (bytes)table, picks = (bytes)indices, result = {0};
    for (int i = 0; i < 16; i++)
        result[i] = picks[i] & 0x80 ? 0 : from[picks[i] & 15];
    return (words)result;
}

INLINE void interleave_bytes(words a, words b, words out[2])
{
    uint8_t both[32];

    for (size_t i = 0; i < 16; i++) {
        both[2 * i] = ((bytes)a)[i];
        both[2 * i + 1] = ((bytes)b)[i];
    }
    memcpy(out, both, sizeof both);
}

INLINE words pack_bytes(const words vectors[4])
{
    bytes result = {0};
    for (int i = 0; i < 16; i++)
        result[i] = (uint8_t)vectors[i / 4][i % 4];
    return (words)result;
}

INLINE void store_halfwords(void *at, words vector)
{
    uint16_t halves[4];
    for (int i = 0; i < 4; i++)
        halves[i] = (uint16_t)vector[i];
    memcpy(at, halves, sizeof halves);
}

INLINE words load_halfwords(const void *at)
{
    uint16_t halves[4];
    memcpy(halves, at, sizeof halves);
    return (words){halves[0], halves[1], halves[2], halves[3]};
}

NO_INLINE words add_where(words codes, words bits, int first, int amount)
{
    bytes result = (bytes)codes;
    for (int i = 0; i < 16; i++)
        result[i] += (bits[i / 4] >> (first + i % 4) & 1) * amount;
    return (words)result;
}

NO_INLINE words dot(words sums, words codes, words inputs)
{
    chars a = (chars)codes, b = (chars)inputs;
    words products = {0};
    UNROLL
    for (int i = 0; i < 16; i += 4)
        products[i / 4] =
            a[i] * b[i] + a[i + 1] * b[i + 1] + a[i + 2] * b[i + 2] + a[i + 3] * b[i + 3];
    return sums + products;
}

INLINE words dot_wide(words sums, words codes, words inputs)
{
    return dot(sums, codes, inputs);
}

NO_INLINE words multiply_pairs(words a, words b)
{
    shorts x = (shorts)a, y = (shorts)b;
    words result = {0};
    for (int i = 0; i < 8; i++)
        result[i / 2] += x[i] * y[i];
    return result;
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
    (void)stride;
    out[0] = (words)half_to_float(load_halfwords(at));
    out[1] = (words)half_to_float(load_halfwords(at + 8));
}

INLINE void load_bfloat_quads(const uint8_t *at, size_t stride, words out[2])
{
    (void)stride;
    out[0] = load_halfwords(at) << 16;
    out[1] = load_halfwords(at + 8) << 16;
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return a * b + c;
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
    float largest = values[0];
    for (int i = 1; i < 4; i++)
        largest = values[i] > largest ? values[i] : largest;
    return largest;
}

INLINE floats square_root(floats values)
{
    for (int i = 0; i < 4; i++)
        values[i] = __builtin_sqrtf(values[i]);
    return values;
}

INLINE words pin(words value)
{
#if defined(__x86_64__)
    __asm__("" : "+x"(value));
#else
    __asm__("" : "+w"(value));
#endif
    return value;
}
