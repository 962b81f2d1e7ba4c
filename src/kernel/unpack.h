/* A decoder's tools for getting at the fields of a block, with one row in each lane. */
#pragma once

#include "simd/simd.h"

/* ---- Loading. Each load takes 16 bytes of every row. ---- */

/* load_columns for `count` words of each row, a multiple of four. */
INLINE void load_many_columns(row_tile rows, size_t offset, size_t count, words *columns)
{
    /* With 16 registers, eight columns in the making would push the sums out. */
    const size_t each = REGISTERS == 32 && count % 8 == 0 ? 8 : 4;

    UNROLL
    for (size_t i = 0; i < count; i += each)
        if (each == 8)
            load_eight_columns(rows, offset + 4 * i, columns + i);
        else
            load_columns(rows, offset + 4 * i, columns + i);
}

/* The first word of each row. */
INLINE words load_first_word(row_tile rows)
{
    words columns[4];
    load_columns(rows, 0, columns);
    return columns[0];
}

/* The word that ends at byte `end`. Nothing past it is read. */
INLINE words load_word_before(row_tile rows, size_t end)
{
    words columns[4];
    load_columns(rows, end - 16, columns);
    return columns[3];
}

/* ---- Bit fields ---- */

/* From each byte, takes the `count` bits that begin at bit `first`, and places them at bit `to`. */
INLINE words move_bits(words packed, int first, int count, int to)
{
    words moved = first >= to ? packed >> (first - to) : packed << (to - first);
    return moved & splat_byte(((1 << count) - 1) << to);
}

INLINE words low_nibbles(words packed)
{
    return move_bits(packed, 0, 4, 0);
}

INLINE words high_nibbles(words packed)
{
    return move_bits(packed, 4, 4, 0);
}

/* A group as ggml packs it: 16 bytes, with weights 0-15 in the low nibbles and 16-31 in the high.
 */
INLINE void unpack_nibbles(const words packed[4], words codes[8])
{
    UNROLL
    for (int i = 0; i < 4; i++) {
        codes[i] = low_nibbles(packed[i]);
        codes[i + 4] = high_nibbles(packed[i]);
    }
}

INLINE void load_nibbles(row_tile rows, size_t offset, words codes[8])
{
    words packed[4];

    load_columns(rows, offset, packed);
    unpack_nibbles(packed, codes);
}

/* For words whose eight nibbles are weights in order. The codes have an interleave of 2. */
INLINE void split_nibbles(const words packed[4], words codes[8])
{
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        codes[2 * i] = low_nibbles(packed[i]);
        codes[2 * i + 1] = high_nibbles(packed[i]);
    }
}

INLINE void load_ordered_nibbles(row_tile rows, words codes[8])
{
    words packed[4];

    load_columns(rows, 0, packed);
    split_nibbles(packed, codes);
}

/* Replaces each code, 0 to 15, by its entry in `table`. */
INLINE void translate(words codes[8], words table)
{
    UNROLL
    for (int i = 0; i < 8; i++)
        codes[i] = shuffle_bytes(table, codes[i]);
}

/* Gives each of a lane's lowest four fields, of `bits` bits, a byte of its own. */
INLINE words spread_fields(words packed, int bits)
{
    uint32_t two = (1U << 2 * bits) - 1, one = ((1U << bits) - 1) * 0x10001;
    words halves = (packed & two) | (packed << (16 - 2 * bits) & two << 16);
    return (halves & one) | (halves << (8 - bits) & one << 8);
}

/* From unsigned bytes to signed ones. */
INLINE words less_128(words codes)
{
    return codes ^ splat_byte(128);
}

/* From signed bytes to the codes of a wide format, which depend on the rung's `dot_wide`. */
INLINE words wide_codes(words values)
{
    return values ^ splat_byte(WIDE_BIAS);
}
