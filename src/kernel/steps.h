/* The arithmetic of quantized products: the input layout that a format asks for, the integer steps,
 * and the float steps of the numerical definition. */
#pragma once

#include "kernel/decoder.h"

/* All that the skeletons know of a format. It is a constant wherever it is passed. */
typedef struct {
    scheme scheme;
    size_t block_weights, block_bytes;
} codec;

#define CODEC(name, weights, bytes, ...) ((codec){name##_scheme, weights, bytes})

/* Passed beside the codec: inside it, gcc would resolve the call too late to fold the constants. */
typedef void (*decoder)(row_tile rows, sink *out);

INLINE bool is_large(codec format)
{
    return format.block_weights == BLOCK;
}

/* A part is the weights of a group that share a scale or a subscale. */
INLINE int parts_of_group(codec format)
{
    return format.scheme.scale_every == 16 ? 2 : 1;
}

/* Of 256 columns of one row. */
INLINE size_t panel_bytes(codec format)
{
    return BLOCK / format.block_weights * format.block_bytes;
}

/* How many words one chain of `dot` may take. A paired sum gains two products a word and wraps
 * around freely; its seed cancels the bias, so only the sum of values must fit in int16. */
INLINE int run_words(scheme format)
{
    const int run = format.scale_every == 16 ? 4 : 8;

    if (!PAIRED_DOT)
        return run;

    const int fits = INT16_MAX / (2 * 127 * (format.wide ? 128 : format.largest));
    return fits >= run ? run : fits >= 4 ? 4 : fits >= 2 ? 2 : 1;
}

INLINE int code_bias(codec format)
{
    return format.scheme.wide ? WIDE_BIAS : format.scheme.bias;
}

INLINE input_layout layout_for(codec format)
{
    bool seeded = code_bias(format) != 0;
    return (input_layout){.kind = is_large(format) ? INPUT_BLOCKS : INPUT_GROUPS,
                          .interleave = (uint8_t)format.scheme.interleave,
                          .bias = (uint8_t)code_bias(format),
                          .run = (uint8_t)(seeded ? run_words(format.scheme) : 0),
                          .paired = seeded && PAIRED_DOT,
                          .sum_every =
                              (uint8_t)(format.scheme.offset ? format.scheme.scale_every : 0)};
}

/* For lists of formats, after DEFINE_PRODUCT. */
#define INSTALL_PRODUCT(NAME, name, block_weights, block_bytes, ...)                          \
    table->products[FORMAT_##NAME] =                                                          \
        (product_kernel){name##_product, layout_for(CODEC(name, block_weights, block_bytes)), \
                         name##_scheme.in_strips ? 8 * LANES : LANES, THIS_RUNG, 0};

/* ---- Integers. `place` is a group's among the eight of an input block. ---- */

INLINE words input_word(const input_block *input, size_t place, size_t word)
{
    return hold_word(input->codes + place * GROUP, word);
}

INLINE words seed(codec format, const input_block *input, size_t place, size_t first_word)
{
    const size_t run = run_words(format.scheme);
    return splat(code_bias(format) ? input->seeds[place * (8 / run) + first_word / run] : 0);
}

/* `inputs` is what input_word gave for the same `word`. */
INLINE words dot_codes(codec format, words sums, words codes, words inputs, size_t word)
{
    return dot_word(sums, codes, inputs, word, format.scheme.wide);
}

/* A run's exact sum, times its subscale if any. */
INLINE words end_run(codec format, const weight_group *group, int part, words sums)
{
    return is_large(format) && format.scheme.scale_every ? scale_dot(sums, group->subscales[part])
                                                         : finish_dot(sums);
}

/* ---- Floats ---- */

/* What the exact `sum` over a part of a small block's group adds to the output. */
INLINE floats group_step(codec format, const weight_group *group, int part, words sum,
                         const input_block *input, size_t place)
{
    floats step = to_floats(sum) * group->scales[part];
    if (format.scheme.offset)
        step += splat_float(input->group_sums[place]) * group->offset;
    return step * splat_float(input->scales[place]);
}

typedef struct {
    floats scale, minimum_scale;
    words minimums[8]; /* from hold_minimums */
} block_scales;

INLINE void set_block_scales(block_scales *scales, codec format, floats scale, floats minimum_scale,
                             const words *minimums)
{
    scales->scale = scale;
    if (format.scheme.offset) {
        scales->minimum_scale = minimum_scale;
        hold_minimums(scales->minimums, minimums, 8 * parts_of_group(format));
    }
}

/* What the exact `sum` over a large block adds to the output. */
INLINE floats block_step(codec format, const block_scales *scales, words sum,
                         const input_block *input)
{
    floats step = to_floats(sum) * scales->scale;
    if (format.scheme.offset) {
        words minimum = dot_minimums(scales->minimums, input->sums, 8 * parts_of_group(format));
        step -= to_floats(minimum) * scales->minimum_scale;
    }
    return step * splat_float(input->scales[0]);
}
