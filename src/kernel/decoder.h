/* What a format's decoder is written against.
 *
 * A decoder reads one block from each row of a tile, one row in each lane, and hands it to a sink
 * in groups of 32 weights. It must read nothing outside the block. The sink is inlined: see
 * sink.h. A transposed format's decoder is simpler: it gives one of a group's eight words of codes
 * for each of two tiles, as transposed_product.h asks for them. */
#pragma once

#include "kernel/kernel.h"
#include "simd/grid.h"
#include "simd/simd.h"

/* A format's arithmetic. With `value` standing for code - bias, a weight is
 *   in small blocks:  scale * value + offset
 *   in large blocks:  scale * subscale * value - minimum_scale * minimum */
typedef struct {
    int bias;        /* codes are unsigned, and at most 127 */
    int largest;     /* the largest magnitude of a value */
    bool wide;       /* in place of those two: values are signed bytes, passed through wide_codes */
    int scale_every; /* weights that share a small block's scale, or a subscale: 16, 32, or 0 */
    bool offset;     /* has an offset or minimums */
    int interleave;  /* see input_layout; 0 if the codes come in order */
    int plane_bytes; /* planar formats: bytes of scales for each group, or FLOAT_SCALES */
    int zero_bits;   /* of each zero in their plane: 4, 8, or 0 if there is none */
    bool in_strips;  /* transposed, with a nibble for each row: see strips.h */
} scheme;

enum { FLOAT_SCALES = -1 };

typedef struct {
    words codes[8];     /* four weights in each */
    words subscales[2]; /* large blocks: for each 16 weights, or the first for all */
    floats scales[2];   /* small blocks: likewise */
    floats offset;
} weight_group;

typedef struct sink sink;

/* Group `index` of the block. Small blocks emit theirs in order, large ones in any. */
INLINE void emit_group(sink *out, int index, const weight_group *group);

/* Ends a large block. `minimums` has one byte for each subscale. */
INLINE void emit_scale_and_minimums(sink *out, floats scale, floats minimum_scale,
                                    const words *minimums);

INLINE void emit_scale(sink *out, floats scale)
{
    emit_scale_and_minimums(out, scale, scale, NULL);
}

/* ---- Reading ---- */

/* Planar formats, once for each block: its scales in the low bytes, or its scale and offset. */
INLINE words next_scale_bytes(sink *out);
INLINE void next_float_scale(sink *out, weight_group *group);

/* `count` words of each row, a multiple of four. */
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

/* The first word of the block, and the word that ends at `end`. */
INLINE words load_first_word(row_tile rows)
{
    words columns[4];
    load_columns(rows, 0, columns);
    return columns[0];
}

INLINE words load_word_before(row_tile rows, size_t end)
{
    words columns[4];
    load_columns(rows, end - 16, columns);
    return columns[3];
}

/* ---- Unpacking ---- */

/* From each byte, the `count` bits at `first`, placed at bit `to`. */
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

/* The usual 16 bytes of a group: low nibbles are weights 0-15, high nibbles 16-31. */
INLINE void load_nibbles(row_tile rows, size_t offset, words codes[8])
{
    words packed[4];

    load_columns(rows, offset, packed);
    UNROLL
    for (int i = 0; i < 4; i++) {
        codes[i] = low_nibbles(packed[i]);
        codes[i + 4] = high_nibbles(packed[i]);
    }
}

/* Words of eight nibbles in order. They come out as an interleave of 2. */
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

/* The lowest four fields of `bits` bits in each lane, a byte each. */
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

INLINE words wide_codes(words values)
{
    return values ^ splat_byte(WIDE_BIAS);
}
