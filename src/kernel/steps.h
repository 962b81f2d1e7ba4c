/* What every sink shares: the layout that a scheme asks for, and the float steps of the numerical
 * definition. */
#pragma once

#include "kernel/decoder.h"

/* How many words one chain of `dot` may take. A paired sum gains two products a word and wraps
 * around freely; its seed cancels the bias, so only the sum of values must fit in int16. */
INLINE int run_words(scheme format)
{
    int run = format.scale_every == 16 ? 4 : 8;
    int fits = INT16_MAX / (2 * 127 * (format.wide ? 128 : format.largest));
    return !PAIRED_DOT || fits >= run ? run : fits >= 4 ? 4 : fits >= 2 ? 2 : 1;
}

INLINE int code_bias(scheme format)
{
    return format.wide ? WIDE_BIAS : format.bias;
}

INLINE input_layout layout_for(scheme format, size_t block_weights)
{
    bool seeded = code_bias(format) != 0;
    return (input_layout){.kind = block_weights == BLOCK ? INPUT_BLOCKS : INPUT_GROUPS,
                          .interleave = (uint8_t)format.interleave,
                          .bias = (uint8_t)code_bias(format),
                          .run = (uint8_t)(seeded ? run_words(format) : 0),
                          .paired = seeded && PAIRED_DOT,
                          .sum_every = (uint8_t)(format.offset ? format.scale_every : 0)};
}

INLINE words seed(scheme format, const input_block *input, size_t first_word)
{
    return splat(code_bias(format) ? input->seeds[first_word / run_words(format)] : 0);
}

/* What the exact `sum` over part `part` of a small block's group adds to the output. */
INLINE floats group_step(scheme format, const weight_group *group, int part, words sum,
                         const input_block *input, size_t index)
{
    floats step = to_floats(sum) * group->scales[part];
    if (format.offset)
        step += splat_float(input->group_sums[index]) * group->offset;
    return step * splat_float(input->scales[index]);
}

typedef struct {
    floats scale, minimum_scale;
    words minimum_pairs[8]; /* int16 */
} block_scales;

INLINE void set_block_scales(block_scales *scales, scheme format, floats scale,
                             floats minimum_scale, const words *minimums)
{
    scales->scale = scale;
    if (format.offset) {
        scales->minimum_scale = minimum_scale;
        UNROLL
        for (int i = 0; i < BLOCK / 2 / format.scale_every; i++)
            scales->minimum_pairs[i] =
                shuffle_bytes(minimums[i / 2], within_lane(i % 2 ? 0x80038002 : 0x80018000));
    }
}

/* What the exact `sum` over a large block adds to the output. */
INLINE floats block_step(scheme format, const block_scales *scales, words sum,
                         const input_block *input)
{
    floats step = to_floats(sum) * scales->scale;
    if (format.offset) {
        words minimum = {0};
        UNROLL
        for (size_t i = 0; i < (size_t)BLOCK / 2 / format.scale_every; i++)
            minimum +=
                multiply_pairs(scales->minimum_pairs[i], broadcast_word(&input->sums[2 * i]));
        step -= to_floats(minimum) * scales->minimum_scale;
    }
    return step * splat_float(input->scales[0]);
}

/* For lists of formats, in a unit that has included a sink. */
#define DEFINE_PRODUCT(NAME, name, block_weights, block_bytes)                            \
    static void name##_product(const product *job)                                        \
    {                                                                                     \
        quantized_product(job, name##_scheme, block_weights, block_bytes, name##_decode); \
    }

#define INSTALL_PRODUCT(NAME, name, block_weights, block_bytes) \
    table->products[FORMAT_##NAME] = (product_kernel){          \
        name##_product, layout_for(name##_scheme, block_weights), LANES, THIS_RUNG, 0};
