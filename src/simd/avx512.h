/* 512-bit x86: F, BW, DQ and VL, and what VNNI, VBMI and BF16 add on the rungs that have them. */
#pragma once

#include <immintrin.h>

#define LANES 16
#define REGISTERS 32
#if defined(__AVX512VNNI__)
#define PAIRED_DOT 0
#define WIDE_BIAS 128
#else
#define PAIRED_DOT 1
#define WIDE_BIAS 0
#endif

#include "simd/vector.h"

typedef __m512i native;
typedef __m512 native_floats;
#define X86(name) _mm512_##name

#include "simd/x86.h"

INLINE __m256i load_two_quads(const uint8_t *at, size_t stride)
{
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load_128(at)), load_128(at + stride), 1);
}

INLINE words load_quads(const uint8_t *at, size_t stride)
{
    return (words)_mm512_inserti64x4(_mm512_castsi256_si512(load_two_quads(at, stride)),
                                     load_two_quads(at + 2 * stride, stride), 1);
}

#define OWN_QUAD_PAIRS

/* Four loads and four shuffles, where two calls of load_quads take eight and six. */
INLINE void load_quad_pairs(const uint8_t *at, size_t stride, words *first, words *second)
{
    native rows[2];

    UNROLL
    for (size_t i = 0; i < 2; i++)
        rows[i] = _mm512_inserti64x4(
            _mm512_castsi256_si512(_mm256_loadu_si256((const __m256i *)(at + 2 * i * stride))),
            _mm256_loadu_si256((const __m256i *)(at + (2 * i + 1) * stride)), 1);
    *first = (words)_mm512_shuffle_i32x4(rows[0], rows[1], 0x88);
    *second = (words)_mm512_shuffle_i32x4(rows[0], rows[1], 0xdd);
}

INLINE words broadcast_quad(const void *at)
{
    return (words)_mm512_broadcast_i32x4(load_128(at));
}

INLINE words pack_bytes(const words vectors[4])
{
    const words order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    return (words)_mm512_permutexvar_epi32((native)order, pack_quads(vectors));
}

INLINE void store_halfwords(void *at, words vector)
{
    _mm256_storeu_si256((__m256i *)at, _mm512_cvtepi32_epi16((native)vector));
}

INLINE words load_halfwords(const void *at)
{
    return (words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)at));
}

#define OWN_HALF_LOAD

INLINE floats load_halves(const void *at)
{
    return (floats)_mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)at));
}

#define OWN_E4M3_LOAD

/* Widens LANES bytes of E4M3 to floats. In the place of an fp16's sign, low exponent bits and high
 * mantissa bits, a byte stands for 2^-8 of its value, even if it is subnormal. */
INLINE words load_e4m3(const void *at)
{
    const __m256i placed = _mm256_slli_epi16(_mm256_cvtepi8_epi16(load_128(at)), 7);

    return (words)((floats)_mm512_cvtph_ps(placed & _mm256_set1_epi16(~0x4000)) * 256);
}

#define OWN_NARROW_COLUMNS

/* The first two bytes of each row. */
INLINE __m256i load_halfword_column(row_tile rows)
{
    const row_tile later = {rows.at + 8 * rows.stride, rows.stride};

    return _mm256_set_m128i(load_eight_halfwords(later), load_eight_halfwords(rows));
}

INLINE floats load_half_column(row_tile rows)
{
    return (floats)_mm512_cvtph_ps(load_halfword_column(rows));
}

INLINE words load_byte_column(row_tile rows)
{
    return (words)_mm512_cvtepu16_epi32(load_halfword_column(rows)) & 0xff;
}

#define OWN_STRADDLE

/* VBMI2 has an instruction for it. Without that, a blend and a rotation beat two shifts and an or.
 */
INLINE words straddle(words low, words high, int skipped)
{
    const native bits = (native)splat(8 * skipped);

#if defined(__AVX512VBMI2__)
    return (words)_mm512_shrdv_epi32((native)low, (native)high, bits);
#else
    enum { FIRST_IF_SECOND_ELSE_THIRD = 0xe2 };
    const native kept = (native)splat(~0U << 8 * skipped);

    return (words)_mm512_rorv_epi32(
        _mm512_ternarylogic_epi32((native)low, kept, (native)high, FIRST_IF_SECOND_ELSE_THIRD),
        bits);
#endif
}

INLINE words add_where(words codes, words bits, int first, int amount)
{
    words spread = shuffle_bytes(bits, within_lane(first / 8 * 0x01010101U));
    __mmask64 set = _mm512_test_epi8_mask((native)spread, (native)splat(0x08040201U << first % 8));
    return (words)_mm512_mask_add_epi8((native)codes, set, (native)codes,
                                       (native)splat_byte(amount));
}

