/* The operations that kernels are written in. Each instruction set implements the prototypes below
 * in one header, which the build names in SIMD_HEADER. scalar.h spells them out in plain C, and
 * tests/rungs/operations.c holds every rung to their definitions.
 *
 * A lane is 32 bits, and a quad is four lanes. Most shuffles stay within a quad.
 *
 * That header also defines these constants:
 *   LANES       lanes in a vector: 4, 8 or 16
 *   REGISTERS   vector registers: 16 or 32
 *   PAIRED_DOT  1 if `dot` keeps two int16 sums in a lane, 0 if it keeps one int32 sum
 *   WIDE_BIAS   what `dot_wide` wants added to signed codes: 128 or 0
 *
 * The second half of this file builds more operations on those. A header that has a better version
 * of one defines the OWN_ macro that guards it. */
#pragma once

#include SIMD_HEADER

/* ---- Moving bytes ---- */

/* Quad i is the 16 bytes at `at + i * stride`. */
static words load_quads(const uint8_t *at, size_t stride);

/* Every quad is the 16 bytes at `at`. */
static words broadcast_quad(const void *at);

/* Transposes the 4 x 4 words that the vectors hold in each quad. */
static void transpose_quads(words vectors[4]);

/* Each byte of `indices` picks one from its quad of `table` (0-15), or zero (0x80 and up). */
static words shuffle_bytes(words table, words indices);

/* In each quad, bytes of `a` and `b` in turn: their first eight to out[0], the rest to out[1]. */
static void interleave_bytes(words a, words b, words out[2]);

/* The low bytes of 4 * LANES words, in order. */
static words pack_bytes(const words vectors[4]);

/* The low halves of the words, in order, to 2 * LANES bytes of memory; and back. */
static void store_halfwords(void *at, words vector);
static words load_halfwords(const void *at);

/* Adds `amount` to byte i of each lane where bit `first + i` of `bits` is set. `first` is a
 * multiple of 4. */
static words add_where(words codes, words bits, int first, int amount);

/* ---- Integers ---- */

/* Adds the products of four codes (0 to 127) and four signed inputs (+-127) to each lane. With
 * PAIRED_DOT, each half of the lane gets two of the products, modulo 2^16. */
static words dot(words sums, words codes, words inputs);

/* The same for codes of any signed byte plus WIDE_BIAS. With PAIRED_DOT, `sums` must be zero. */
static words dot_wide(words sums, words codes, words inputs);

/* In each lane, the two products of int16 halves, added. */
static words multiply_pairs(words a, words b);

static words smaller_ints(words a, words b);

/* ---- Floats ---- */

/* The fp16 in the low half of each lane. */
static floats half_to_float(words halves);

/* load_quads for eight fp16 or bf16 in each: the first four widen to out[0], the rest to out[1]. */
static void load_half_quads(const uint8_t *at, size_t stride, words out[2]);
static void load_bfloat_quads(const uint8_t *at, size_t stride, words out[2]);

/* a * b + c, fused where the CPU can: so never for results that must match across rungs. */
static floats multiply_add(floats a, floats b, floats c);

/* `a > b ? a : b` and `a < b ? a : b`, NaNs included. */
static floats larger(floats a, floats b);
static floats smaller(floats a, floats b);

/* No lane may be NaN. */
static float largest_lane(floats values);

static floats square_root(floats values);

/* Returns `value`, but makes the compiler have it in a register at this point. Kernels use this to
 * stop it from reordering a chain of sums, which would run out of registers. */
static words pin(words value);

/* ---- Built on the above ---- */

/* The transposing load, which gives each row a lane. It reads 16 bytes of each row, from `offset`
 * on:
 *
 *               in memory                          lane 0   lane 1   ...
 *     row 0     a0 a1 a2 a3          columns[0]    a0       b0
 *     row 1     b0 b1 b2 b3    ->    columns[1]    a1       b1
 *     ...                            columns[2]    a2       b2
 *                                    columns[3]    a3       b3 */
INLINE void load_columns(row_tile rows, size_t offset, words columns[4])
{
    UNROLL
    for (size_t j = 0; j < 4; j++)
        columns[j] = load_quads(rows.at + j * rows.stride + offset, 4 * rows.stride);
    transpose_quads(columns);
}

/* In each lane, the bytes of `low` and `high` in turn: two of each to pairs[0], then two to
 * pairs[1]. So it makes four 16-bit numbers from their bytes. */
INLINE void weave_bytes(words low, words high, words pairs[2])
{
    pairs[0] =
        shuffle_bytes(low, within_lane(0x80018000)) | shuffle_bytes(high, within_lane(0x01800080));
    pairs[1] =
        shuffle_bytes(low, within_lane(0x80038002)) | shuffle_bytes(high, within_lane(0x03800280));
}

/* The reverse. The results may overwrite `pairs`. */
INLINE void unweave_bytes(const words pairs[2], words *low, words *high)
{
    const words first = pairs[0], second = pairs[1];

    *low = shuffle_bytes(first, within_lane(0x80800200)) |
           shuffle_bytes(second, within_lane(0x02008080));
    *high = shuffle_bytes(first, within_lane(0x80800301)) |
            shuffle_bytes(second, within_lane(0x03018080));
}

