/* How a quantized format describes itself to the kernels, and what follows from that description.
 * All of it is constant at compile time, so each format gets code of its own. */
#pragma once

#include "format/format.h"
#include "kernel/kernel.h"
#include "simd/simd.h"

/* A format's arithmetic. A code is an unsigned byte, and stands for the value `code - bias`.
 *
 *     in a small block:  weight = scale * value + offset
 *     in a large block:  weight = scale * subscale * value - minimum_scale * minimum
 *
 * A large block has 256 weights. Its subscales and minimums are small integers. */
typedef struct {
    int bias;        /* codes may be at most 127 */
    int largest;     /* the largest magnitude of a value */
    bool wide;       /* in place of those two: values are any signed bytes, from wide_codes */
    int scale_every; /* weights that share a small block's scale, or a subscale: 16, 32, or 0 */
    bool offset;     /* whether there is an offset, or there are minimums */
    bool foldable;   /* subscales have no sign, and a code times its subscale is below 128 */
    int interleave;  /* the order in which the decoder gives the codes: see input_layout */
    bool ribbons;    /* the decoder can take its block from a ribbon: see ribbon.h */
} scheme;

/* A group, decoded: 32 neighbouring weights of each row of a tile.
 *
 *                  lane 0    lane 1    ...
 *     codes[0]     row 0     row 1     ...    weights 0-3 of each row, a byte each
 *     codes[1]     row 0     row 1     ...    weights 4-7
 *     ...
 *     codes[7]     row 0     row 1     ...    weights 28-31
 *
 * The weights of a group that share a scale or a subscale are a part. So a group is one part, or
 * two of 16 weights. */
typedef struct {
    words codes[8];
    words subscales[2]; /* large blocks: one for each part, from subscale() */
    floats scales[2];   /* small blocks: one for each part */
    floats offset;      /* small blocks */
} weight_group;

/* All that a kernel knows of a format: its decoder's scheme, and its line in format/list.h. */
typedef struct {
    scheme scheme;
    size_t block_weights, block_bytes;
    plane_layout planes;
    bool grid;
} codec;

#define OR_IS(NAME, ...) || index == FORMAT_##NAME
INLINE bool is_grid(format_index index)
{
    return false GRID_FORMATS(OR_IS);
}

#define CODEC(NAME, name, ...) CODEC_OF_LINE(NAME, name, __VA_ARGS__, )
#define CODEC_OF_LINE(NAME, name, weights, bytes, ...) \
    ((codec){name##_scheme, weights, bytes, plane_layout_of(CPUMOE_##NAME), is_grid(FORMAT_##NAME)})

INLINE bool is_large(codec format)
{
    return format.block_weights == BLOCK;
}

/* Whether the format is read in strips: see strips.h. */
INLINE bool in_strips(codec format)
{
    return format.planes.order == NIBBLE_PER_ROW;
}

INLINE int parts_of_group(codec format)
{
    return format.scheme.scale_every == 16 ? 2 : 1;
}

/* The bytes that hold 256 columns of one row. */
INLINE size_t panel_bytes(codec format)
{
    return BLOCK / format.block_weights * format.block_bytes;
}

/* The groups in the 256 columns from `column` on. There are fewer than eight only at a row's end.
 */
INLINE size_t groups_from(codec format, const product *args, size_t column)
{
    return is_large(format) || args->columns - column >= BLOCK ? 8
                                                               : (args->columns - column) / GROUP;
}

/* How many words of codes may share one accumulator before it must be widened. They are a run.
 *
 * Where `dot` adds into int32, a run is a whole part. With PAIRED_DOT the accumulator is int16, and
 * each word adds two products to it. Overflow on the way is harmless: the accumulator starts at
 * minus the bias's share of the sum, so the result is right whenever the sum of the values fits. */
INLINE int run_words(codec format)
{
    const int part_words = 8 / parts_of_group(format);

    if (!PAIRED_DOT)
        return part_words;

    const int fits = INT16_MAX / (2 * 127 * (format.scheme.wide ? 128 : format.scheme.largest));
    return fits >= part_words ? part_words : fits >= 4 ? 4 : fits >= 2 ? 2 : 1;
}

INLINE int code_bias(codec format)
{
    return format.scheme.wide ? WIDE_BIAS : format.scheme.bias;
}

/* How the format wants its inputs prepared, on this rung. */
INLINE input_layout layout_for(codec format)
{
    const bool biased = code_bias(format) != 0;

    return (input_layout){.kind = is_large(format) ? INPUT_BLOCKS : INPUT_GROUPS,
                          .interleave = (uint8_t)format.scheme.interleave,
                          .bias = (uint8_t)code_bias(format),
                          .run = (uint8_t)(biased ? run_words(format) : 0),
                          .paired = biased && PAIRED_DOT,
                          .sum_every =
                              (uint8_t)(format.scheme.offset ? format.scheme.scale_every : 0)};
}

/* Puts a format's kernel in the table. A unit gives this to a list of formats, as it does
 * DEFINE_PRODUCT. */
#define INSTALL_PRODUCT(NAME, name, ...)                            \
    table->products[FORMAT_##NAME] = (product_kernel){              \
        name##_product, layout_for(CODEC(NAME, name, __VA_ARGS__)), \
        in_strips(CODEC(NAME, name, __VA_ARGS__)) ? 8 * LANES : LANES, THIS_RUNG, 0};
