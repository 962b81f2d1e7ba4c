/* The product of MXFP8 weights. The arithmetic is that of fp8_product.h, but that kernel makes a
 * call for each scale group, which is too slow when each has only 32 weights. Here the scales are
 * applied inside the loops. */
#pragma once

#include "kernel/fp8_product.h"
#include "kernel/scale_rows.h"

enum { GROUP_QUADS = GROUP / 4 };

/* Up to 256 columns of a tile. As in load_weights, vector j has a row in each quad. */
typedef struct {
    row_tile rows;
    size_t column, groups;
    words scales[4]; /* each quad has the eight scales of its row, as bf16 */
} mx_columns;

INLINE mx_columns start_mx_columns(const product *args, size_t tile, size_t column)
{
    uint8_t padded[LANES][SCALES_READ];
    const row_tile rows = tile_at(args, tile), at = find_scales(args, tile, column / GROUP, padded);
    mx_columns part = {.rows = {rows.at + column, rows.stride},
                       .column = column,
                       .groups = size_min(BLOCK, args->columns - column) / GROUP};

    UNROLL
    for (size_t j = 0; j < 4; j++) {
        words raised[2];

        /* An E8M0 is a bf16's exponent field, except that 0 is 2^-127, which is subnormal. */
        interleave_bytes(splat(0), load_quads(at.at + j * at.stride, 4 * at.stride), raised);
        part.scales[j] = raised[0] >> 1 | ((words)((halfwords)raised[0] == 0) & 0x00400040);
    }
    return part;
}

INLINE floats mx_scale(const mx_columns *part, size_t group, size_t j)
{
    static const uint32_t picks[8] = {0x01008080, 0x03028080, 0x05048080, 0x07068080,
                                      0x09088080, 0x0b0a8080, 0x0d0c8080, 0x0f0e8080};
    return (floats)shuffle_bytes(part->scales[j], splat(picks[group]));
}

/* Loads half a group of vector `j`. Two groups fill a cache line, so each prefetches for half of
 * the lanes. */
INLINE void load_mx_weights(const mx_columns *part, size_t group, size_t half, size_t j,
                            prefetcher *ahead, words weights[4])
{
    if (!half && !j) {
        prefetch_lanes(ahead, group % 2 * LANES / 2, LANES / 2, CACHE_LINE);
        advance_prefetcher(ahead, GROUP);
    }
    load_fp8_quads(part->rows.at + j * part->rows.stride + group * GROUP + 16 * half,
                   4 * part->rows.stride, weights);
}

/* A group's chains start afresh at its first quad. */
INLINE floats add_mx_quad(floats sums, size_t quad, words weights, words inputs)
{
    return (floats)pin((words)(quad ? multiply_add((floats)weights, (floats)inputs, sums)
                                    : (floats)weights * (floats)inputs));
}

INLINE void multiply_mx_directly(const mx_columns *part, const float *input, prefetcher *ahead,
                                 floats totals[4])
{
    NO_UNROLL
    for (size_t group = 0; group < part->groups; group++, input += GROUP) {
        floats sums[4] = {{0}};

        UNROLL
        for (size_t n = 0; n < 8; n++) {
            const size_t half = n / 4, j = n % 4;
            words weights[4];

            load_mx_weights(part, group, half, j, ahead, weights);
            UNROLL
            for (size_t quad = 4 * half; quad < 4 * half + 4; quad++)
                sums[j] =
                    add_mx_quad(sums[j], quad, weights[quad % 4], broadcast_quad(input + 4 * quad));
        }
        UNROLL
        for (size_t j = 0; j < 4; j++)
            totals[j] = multiply_add(sums[j], mx_scale(part, group, j), totals[j]);
    }
}

typedef struct {
    words weights[GROUP_QUADS][4];
    floats scales[4];
} mx_group;

INLINE void fill_mx_panel(const mx_columns *part, prefetcher *ahead, mx_group *panel)
{
    NO_UNROLL
    for (size_t group = 0; group < part->groups; group++) {
        UNROLL
        for (size_t n = 0; n < 8; n++) {
            const size_t half = n % 2, j = n / 2;
            words weights[4];

            load_mx_weights(part, group, half, j, ahead, weights);
            UNROLL
            for (size_t i = 0; i < 4; i++)
                panel[group].weights[4 * half + i][j] = weights[i];
            if (half)
                panel[group].scales[j] = mx_scale(part, group, j);
        }
    }
}

/* `tokens` is a constant. */
INLINE void multiply_mx_panel(const mx_columns *part, const mx_group *panel,
                              const void *const *inputs, size_t tokens, floats (*totals)[4])
{
    const float *input[MOST_PATCH_TOKENS];

    UNROLL
    for (size_t t = 0; t < tokens; t++)
        input[t] = (const float *)inputs[t] + part->column;
    NO_UNROLL
    for (size_t group = 0; group < part->groups; group++) {
        floats sums[MOST_PATCH_TOKENS][4] = {{{0}}};

        UNROLL
        for (size_t quad = 0; quad < GROUP_QUADS; quad++) {
            words held_inputs[MOST_PATCH_TOKENS];

            UNROLL
            for (size_t t = 0; t < tokens; t++)
                held_inputs[t] = broadcast_quad(input[t] + group * GROUP + 4 * quad);
            UNROLL
            for (size_t j = 0; j < 4; j++) {
                const words weights = pin(panel[group].weights[quad][j]);

                UNROLL
                for (size_t t = 0; t < tokens; t++)
                    sums[t][j] = add_mx_quad(sums[t][j], quad, weights, held_inputs[t]);
            }
        }
        /* The barrier keeps the totals in memory, as the sums need the registers. */
        __asm__("" ::: "memory");
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            UNROLL
            for (size_t j = 0; j < 4; j++)
                totals[t][j] = multiply_add(sums[t][j], panel[group].scales[j], totals[t][j]);
        }
    }
}

NO_INLINE void multiply_mx_tokens(const product *args, const mx_columns *part,
                                  const mx_group *panel, floats (*totals)[4])
{
    for (size_t first = 0, count; first < args->tokens; first += count) {
        /* A last token alone would wait on its own chains, so the last two patches share evenly. */
        const size_t left = args->tokens - first;

        count = left == PATCH_TOKENS + 1 ? left / 2 : size_min(left, PATCH_TOKENS);
#define MULTIPLY(tokens) \
    multiply_mx_panel(part, panel, args->inputs + first, tokens, totals + first)
        WITH_CONSTANT(count, PATCH_TOKENS, MULTIPLY)
#undef MULTIPLY
    }
}

NO_INLINE void mxfp8_product(const product *args)
{
    prefetcher ahead = start_prefetcher(args, 1, 0);
    floats totals[MOST_TOKENS][4];
    mx_group panel[BLOCK / GROUP];

    for (size_t tile = 0; tile < tile_count(args); tile++) {
        memset(totals, 0, args->tokens * sizeof totals[0]);
        for (size_t column = 0; column < args->columns; column += BLOCK) {
            const mx_columns part = start_mx_columns(args, tile, column);

            if (args->tokens == 1) {
                multiply_mx_directly(&part, (const float *)args->inputs[0] + column, &ahead,
                                     totals[0]);
            } else {
                fill_mx_panel(&part, &ahead, panel);
                multiply_mx_tokens(args, &part, panel, totals);
            }
        }
        for (size_t token = 0; token < args->tokens; token++)
            store_floats(tile_output(args, token, tile), join_chains(totals[token]));
    }
    order_outputs(args);
}
