/* The arithmetic of a quantized product, as docs/numerics.md defines it: exact integer sums, and
 * the float steps that add them to an output. Every quantized kernel on every rung goes through
 * these functions, which is why all give the same bytes.
 *
 * `place` is a group's position, 0 to 7, within its 256 columns. */
#pragma once

#include "kernel/scheme.h"

/* ---- Integers ---- */

/* The four inputs that meet one word of a group's codes, for dot_codes. */
INLINE words input_word(const input_block *input, size_t place, size_t word)
{
    return hold_word(input->codes + place * GROUP, word);
}

/* What the accumulator of the run that begins at `first_word` starts from. */
INLINE words dot_start(codec format, const input_block *input, size_t place, size_t first_word)
{
    const size_t run = run_words(format);

    return splat(code_bias(format) ? input->dot_starts[place * (8 / run) + first_word / run] : 0);
}

/* `inputs` is what input_word gave for the same `word`. */
INLINE words dot_codes(codec format, words dots, words codes, words inputs, size_t word)
{
    return dot_word(dots, codes, inputs, word, format.scheme.wide);
}

/* Those two in one, where the inputs meet no other codes. */
INLINE words dot_codes_once(codec format, words dots, words codes, const input_block *input,
                            size_t place, size_t word)
{
    return dot_word_once(dots, codes, input->codes + place * GROUP, word, format.scheme.wide);
}

/* Widens a finished run's accumulator, multiplies it by its subscale if any, and adds it to `sum`.
 */
INLINE words add_run(codec format, words sum, const weight_group *group, int part, words dots)
{
    if (!is_large(format) || !format.scheme.scale_every)
        return sum + finish_dot(dots);
    /* VNNI multiplies and adds in one instruction, if both factors fit in 16 bits. */
    if (FUSED_PAIR_SUMS && !format.scheme.wide &&
        4 * run_words(format) * 127 * format.scheme.largest <= INT16_MAX)
        return add_pair_products(sum, dots, group->subscales[part] & 0xffff);
    return sum + scale_dot(dots, group->subscales[part]);
}

/* ---- Floats ---- */

/* A small block takes a step for each part. `sum` is the part's exact sum. */
INLINE floats group_step(codec format, const weight_group *group, int part, words sum,
                         const input_block *input, size_t place)
{
    floats step = to_floats(sum) * group->scales[part];

    if (format.scheme.offset)
        step += input->group_sums[place] * group->offset;
    return step * input->scales[place];
}

/* What a large block has besides its groups. */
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

/* A large block takes one step. `sum` is the block's exact sum, subscales included. */
INLINE floats block_step(codec format, const block_scales *scales, words sum,
                         const input_block *input)
{
    floats step = to_floats(sum) * scales->scale;

    if (format.scheme.offset) {
        const words minimum =
            dot_minimums(scales->minimums, input->sums, 8 * parts_of_group(format));

        step -= to_floats(minimum) * scales->minimum_scale;
    }
    return step * input->scales[0];
}