#if PAIRED_DOT
INLINE words dot_wide(words sums, words codes, words inputs)
{
    native flipped = _mm512_mask_sub_epi8((native)inputs, _mm512_movepi8_mask((native)codes),
                                          _mm512_setzero_si512(), (native)inputs);
    return dot(sums, (words)_mm512_abs_epi8((native)codes), (words)flipped);
}
#else
/* These are in assembly because gcc 12 copies the sums around each intrinsic, and never lets one
 * broadcast an operand from memory. Either way it would issue nearly twice the instructions. */
INLINE words dot(words sums, words codes, words inputs)
{
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(codes), "v"(inputs));
    return sums;
}

#define OWN_SINGLE_DOT

INLINE words dot_word_once(words sums, words codes, const int8_t *inputs, size_t word, bool wide)
{
    (void)wide;
    __asm__("vpdpbusd %2%{1to16%}, %1, %0"
            : "+v"(sums)
            : "v"(codes), "m"(*(const int8_t(*)[4])(inputs + 4 * word)));
    return sums;
}

#define OWN_PAIR_SUMS

INLINE words add_pair_products(words sums, words a, words b)
{
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
#endif

INLINE words smaller_ints(words a, words b)
{
    return (words)_mm512_min_epi32((native)a, (native)b);
}

INLINE floats half_to_float(words halves)
{
    return (floats)_mm512_cvtph_ps(_mm512_cvtepi32_epi16((native)halves));
}

INLINE void load_half_quads(const uint8_t *at, size_t stride, words out[2])
{
    __m256i even = load_two_quads(at, 2 * stride), odd = load_two_quads(at + stride, 2 * stride);

    out[0] = (words)_mm512_cvtph_ps(_mm256_unpacklo_epi64(even, odd));
    out[1] = (words)_mm512_cvtph_ps(_mm256_unpackhi_epi64(even, odd));
}

INLINE floats multiply_add(floats a, floats b, floats c)
{
    return (floats)_mm512_fmadd_ps((native_floats)a, (native_floats)b, (native_floats)c);
}

INLINE float largest_lane(floats values)
{
    return _mm512_reduce_max_ps((native_floats)values);
}

/* A larger grid would take 32 permutes and 64 loads. Loading only the wanted entries is faster. */
enum { MOST_PERMUTED_ENTRIES = 1024 };

#if defined(__AVX512VBMI__)
#define OWN_NIBBLE_LOOK_UP

/* Six bits of an index count. The table is the same in each quad, so the upper two need no mask. */
INLINE words look_up_nibbles(words table, words indices)
{
    return (words)_mm512_permutexvar_epi8((native)indices, (native)table);
}

#define OWN_BYTE_PERMUTE

/* Looks up a byte for each index, whose low eight bits are in `low` and the rest in `high`. One
 * permute covers 128 entries, and a tree of blends chooses among the permutes. */
INLINE words permute_bytes(const uint8_t *entries, size_t count, words low, words high)
{
    native found[MOST_PERMUTED_ENTRIES / 128];

    UNROLL
    for (size_t i = 0; i < count / 128; i++)
        found[i] = _mm512_permutex2var_epi8((native)load_words(entries + 128 * i), (native)low,
                                            (native)load_words(entries + 128 * i + 64));
    UNROLL
    for (int bit = 0; bit < __builtin_ctzll(count / 128); bit++) {
        const __mmask64 upper =
            bit == 0 ? _mm512_movepi8_mask((native)low)
                     : _mm512_test_epi8_mask((native)high, (native)splat_byte((1 << bit) / 2));

        UNROLL
        for (size_t i = 0; i < 4; i++)
            if (i < count / 256 >> bit)
                found[i] = _mm512_mask_blend_epi8(upper, found[2 * i], found[2 * i + 1]);
    }
    return (words)found[0];
}
#else
#define OWN_ENTRY_PERMUTE

/* Looks up a 16-bit entry for each 16-bit index. One permute covers 64 entries, and a tree of
 * blends chooses among the permutes by the index's upper bits. */
INLINE words permute_entries(const uint16_t *entries, size_t count, words indices)
{
    native found[MOST_PERMUTED_ENTRIES / 64];

    UNROLL
    for (size_t i = 0; i < count / 64; i++)
        found[i] = _mm512_permutex2var_epi16((native)load_words(entries + 64 * i), (native)indices,
                                             (native)load_words(entries + 64 * i + 32));
    UNROLL
    for (int bit = 0; bit < __builtin_ctzll(count / 64); bit++) {
        const __mmask32 upper =
            _mm512_test_epi16_mask((native)indices, _mm512_set1_epi16((short)(64 << bit)));

        UNROLL
        for (size_t i = 0; i < 8; i++)
            if (i < count / 128 >> bit)
                found[i] = _mm512_mask_blend_epi16(upper, found[2 * i], found[2 * i + 1]);
    }
    return (words)found[0];
}
#endif

#if defined(__AVX512BF16__)
#define OWN_BFLOAT_DOT

/* Adds the two products of bf16 halves to each lane. Subnormals count as zero.
 * The operands stay out of memory, where Bochs 3.0 misreads their displacement. */
INLINE floats dot_bfloats(floats sums, words a, words b)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b));
    return sums;
}
#endif
