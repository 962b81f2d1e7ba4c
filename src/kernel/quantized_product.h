/* The product of quantized weights and int8 inputs.
 *
 * For more than a few tokens, two tiles are decoded into panels, and register tiles of those two
 * vectors by a few tokens run over them. */
#pragma once

#include "base/sizes.h"
#include "kernel/constant_count.h"
#include "kernel/sink.h"

enum { TILE_TOKENS = REGISTERS == 32 ? 6 : 4 };

INLINE void multiply_directly(const product *job, codec format, decoder decode, size_t tokens)
{
    sink out = {.format = format, .ahead = start_prefetcher(job, 0), .tokens = tokens};

    for (size_t tile = 0; tile < tile_count(job); tile++) {
        FOR_EACH_TOKEN (t, &out) {
            out.totals[t] = splat_float(0);
            out.inputs[t] = job->inputs[t];
        }
        begin_totals(&out);
        for (size_t column = 0; column < job->columns; column += BLOCK) {
            decode_columns(decode, &out, job, tile, column);
            FOR_EACH_TOKEN (t, &out)
                out.inputs[t]++;
        }
        store_totals(&out, job, tile);
    }
}

INLINE void multiply_few_tokens(const product *job, codec format, decoder decode)
{
#define MULTIPLY(count) multiply_directly(job, format, decode, count)
    WITH_CONSTANT(job->tokens, DIRECT_TOKENS, MULTIPLY)
#undef MULTIPLY
}

typedef struct {
    const weight_panel *panels;
    const input_block *inputs[TILE_TOKENS];
    size_t tokens; /* a constant */
} register_tile;

/* Adds the run that begins at word `start` of a group to `sums`, or with `first` replaces them. */
INLINE void multiply_run(codec format, const register_tile *tile, size_t place, int start,
                         bool first, words sums[TILE_TOKENS][2])
{
    const int part = start * parts_of_group(format) / 8;
    words dots[TILE_TOKENS][2];

    UNROLL
    for (int i = start; i < start + run_words(format.scheme); i++) {
        const words codes[2] = {pin(tile->panels[0].groups[place].codes[i]),
                                pin(tile->panels[1].groups[place].codes[i])};
        UNROLL
        for (size_t t = 0; t < tile->tokens; t++) {
            const words inputs = pin(input_word(tile->inputs[t], place, i));
            if (i == start)
                dots[t][0] = dots[t][1] = seed(format, tile->inputs[t], place, start);
            dots[t][0] = dot_codes(format, dots[t][0], codes[0], inputs, i);
            dots[t][1] = dot_codes(format, dots[t][1], codes[1], inputs, i);
        }
    }
    UNROLL
    for (size_t n = 0; n < 2 * tile->tokens; n++) {
        const words sum =
            end_run(format, &tile->panels[n % 2].groups[place], part, dots[n / 2][n % 2]);
        sums[n / 2][n % 2] = first ? sum : pin(sums[n / 2][n % 2] + sum);
    }
}

INLINE void multiply_register_tile(codec format, const register_tile *tile, size_t groups,
                                   floats (*totals)[2])
{
    const int run = run_words(format.scheme), part_words = 8 / parts_of_group(format);
    words sums[TILE_TOKENS][2];

    UNROLL
    for (size_t n = 0; n < 2 * tile->tokens; n++)
        sums[n / 2][n % 2] = splat(0);
    NO_UNROLL
    for (size_t place = 0; place < groups; place++) {
        UNROLL
        for (int start = 0; start < 8; start += run) {
            multiply_run(format, tile, place, start, !is_large(format) && start % part_words == 0,
                         sums);
            if (is_large(format) || (start + run) % part_words)
                continue;
            UNROLL
            for (size_t n = 0; n < 2 * tile->tokens; n++)
                totals[n / 2][n % 2] +=
                    group_step(format, &tile->panels[n % 2].groups[place], start / part_words,
                               sums[n / 2][n % 2], tile->inputs[n / 2], place);
        }
    }
    UNROLL
    for (size_t n = 0; n < 2 * tile->tokens * is_large(format); n++)
        totals[n / 2][n % 2] += block_step(format, &tile->panels[n % 2].scales, sums[n / 2][n % 2],
                                           tile->inputs[n / 2]);
}

/* Takes as many register tiles of `tokens` as fit from `*first` on. */
INLINE void multiply_panels(codec format, const product *job, const weight_panel *panels,
                            size_t column, size_t tokens, size_t *first, floats (*totals)[2])
{
    register_tile tile = {.panels = panels, .tokens = tokens};

    NO_UNROLL
    for (; *first + tokens <= job->tokens; *first += tokens) {
        UNROLL
        for (size_t t = 0; t < tokens; t++)
            tile.inputs[t] = (const input_block *)job->inputs[*first + t] + column / BLOCK;
        multiply_register_tile(format, &tile, groups_from(format, job, column), totals + *first);
    }
}

INLINE void multiply_all_tokens(codec format, const product *job, const weight_panel *panels,
                                size_t column, floats (*totals)[2])
{
    size_t token = 0;

    multiply_panels(format, job, panels, column, TILE_TOKENS, &token, totals);
    multiply_panels(format, job, panels, column, 2, &token, totals);
    multiply_panels(format, job, panels, column, 1, &token, totals);
}

INLINE void multiply_many_tokens(const product *job, codec format, decoder decode)
{
    sink out = {.format = format, .ahead = start_prefetcher(job, job->row_stride)};
    floats totals[MOST_TOKENS][2];
    weight_panel panels[2];

    for (size_t tile = 0; tile < tile_count(job); tile += 2) {
        const size_t pair[2] = {tile, size_min(tile + 1, tile_count(job) - 1)};

        for (size_t token = 0; token < job->tokens; token++)
            totals[token][0] = totals[token][1] = splat_float(0);
        for (size_t column = 0; column < job->columns; column += BLOCK) {
            NO_UNROLL
            for (size_t i = 0; i < 2; i++) {
                out.panel = &panels[i];
                decode_columns(decode, &out, job, pair[i], column);
            }
            multiply_all_tokens(format, job, panels, column, totals);
        }
        for (size_t token = 0; token < job->tokens; token++) {
            store_floats(tile_output(job, token, pair[0]), totals[token][0]);
            store_floats(tile_output(job, token, pair[1]), totals[token][1]);
        }
    }
}

/* Two functions, so that neither's registers suffer for the other. */
#define DEFINE_PRODUCT(NAME, name, ...)                                               \
    NO_INLINE void name##_few_tokens(const product *job)                              \
    {                                                                                 \
        multiply_few_tokens(job, CODEC(name, __VA_ARGS__), name##_decode);            \
    }                                                                                 \
    NO_INLINE void name##_many_tokens(const product *job)                             \
    {                                                                                 \
        multiply_many_tokens(job, CODEC(name, __VA_ARGS__), name##_decode);           \
    }                                                                                 \
    static void name##_product(const product *job)                                    \
    {                                                                                 \
        (job->tokens <= DIRECT_TOKENS ? name##_few_tokens : name##_many_tokens)(job); \
        order_outputs(job);                                                           \
    }
