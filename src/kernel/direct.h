/* Multiplying directly: with a few tokens, each group meets them as soon as it is decoded, while
 * its codes are still in registers. */
#pragma once

#include "base/sizes.h"
#include "kernel/steps.h"

/* Up to this many tokens, storing a panel would be a large part of the work. That is longest true
 * with 512-bit VNNI, where a token costs least. Rungs with four lanes go directly for one token
 * only, which keeps their code small. */
enum { DIRECT_TOKENS = LANES == 4 ? 1 : LANES == 16 && !PAIRED_DOT ? 8 : 4 };

INLINE size_t direct_tokens_of(codec format)
{
    /* A large block's decoder leaves too few of 16 registers for a fourth token. */
    if (DIRECT_TOKENS == 4 && REGISTERS == 16 && is_large(format))
        return 3;
    /* Beside a grid's look-ups, storing a panel hardly shows. */
    return format.grid ? size_min(DIRECT_TOKENS, 4) : DIRECT_TOKENS;
}

/* Where a token costs that little, 3, 5 and 7 take the code for one more, and do the last twice. */
enum { ROUNDS_TOKENS_UP = DIRECT_TOKENS == 8 };

INLINE size_t given_token(const product *args, size_t t)
{
    return ROUNDS_TOKENS_UP && t % 2 ? size_min(t, args->tokens - 1) : t;
}

/* A part of a small block whose exact sum is known, but whose step is still to be taken. */
typedef struct {
    words sum;
    floats scale, offset;
    const input_block *input;
    size_t place;
} waiting_part;

/* One tile's work in progress. The compiler keeps all of it in registers. The functions below also
 * take the number of tokens, which is a constant. */
typedef struct {
    const input_block *inputs[DIRECT_TOKENS]; /* at the current 256 columns */
    words sums[DIRECT_TOKENS];                /* of the current large block */
    floats totals[DIRECT_TOKENS];             /* the outputs so far */
    waiting_part waiting;
} direct_sums;

/* The loop's bound is a literal, or clang would unroll it too late to use registers. */
#define FOR_EACH_TOKEN(t, tokens)              \
    UNROLL                                     \
    for (size_t t = 0; t < DIRECT_TOKENS; t++) \
        if (t < (tokens))

/* With one token, everything from a part's loads to its step is one chain of instructions that wait
 * for each other, and it is long enough to fill the CPU's scheduler. So we put each step off until
 * the next part's dots are under way. */
INLINE bool steps_wait(codec format, size_t tokens)
{
    return tokens == 1 && !is_large(format);
}

INLINE void take_waiting_step(codec format, direct_sums *direct)
{
    const waiting_part *part = &direct->waiting;
    weight_group group;

    group.scales[0] = part->scale;
    group.offset = part->offset;
    direct->totals[0] =
        (floats)pin((words)(direct->totals[0] +
                            group_step(format, &group, 0, part->sum, part->input, part->place)));
}

INLINE void begin_direct_tile(codec format, size_t tokens, direct_sums *direct, const product *args)
{
    FOR_EACH_TOKEN (t, tokens) {
        direct->totals[t] = splat_float(0);
        direct->inputs[t] = args->inputs[given_token(args, t)];
    }
    /* The first part finds one waiting that adds nothing. */
    if (steps_wait(format, tokens))
        direct->waiting = (waiting_part){.input = direct->inputs[0]};
}

/* After this, `totals` has the tile's outputs. */
INLINE void end_direct_tile(codec format, size_t tokens, direct_sums *direct)
{
    if (steps_wait(format, tokens))
        take_waiting_step(format, direct);
}

/* Adds the exact sums over one part to `sums`. */
INLINE void sum_part(codec format, size_t tokens, const direct_sums *direct,
                     const weight_group *group, size_t place, int part, words sums[DIRECT_TOKENS])
{
    const int run = run_words(format), part_words = 8 / parts_of_group(format);
    /* A VNNI dot waits several cycles for the one before it. One token has no other work to fill
     * that time, so its words take turns between two accumulators. */
    const bool two_chains = !PAIRED_DOT && LANES > 4 && tokens == 1 && run == 8;
    words dots[DIRECT_TOKENS] = {{0}}, odd_words = {0};

    UNROLL
    for (int i = part * part_words; i < (part + 1) * part_words; i++) {
        FOR_EACH_TOKEN (t, tokens) {
            const input_block *input = direct->inputs[t];

            if (i % run == 0)
                dots[t] = dot_start(format, input, place, i);
            if (two_chains && i % 2)
                odd_words = dot_codes_once(format, odd_words, group->codes[i], input, place, i);
            else
                dots[t] = dot_codes_once(format, dots[t], group->codes[i], input, place, i);
            if ((i + 1) % run == 0)
                sums[t] = pin(add_run(format, sums[t], group, part, dots[t] + odd_words));
        }
    }
}

INLINE void multiply_group(codec format, size_t tokens, direct_sums *direct,
                           const weight_group *group, size_t place)
{
    UNROLL
    for (int part = 0; part < parts_of_group(format); part++) {
        words sums[DIRECT_TOKENS] = {{0}};

        sum_part(format, tokens, direct, group, place, part,
                 is_large(format) ? direct->sums : sums);
        if (steps_wait(format, tokens)) {
            take_waiting_step(format, direct);
            direct->waiting = (waiting_part){sums[0], group->scales[part],
                                             format.scheme.offset ? group->offset : splat_float(0),
                                             direct->inputs[0], place};
        } else if (!is_large(format)) {
            FOR_EACH_TOKEN (t, tokens)
                direct->totals[t] +=
                    group_step(format, group, part, sums[t], direct->inputs[t], place);
        }
    }
}

/* Ends a large block. */
INLINE void take_block_steps(codec format, size_t tokens, direct_sums *direct,
                             const block_scales *scales)
{
    FOR_EACH_TOKEN (t, tokens) {
        direct->totals[t] += block_step(format, scales, direct->sums[t], direct->inputs[t]);
        direct->sums[t] = splat(0);
    }
}
