/* Bringing AWQ's weights into lanes.
 *
 * A stored row is one of our columns, and a vector of it has a nibble for each of 8 * LANES rows: a
 * strip. Four such vectors, transposed bytewise, give four words of codes. Their low and high
 * nibbles are the strip's eight tiles. No byte leaves its quad on the way, so a tile's rows aren't
 * neighbours. Quad q of each tile has these rows, counted from 32 * q:
 *
 *     tile 0:   0  4  1  5      the low nibbles of the quad's first word
 *     tile 1:   2  6  3  7      its high nibbles
 *     tile 2:   8 12  9 13      the low nibbles of the second word, and so on
 *
 * Scales and zeros are read in that order too, and the outputs are put right at the end. */
#pragma once

#include "kernel/convert.h"
#include "kernel/kernel.h"
#include "kernel/unpack.h"

enum { STRIP_TILES = 8, STRIP_ROWS = STRIP_TILES * LANES };

/* Up to 256 columns of a strip. The spare word keeps the pairs out of each other's cache sets. */
typedef struct {
    words pairs[STRIP_TILES / 2][BLOCK / 4 + 1];
} strip_codes;

/* Four columns of a strip, to a word for each pair of tiles. */
INLINE void turn_columns(const uint8_t *at, size_t stride, words turned[4])
{
    words even[2], odd[2];

    interleave_bytes(pin(load_words(at)), pin(load_words(at + 2 * stride)), even);
    interleave_bytes(pin(load_words(at + stride)), pin(load_words(at + 3 * stride)), odd);
    interleave_bytes(even[0], odd[0], turned);
    interleave_bytes(even[1], odd[1], turned + 2);
}

INLINE void turn_strip(strip_codes *to, row_tile stored, size_t columns)
{
    for (size_t word = 0; word < columns / 4; word++) {
        words turned[4];

        turn_columns(stored.at + 4 * word * stored.stride, stored.stride, turned);
        UNROLL
        for (size_t i = 0; i < 4; i++)
            to->pairs[i][word] = turned[i];
    }
}

/* shuffle_bytes with a table of 32 bytes: a quad of `first`, and then that of `second`. */
INLINE words pick_from_two(words first, words second, words picks)
{
    const words in_second = (picks & splat_byte(16)) << 3, within = picks & splat_byte(15);

    return shuffle_bytes(first, within | in_second) |
           shuffle_bytes(second, within | (in_second ^ splat_byte(0x80)));
}

/* This and load_strip_zeros are given a whole stored row of their plane. */
INLINE floats load_strip_scales(const uint8_t *row, cpumoe_format format, size_t tile)
{
    static const uint32_t halves[2][4] = {{0x0100, 0x0908, 0x0302, 0x0b0a},
                                          {0x0504, 0x0d0c, 0x0706, 0x0f0e}};
    static const uint32_t singles[2][4] = {{0x03020100, 0x13121110, 0x07060504, 0x17161514},
                                           {0x0b0a0908, 0x1b1a1918, 0x0f0e0d0c, 0x1f1e1d1c}};
    const uint8_t *at =
        row + (tile / STRIP_TILES * STRIP_ROWS + tile % STRIP_TILES / 2 * 8) * float_bytes(format);

    if (format != CPUMOE_F32)
        return float_in_word(shuffle_bytes(load_quads(at, 64), broadcast_quad(halves[tile % 2])),
                             format);
    return (floats)pick_from_two(load_quads(at, 128), load_quads(at + 16, 128),
                                 broadcast_quad(singles[tile % 2]));
}

/* Zeros are packed as a column of codes is. */
INLINE words load_strip_zeros(const uint8_t *row, size_t tile)
{
    static const uint32_t places[4][4] = {
        {0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}, {12, 13, 14, 15}};

    return shuffle_bytes(load_words(row + tile / STRIP_TILES * VECTOR_BYTES),
                         broadcast_quad(places[tile % STRIP_TILES / 2])) >>
               tile % 2 * 4 &
           15;
}

/* Moves the outputs from the order of the tiles to that of the rows. */
NO_INLINE void order_strip_outputs(const product *args)
{
    static const uint32_t picks[2][4] = {{0x03020100, 0x0b0a0908, 0x13121110, 0x1b1a1918},
                                         {0x07060504, 0x0f0e0d0c, 0x17161514, 0x1f1e1d1c}};

    for (size_t token = 0; token < args->tokens; token++) {
        for (size_t first = 0; first < args->rows; first += STRIP_ROWS) {
            float *output = args->output + token * args->output_stride + first;
            words tiles[STRIP_TILES];

            memcpy(tiles, output, sizeof tiles);
            UNROLL
            for (size_t i = 0; i < STRIP_TILES; i++) {
                const words in_order =
                    pick_from_two(tiles[i & ~1U], tiles[i | 1], broadcast_quad(picks[i % 2]));

                UNROLL
                for (size_t quad = 0; quad < QUADS; quad++)
                    memcpy(output + 32 * quad + 4 * i, (const uint8_t *)&in_order + 16 * quad, 16);
            }
        }
    }
}
