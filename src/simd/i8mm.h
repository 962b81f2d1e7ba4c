/* Arm's int8 matrix multiply, on top of the `dotprod` rung.
 *
 * One instruction multiplies eight columns of two tokens by the same columns of two rows, which is
 * twice the work of a `dot`. Each operand is a *couple*: eight bytes of one token or row, then
 * eight of the other. The four sums are a *square*:
 *
 *     lane 0            lane 1            lane 2            lane 3
 *     token 0, row 0    token 0, row 1    token 1, row 0    token 1, row 1 */
#pragma once

#include "simd/neon.h"

#define OWN_SQUARE_DOT

/* Adds to a square. Every byte is signed. */
INLINE words dot_square(words square, words tokens, words rows)
{
    return (words)vmmlaq_s32((int32x4_t)square, (int8x16_t)tokens, (int8x16_t)rows);
}

/* Half 0 or 1 of `a`, then the same half of `b`. */
INLINE words join_halves(words a, words b, size_t half)
{
    const uint64x2_t first = (uint64x2_t)a, second = (uint64x2_t)b;
    return (words)(half ? vzip2q_u64(first, second) : vzip1q_u64(first, second));
}

/* The square that has a word for each row: the two at `at`. */
INLINE words row_square(const void *at)
{
    uint64_t both;
    memcpy(&both, at, sizeof both);
    return (words)vdupq_n_u64(both);
}

/* The square that has a word for each token. It reads 16 bytes at each, which saves a shuffle. */
INLINE words token_square(const void *first, const void *second)
{
    const uint32x4_t both = (uint32x4_t)join_halves(load_words(first), load_words(second), 0);
    return (words)vtrn1q_u32(both, both);
}

#define OWN_PANEL_WORD

/* A panel holds couples: word 2k is rows 0 and 1 from column 8k on, and word 2k + 1 is rows 2
 * and 3. */
INLINE words panel_word(const words codes[8], int word)
{
    const uint32x4_t left = (uint32x4_t)codes[word & ~1], right = (uint32x4_t)codes[word | 1];
    return (words)(word % 2 ? vzip2q_u32(left, right) : vzip1q_u32(left, right));
}
