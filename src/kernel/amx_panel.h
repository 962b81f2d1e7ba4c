/* Turns a decoded panel into right operands for AMX.
 *
 * A panel's words, a row in each lane, already have the layout of a right operand. What is left is
 * to take the bias out of the codes, and to fold a large block's subscales into them: then the
 * whole block adds up in the tmm registers, and leaves them once. */
#pragma once

#include "kernel/panel.h"
#include "kernel/unpack.h"
#include "simd/amx_bytes.h"

/* How subscale * value becomes bytes. Each way is exact, and the earlier ones cost less. */
typedef enum {
    FOLD_NOTHING, /* there are no subscales, or the panel is folded already */
    FOLD_NEGATED, /* minus the product fits a signed byte */
    FOLD_DIGITS,  /* codes below 32 times each octal digit of a 6-bit subscale: two bytes */
    FOLD_HALVES   /* the two halves of the 16-bit product, for any subscale that fits a byte */
} folding;

/* Whether a weight takes a high and a low byte, and so two multiplies. */
INLINE bool takes_two_bytes(folding fold)
{
    return fold >= FOLD_DIGITS;
}

/* The right operands for 256 columns of a tile: one byte of each weight. */
typedef struct {
    words quads[BLOCK / 4];
} byte_plane;

INLINE words remove_bias(codec format, words codes)
{
    return add_bytes(codes, splat_byte(-code_bias(format)));
}

INLINE void fold_halves(codec format, words codes, halfwords subscale, words *high, words *low)
{
    const halfwords bias = subscale * (uint16_t)code_bias(format);
    const halfwords even = (halfwords)multiply_bytes(codes, (words)(subscale & 0xff)) - bias;
    const halfwords odd = (halfwords)multiply_bytes(codes, (words)(subscale << 8)) - bias;

    split_halfwords((words)even, (words)odd, high, low);
}

/* Writes planes[0], and with two bytes for a weight the low ones to planes[1]. */
INLINE void fold_panel(codec format, folding fold, const weight_panel *panel, byte_plane *planes)
{
    const size_t per_group = parts_of_group(format), part_words = 8 / per_group;

    NO_UNROLL
    for (size_t g = 0; g < 8; g++) {
        const weight_group *group = &panel->groups[g];
        words *high = planes[0].quads + 8 * g, *low = planes[takes_two_bytes(fold)].quads + 8 * g;
        halfwords subscale = {0};

        UNROLL
        for (size_t i = 0; i < 8; i++) {
            const words codes = group->codes[i];

            if (fold != FOLD_NOTHING && i % part_words == 0)
                subscale = subscale_twice(group, i / part_words);
            if (fold == FOLD_NOTHING) {
                high[i] = remove_bias(format, codes);
            } else if (fold == FOLD_NEGATED) {
                /* With 128 added to each, the two results are unsigned, and neither borrows. */
                const halfwords start = subscale * (uint16_t)(0x0101 * code_bias(format)) + 0x8080;
                high[i] = less_128((words)(start - (halfwords)scale_bytes(codes, subscale)));
            } else if (fold == FOLD_DIGITS) {
                high[i] = scale_bytes(codes, subscale >> 3);
                low[i] = scale_bytes(codes, subscale & 7);
            } else {
                fold_halves(format, codes, subscale, &high[i], &low[i]);
            }
        }
    }
}

/* A large block's exact sum, from the sums over its planes. */
INLINE words unfold_sum(folding fold, words high, words low)
{
    return takes_two_bytes(fold)  ? (high << (fold == FOLD_DIGITS ? 3 : 8)) + low
           : fold == FOLD_NEGATED ? -high
                                  : high;
}

/* Small blocks are multiplied from the panel itself, four parts at a time. Groups past the end of a
 * row are zero, so their float steps add nothing. */
INLINE void finish_small_panel(codec format, weight_panel *panel, size_t groups)
{
    const size_t biased = code_bias(format) ? groups : 0;

    NO_UNROLL
    for (size_t g = 0; g < biased; g++) {
        UNROLL
        for (size_t i = 0; i < 8; i++)
            panel->groups[g].codes[i] = remove_bias(format, panel->groups[g].codes[i]);
    }
    if (groups % 4)
        memset(&panel->groups[groups], 0, (4 - groups % 4) * sizeof(weight_group));
}