#if !defined(OWN_QUAD_PAIRS)
/* load_quads at `at`, and at the 16 bytes after. */
INLINE void load_quad_pairs(const uint8_t *at, size_t stride, words *first, words *second)
{
    *first = load_quads(at, stride);
    *second = load_quads(at + 16, stride);
}
#endif

/* load_columns for eight words. */
INLINE void load_eight_columns(row_tile rows, size_t offset, words columns[8])
{
    UNROLL
    for (size_t j = 0; j < 4; j++)
        load_quad_pairs(rows.at + j * rows.stride + offset, 4 * rows.stride, &columns[j],
                        &columns[4 + j]);
    transpose_quads(columns);
    transpose_quads(columns + 4);
}

#if !defined(OWN_STRADDLE)
/* The word that begins 1 to 3 bytes into `low`, and goes on into `high`. */
INLINE words straddle(words low, words high, int skipped)
{
    return low >> 8 * skipped | high << (32 - 8 * skipped);
}
#endif

#if !defined(OWN_NIBBLE_LOOK_UP)
/* The low nibble of each byte of `indices` picks a byte of `table`, which is from broadcast_quad.
 */
INLINE words look_up_nibbles(words table, words indices)
{
    return shuffle_bytes(table, indices & splat_byte(15));
}
#endif

/* sums + multiply_pairs(a, b). FUSED_PAIR_SUMS says whether the rung has one instruction for it. */
#if defined(OWN_PAIR_SUMS)
#define FUSED_PAIR_SUMS 1
#else
#define FUSED_PAIR_SUMS 0

INLINE words add_pair_products(words sums, words a, words b)
{
    return sums + multiply_pairs(a, b);
}
#endif

#if !defined(OWN_NARROW_COLUMNS)
/* The fp16, or the byte, at the start of each row. These too may read 16 bytes. */
INLINE floats load_half_column(row_tile rows)
{
    words columns[4];
    load_columns(rows, 0, columns);
    return half_to_float(columns[0]);
}

INLINE words load_byte_column(row_tile rows)
{
    words columns[4];
    load_columns(rows, 0, columns);
    return columns[0] & 0xff;
}
#endif

#if !defined(OWN_HALF_LOAD)
/* LANES fp16 from memory. */
INLINE floats load_halves(const void *at)
{
    return half_to_float(load_halfwords(at));
}
#endif

#if !defined(OWN_WORD_DOT)
/* A dot in which every lane meets the same four inputs. hold_word loads word `word` of `inputs`,
 * and dot_word multiplies by it, with `dot` or dot_wide. Both get `word`, because Arm holds four
 * words in a register and picks one as it multiplies. */
INLINE words hold_word(const int8_t *inputs, size_t word)
{
    return broadcast_word(inputs + word * 4);
}

INLINE words dot_word(words sums, words codes, words held, size_t word, bool wide)
{
    (void)word;
    return wide ? dot_wide(sums, codes, held) : dot(sums, codes, held);
}

/* dot_minimums gives each lane the dot product of its `count` minimums, 8 or 16, and as many sums
 * that all lanes share. hold_minimums prepares the minimums for it, from bytes of 0 to 127. */
INLINE void hold_minimums(words held[8], const words *minimums, int count)
{
    UNROLL
    for (int i = 0; i < count / 2; i++)
        held[i] = shuffle_bytes(minimums[i / 2], within_lane(i % 2 ? 0x80038002 : 0x80018000));
}

INLINE words dot_minimums(const words held[8], const int16_t *sums, int count)
{
    words total = {0};

    UNROLL
    for (size_t i = 0; i < (size_t)count / 2; i++)
        total = add_pair_products(total, held[i], broadcast_word(&sums[2 * i]));
    return total;
}
#endif

#if !defined(OWN_SINGLE_DOT)
/* hold_word and dot_word in one, for inputs that meet only one word of codes. */
INLINE words dot_word_once(words sums, words codes, const int8_t *inputs, size_t word, bool wide)
{
    return dot_word(sums, codes, hold_word(inputs, word), word, wide);
}
#endif

#if !defined(OWN_PANEL_WORD)
/* Word `word` of a group's codes, as a panel keeps them for the rung's multiply. */
INLINE words panel_word(const words codes[8], int word)
{
    return codes[word];
}
#endif

/* Byte `index` of each lane, signed, as scale_dot wants it. */
INLINE words subscale(words packed, int index)
{
    if (PAIRED_DOT) {
        words raised = shuffle_bytes(packed, within_lane(0x00800080 + 0x01000100U * index));
        return (words)((shorts)raised >> 8);
    }
    return (words)((ints)(packed << (24 - 8 * index)) >> 24);
}

/* The same for a byte below 128, in one instruction. */
INLINE words unsigned_subscale(words packed, int index)
{
    return shuffle_bytes(
        packed, within_lane(PAIRED_DOT ? 0x80008000 + 0x00010001U * index : 0x80808000 + index));
}

/* These two turn what `dot` has added up into an int32 for each lane: times a subscale, or as it
 * is. */
INLINE words scale_dot(words sums, words scale)
{
    return PAIRED_DOT ? multiply_pairs(sums, scale) : sums * scale;
}

INLINE words finish_dot(words sums)
{
    return PAIRED_DOT ? multiply_pairs(sums, splat(0x00010001)) : sums;
}
