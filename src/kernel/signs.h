/* What the IQ formats share: turning grid entries and signs into codes, and odd subscales.
 *
 * Each weight's level and sign are brought together in a nibble, and one byte shuffle turns that
 * into its code. Neither is shifted into place. The sign of weight j stays at bit j % 4, the grid
 * has the level in the other bits (format/grids.h), and each of the four positions has a table of
 * its own. A word of codes thus has every fourth weight, which is an interleave of 4. */
#pragma once

#include "kernel/decoder.h"
#include "simd/grid.h"

/* A format's codes, by the position of the sign and then by the nibble. */
typedef uint8_t sign_tables[4][16];

/* Fills a sign_tables. LEVEL(nibble, j) finds the level, and VALUE(level) is its magnitude. */
#define SIGN_TABLES(bias, LEVEL, VALUE)                                          \
    {                                                                            \
        SIGN_TABLE(0, bias, LEVEL, VALUE), SIGN_TABLE(1, bias, LEVEL, VALUE),    \
            SIGN_TABLE(2, bias, LEVEL, VALUE), SIGN_TABLE(3, bias, LEVEL, VALUE) \
    }
#define SIGN_TABLE(...)                                                                     \
    {                                                                                       \
        FOUR_CODES(0, __VA_ARGS__), FOUR_CODES(4, __VA_ARGS__), FOUR_CODES(8, __VA_ARGS__), \
            FOUR_CODES(12, __VA_ARGS__)                                                     \
    }
#define FOUR_CODES(first, ...)                                                                \
    CODE(first, __VA_ARGS__), CODE((first) + 1, __VA_ARGS__), CODE((first) + 2, __VA_ARGS__), \
        CODE((first) + 3, __VA_ARGS__)
#define CODE(nibble, j, bias, LEVEL, VALUE) \
    ((bias) + (1 - ((nibble) >> (j)&1) * 2) * VALUE(LEVEL(nibble, j)))

/* Where a nibble has the level, in grids of 8 weights and of 4. */
#define LEVEL_OF_8(nibble, j) ((j) < 2 ? (nibble) / 4 : (nibble) % 4)
#define LEVEL_OF_4(nibble, j) ((nibble) / (2 << (j)) << (j) | (nibble) % (1 << (j)))

/* The IQ2 grids have the values 8, 25 and 43. */
enum { IQ2_BIAS = 43 };
#define IQ2_VALUE(level) ((level) == 0 ? 8 : (level) == 1 ? 25 : 43)
static const sign_tables iq2_codes = SIGN_TABLES(IQ2_BIAS, LEVEL_OF_8, IQ2_VALUE);

/* Each byte has seven signs. The eighth makes their count even. */
INLINE words complete_signs(words sevens)
{
    static const uint8_t parity[16] = {0,   128, 128, 0,   128, 0,   0,   128,
                                       128, 0,   0,   128, 0,   128, 128, 0};
    return sevens | shuffle_bytes(broadcast_quad(parity), low_nibbles(sevens ^ sevens >> 4));
}

/* The two bytes of `signs` that belong to half 0 or 1 of a group, each widened to 16 bits. */
INLINE words signs_of_half(words signs, int half)
{
    return shuffle_bytes(signs, within_lane(half ? 0x80038002 : 0x80018000));
}

/* A group's codes, from the indices of its four entries of 8 weights. Bit i of `signs` makes weight
 * i negative. */
INLINE void signed_codes_of_8(const grid *table, const grid_indices *indices, words signs,
                              const sign_tables tables, words codes[8])
{
    words found[2];

    look_up_grid(table, indices, found);
    UNROLL
    for (int half = 0; half < 2; half++) {
        const words widened = signs_of_half(signs, half);
        const words nibbles = widened | widened << 4; /* bits 4-7 of even bytes are junk */
        const words first = move_bits(nibbles, 0, 2, 0), last = move_bits(nibbles, 2, 2, 2);

        UNROLL
        for (int j = 0; j < 4; j++) {
            const words levels = j % 2 ? found[half] >> 4 : found[half];

            codes[4 * half + j] =
                shuffle_bytes(broadcast_quad(tables[j]), j < 2 ? move_bits(levels, 2, 2, 2) | first
                                                               : move_bits(levels, 0, 2, 0) | last);
        }
    }
}

/* The same for a grid of 4 weights, from the indices of the group's eight entries. */
#if PERMUTES_GRIDS
enum { INTERLEAVE_OF_4 = 4 };

INLINE void sign_half_of_4(const grid *table, const grid_indices *indices, words signs, int half,
                           const sign_tables tables, words codes[4])
{
    /* Byte i gets the four signs of entry i, in both of its nibbles. */
    const words doubled = shuffle_bytes(signs, within_lane(half ? 0x03030202 : 0x01010000));
    const words nibbles = (doubled & 0xf00ff00f) | signs_of_half(signs, half) << 4;
    words found[2];

    look_up_grid(table, indices, found);
    UNROLL
    for (int j = 0; j < 4; j++) {
        const words two_weights = found[j / 2] | (nibbles & splat_byte(j < 2 ? 0x21 : 0x84));

        codes[j] =
            shuffle_bytes(broadcast_quad(tables[j]), move_bits(two_weights, j % 2 * 4, 4, 0));
    }
}
#else
/* Here a word is one entry, so the codes are in order and every sign goes to bit 0. */
enum { INTERLEAVE_OF_4 = 0 };

INLINE void sign_half_of_4(const grid *table, const grid_indices *indices, words signs, int half,
                           const sign_tables tables, words codes[4])
{
    UNROLL
    for (int j = 0; j < 4; j++)
        codes[j] =
            shuffle_bytes(broadcast_quad(tables[0]),
                          add_where(load_levels(table, indices, j), signs, 16 * half + 4 * j, 1));
}
#endif

INLINE void signed_codes_of_4(const grid *table, const grid_indices indices[2], words signs,
                              const sign_tables tables, words codes[8])
{
    sign_half_of_4(table, &indices[0], signs, 0, tables, codes);
    sign_half_of_4(table, &indices[1], signs, 1, tables, codes + 4);
}

/* IQ1 has no signs. Its code is eight times the level, plus 2 where `shifts` has a 2. */
enum { IQ1_BIAS = 9 };

INLINE void shift_entries(words found, words shifts, words codes[4])
{
    UNROLL
    for (int j = 0; j < 4; j++)
        codes[j] = move_bits(found, j % 2 * 4 + (j < 2 ? 2 : 0), 2, 3) | shifts;
}

/* The subscale 2n + 1, where n is the `bits` bits that begin at bit `first` of each lane. */
INLINE words odd_subscale(words packed, int first, int bits)
{
    const words doubled = first ? packed >> (first - 1) : packed << 1;

    return unsigned_subscale((first + bits < 32 ? doubled & ((2U << bits) - 1) : doubled) | 1, 0);
}
