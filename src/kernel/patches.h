/* Multiplying two panels by many tokens, one patch at a time.
 *
 * A patch is the outputs that fit in registers together: both tiles, by a few tokens. Each word of
 * codes that is loaded then serves several tokens, and each word of inputs serves both tiles.
 *
 *                  panel 0       panel 1
 *     token 0      sums[0][0]    sums[0][1]
 *     token 1      sums[1][0]    sums[1][1]
 *     ... */
#pragma once

#include "kernel/panel_pairs.h"

enum { PATCH_TOKENS = REGISTERS == 32 ? 6 : 4 };

typedef struct {
    const weight_panel *panels;
    const input_block *const *inputs;
    size_t tokens;   /* a constant */
    bool prefetches; /* likewise */
} patch_operands;

/* Adds the run that begins at word `start` of a group to `sums`. */
INLINE void multiply_run(codec format, const patch_operands *patch, size_t place, int start,
                         words sums[PATCH_TOKENS][2])
{
    const int part = start * parts_of_group(format) / 8, end = start + run_words(format);
    const weight_group *groups[2] = {&patch->panels[0].groups[place],
                                     &patch->panels[1].groups[place]};
    words dots[PATCH_TOKENS][2] = {{{0}}};

    UNROLL
    for (int i = start; i < end; i++) {
        const words codes[2] = {pin(groups[0]->codes[i]), pin(groups[1]->codes[i])};

        UNROLL
        for (size_t t = 0; t < patch->tokens; t++) {
            const words inputs = pin(input_word(patch->inputs[t], place, i));

            if (panel_is_folded(format)) {
                sums[t][0] = dot_codes(format, sums[t][0], codes[0], inputs, i);
                sums[t][1] = dot_codes(format, sums[t][1], codes[1], inputs, i);
                continue;
            }
            if (i == start)
                dots[t][0] = dots[t][1] = dot_start(format, patch->inputs[t], place, start);
            dots[t][0] = dot_codes(format, dots[t][0], codes[0], inputs, i);
            dots[t][1] = dot_codes(format, dots[t][1], codes[1], inputs, i);
            if (i + 1 == end) {
                sums[t][0] = pin(add_run(format, sums[t][0], groups[0], part, dots[t][0]));
                sums[t][1] = pin(add_run(format, sums[t][1], groups[1], part, dots[t][1]));
            }
        }
    }
}

INLINE void multiply_patch(codec format, const patch_operands *patch, size_t groups,
                           prefetch_share share, token_totals *totals)
{
    const int run = run_words(format), part_words = 8 / parts_of_group(format);
    words sums[PATCH_TOKENS][2];

    UNROLL
    for (size_t n = 0; n < 2 * patch->tokens; n++)
        sums[n / 2][n % 2] = splat(0);
    NO_UNROLL
    for (size_t place = 0; place < groups; place++) {
        if (patch->prefetches)
            prefetch_eighth(&share, place);
        UNROLL
        for (int start = 0; start < 8; start += run) {
            multiply_run(format, patch, place, start, sums);
            if (is_large(format) || (start + run) % part_words)
                continue;
            UNROLL
            for (size_t n = 0; n < 2 * patch->tokens; n++) {
                totals[n / 2][n % 2] +=
                    group_step(format, &patch->panels[n % 2].groups[place], start / part_words,
                               sums[n / 2][n % 2], patch->inputs[n / 2], place);
                sums[n / 2][n % 2] = splat(0);
            }
        }
    }
    UNROLL
    for (size_t n = 0; n < 2 * patch->tokens * is_large(format); n++)
        totals[n / 2][n % 2] += block_step(format, &patch->panels[n % 2].scales, sums[n / 2][n % 2],
                                           patch->inputs[n / 2]);
}

/* Takes as many patches of `tokens` as there is room for, from token `first` on. Returns the first
 * token that is left. */
INLINE size_t multiply_patches_of(codec format, const product *args, const panel_pair *pair,
                                  size_t tokens, size_t first)
{
    const input_block *inputs[PATCH_TOKENS];
    const patch_operands patch = {
        .inputs = inputs, .panels = pair->panels, .tokens = tokens, .prefetches = pair->ahead};

    NO_UNROLL
    for (; first + tokens <= args->tokens; first += tokens) {
        UNROLL
        for (size_t t = 0; t < tokens; t++)
            inputs[t] = (const input_block *)args->inputs[first + t] + pair->column / BLOCK;
        multiply_patch(format, &patch, groups_from(format, args, pair->column),
                       share_of_tokens(pair, first, tokens), pair->totals + first);
    }
    return first;
}

INLINE void multiply_in_patches(codec format, const product *args, const panel_pair *pair)
{
    size_t first = multiply_patches_of(format, args, pair, PATCH_TOKENS, 0);

    first = multiply_patches_of(format, args, pair, 2, first);
    multiply_patches_of(format, args, pair, 1, first);
}
