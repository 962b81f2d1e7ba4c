/* A few tokens times float weights, which are converted in registers while they stream in. */
#pragma once

#include "kernel/float_scheme.h"

/* This many tokens fit in registers. Up to twice as many are taken in two turns. */
enum { DIRECT_TOKENS = 5 };

/* The sums that are in registers: some of a tile's four vectors, by some tokens. */
typedef struct {
    size_t first_vector;
    const uint8_t *inputs[DIRECT_TOKENS];
    floats sums[DIRECT_TOKENS][4];
} direct_patch;

/* How many of the four vectors go at once, given the registers that their sums need. */
INLINE size_t vectors_for(size_t tokens)
{
    return tokens <= 2 || REGISTERS == 32 ? 4 : 2;
}

/* Multiplies 16 bytes of each row. They are at `at` in `rows`, and at `offset` in the matrix's row.
 * The two differ where `rows` is a padded copy of the rows' ends. */
INLINE void accumulate_directly(float_scheme format, direct_patch *patch, size_t tokens,
                                row_tile rows, size_t at, size_t offset)
{
    const size_t together = REGISTERS == 32 ? 4 : 2;

    UNROLL
    for (size_t first = 0; first < vectors_for(tokens); first += together) {
        words weights[4][4];

        UNROLL
        for (size_t j = 0; j < together; j++)
            load_weights(format, rows, patch->first_vector + first + j, at, weights[j]);
        UNROLL
        for (size_t n = 0; n < format.input_quads * tokens; n++) {
            const size_t quad = n / tokens, t = n % tokens;
            const words inputs =
                broadcast_quad(patch->inputs[t] + offset * format.input_quads + 16 * quad);
            floats *sums = patch->sums[t] + first;

            UNROLL
            for (size_t j = 0; j < together; j++)
                sums[j] = (floats)pin((words)format.accumulate(sums[j], weights[j][quad], inputs));
        }
    }
}

INLINE void multiply_rows_directly(float_scheme format, direct_patch *patch, size_t tokens,
                                   row_tile rows, size_t length, prefetcher ahead, size_t pace)
{
    size_t offset = 0;

    NO_UNROLL
    for (; offset + CACHE_LINE <= length; offset += CACHE_LINE) {
        UNROLL
        for (size_t quad = 0; quad < QUADS; quad++)
            prefetch_lanes(&ahead, 4 * quad + patch->first_vector, vectors_for(tokens), CACHE_LINE);
        advance_prefetcher(&ahead, pace);
        UNROLL
        for (size_t at = 0; at < CACHE_LINE; at += 16)
            accumulate_directly(format, patch, tokens, rows, offset + at, offset + at);
    }
    uint8_t padded[LANES][16];
    NO_UNROLL
    for (; offset < length; offset += 16) {
        const bool whole = offset + 16 <= length;
        accumulate_directly(format, patch, tokens,
                            whole ? rows : pad_row_ends(padded, rows, length), whole ? offset : 0,
                            offset);
    }
}

INLINE void multiply_directly(float_scheme format, const void *const *inputs, size_t tokens,
                              row_tile rows, size_t length, const prefetcher *ahead, size_t pace,
                              floats (*sums)[4])
{
    direct_patch patch;

    NO_UNROLL
    for (patch.first_vector = 0; patch.first_vector < 4;
         patch.first_vector += vectors_for(tokens)) {
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            patch.inputs[t] = inputs[t];
            patch.sums[t][0] = patch.sums[t][1] = patch.sums[t][2] = patch.sums[t][3] =
                splat_float(0);
        }
        multiply_rows_directly(format, &patch, tokens, rows, length, *ahead, pace);
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            UNROLL
            for (size_t j = 0; j < vectors_for(tokens); j++)
                sums[t][patch.first_vector + j] = patch.sums[t][j];
        }
    }
}

INLINE void multiply_few_tokens(float_scheme format, const product *args, row_tile rows,
                                size_t length, prefetcher *ahead, floats (*sums)[4])
{
    const size_t turns = divide_up(args->tokens, format.direct_tokens);

    /* Two turns share the prefetching of the next patch. */
    for (size_t turn = 0; turn < turns; turn++) {
        const size_t first = args->tokens * turn / turns, end = args->tokens * (turn + 1) / turns;

#define MULTIPLY(count)                                                         \
    multiply_directly(format, args->inputs + first, count, rows, length, ahead, \
                      CACHE_LINE / turns, sums + first)
        WITH_CONSTANT(end - first, format.direct_tokens, MULTIPLY)
#undef MULTIPLY
        advance_prefetcher(ahead, length / turns);
    }
}
