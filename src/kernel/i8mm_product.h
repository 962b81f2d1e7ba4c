/* The product of quantized weights and int8 inputs with Arm's matrix multiply, whose couples and
 * squares simd/i8mm.h draws.
 *
 * A pair of panels has eight rows, which is four couples. A patch is those by two couples of
 * tokens. The inputs are those of the `dotprod` rung, the sums are exact, and the steps are those
 * of every other rung, so the bytes are the same. */
#pragma once

#include "kernel/panel_pairs.h"
#include "simd/i8mm.h"

/* Eight squares of a part's dots and eight of a block's sums leave half of the registers for the
 * operands. */
enum { ROW_COUPLES = 4, TOKEN_COUPLES = 2 };

_Static_assert(MOST_TOKENS % 2 == 0, "an odd token's partner has totals too");

typedef struct {
    const weight_panel *panels;
    const input_block *inputs[2 * TOKEN_COUPLES];
    size_t couples;  /* of tokens; a constant */
    bool prefetches; /* likewise */
} square_patch;

typedef words squares[TOKEN_COUPLES][ROW_COUPLES];

/* Parts are numbered through the 256 columns here. Loops over them take one at a time, as gcc
 * would mix the two of a group and run out of registers. */
INLINE const weight_group *group_of_part(codec format, const square_patch *patch, size_t panel,
                                         size_t part)
{
    return &patch->panels[panel].groups[part / parts_of_group(format)];
}

/* Sets `dots` to the exact sums over one part. */
INLINE void multiply_part_in_squares(codec format, const square_patch *patch, size_t part,
                                     squares dots)
{
    const size_t part_words = 8 / parts_of_group(format), start = part * part_words;

    UNROLL
    for (size_t i = 0; i < part_words; i += 2) {
        UNROLL
        for (size_t t = 0; t < patch->couples; t++) {
            const input_block *first = patch->inputs[2 * t], *second = patch->inputs[2 * t + 1];
            const size_t quad = 4 * start + i / 4 * 16;
            const words tokens = join_halves(load_words(first->codes + quad),
                                             load_words(second->codes + quad), i / 2 % 2);
            UNROLL
            for (size_t r = 0; r < ROW_COUPLES; r++) {
                const words *codes = group_of_part(format, patch, r / 2, part)->codes + start % 8;

                if (i == 0)
                    dots[t][r] = code_bias(format) ? token_square(&first->dot_starts[part],
                                                                  &second->dot_starts[part])
                                                   : splat(0);
                dots[t][r] = dot_square(dots[t][r], tokens, codes[i + r % 2]);
            }
        }
    }
}

/* One token's sums for one of the two panels, with a row in each lane again. */
INLINE words sums_of_token(squares sums, size_t token, size_t panel)
{
    return join_halves(sums[token / 2][2 * panel], sums[token / 2][2 * panel + 1], token % 2);
}

INLINE words square_of_subscales(codec format, const square_patch *patch, size_t couple,
                                 size_t part)
{
    const words *subscales =
        group_of_part(format, patch, couple / 2, part)->subscales + part % parts_of_group(format);

    return format.scheme.scale_every ? row_square((const uint8_t *)subscales + couple % 2 * 8)
                                     : splat(1);
}

INLINE void prefetch_for_part(codec format, const square_patch *patch, prefetch_share *share,
                              size_t part)
{
    if (patch->prefetches && part % parts_of_group(format) == 0)
        prefetch_eighth(share, part / parts_of_group(format));
}

INLINE void multiply_large_block_in_squares(codec format, const square_patch *patch,
                                            prefetch_share share, token_totals *totals)
{
    squares sums = {{{0}}}, dots;

    NO_UNROLL
    for (size_t part = 0; part < (size_t)8 * parts_of_group(format); part++) {
        prefetch_for_part(format, patch, &share, part);
        multiply_part_in_squares(format, patch, part, dots);
        UNROLL
        for (size_t n = 0; n < ROW_COUPLES * patch->couples; n++) {
            const size_t t = n / ROW_COUPLES, r = n % ROW_COUPLES;
            sums[t][r] = pin(sums[t][r] + dots[t][r] * square_of_subscales(format, patch, r, part));
        }
    }
    UNROLL
    for (size_t n = 0; n < 4 * patch->couples; n++)
        totals[n / 2][n % 2] += block_step(format, &patch->panels[n % 2].scales,
                                           sums_of_token(sums, n / 2, n % 2), patch->inputs[n / 2]);
}

INLINE void multiply_small_blocks_in_squares(codec format, const square_patch *patch, size_t groups,
                                             prefetch_share share, token_totals *totals)
{
    const size_t per_group = parts_of_group(format);
    floats held[2 * TOKEN_COUPLES][2]; /* or the compiler stores every total after every step */
    squares dots;

    UNROLL
    for (size_t n = 0; n < 4 * patch->couples; n++)
        held[n / 2][n % 2] = totals[n / 2][n % 2];
    NO_UNROLL
    for (size_t part = 0; part < groups * per_group; part++) {
        prefetch_for_part(format, patch, &share, part);
        multiply_part_in_squares(format, patch, part, dots);
        UNROLL
        for (size_t n = 0; n < 4 * patch->couples; n++)
            held[n / 2][n % 2] += group_step(
                format, group_of_part(format, patch, n % 2, part), (int)(part % per_group),
                sums_of_token(dots, n / 2, n % 2), patch->inputs[n / 2], part / per_group);
    }
    UNROLL
    for (size_t n = 0; n < 4 * patch->couples; n++)
        totals[n / 2][n % 2] = held[n / 2][n % 2];
}

/* Multiplies `couples` of tokens from `first` on. The last of an odd number is its own partner. */
INLINE void multiply_couples(codec format, const product *args, const panel_pair *pair,
                             size_t couples, size_t first)
{
    const prefetch_share share = share_of_tokens(pair, first, 2 * couples);
    square_patch patch = {.panels = pair->panels, .couples = couples, .prefetches = pair->ahead};

    UNROLL
    for (size_t t = 0; t < 2 * couples; t++)
        patch.inputs[t] = (const input_block *)args->inputs[size_min(first + t, args->tokens - 1)] +
                          pair->column / BLOCK;
    if (is_large(format))
        multiply_large_block_in_squares(format, &patch, share, pair->totals + first);
    else
        multiply_small_blocks_in_squares(format, &patch, groups_from(format, args, pair->column),
                                         share, pair->totals + first);
}

INLINE void multiply_in_squares(codec format, const product *args, const panel_pair *pair)
{
    size_t token = 0;

    NO_UNROLL
    for (; token + 2 < args->tokens; token += (size_t)2 * TOKEN_COUPLES)
        multiply_couples(format, args, pair, TOKEN_COUPLES, token);
    if (token < args->tokens)
        multiply_couples(format, args, pair, 1, token);
}

#define DEFINE_PRODUCT(NAME, name, ...)                                           \
    static void name##_product(const product *args)                               \
    {                                                                             \
        multiply_many_tokens(args, CODEC(NAME, name, __VA_ARGS__), name##_decode, \
                             multiply_in_squares);                                \
        order_outputs(args);                                                      \
    }
