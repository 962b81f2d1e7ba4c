/* The product of MXFP8 weights. It is fp8_product.h's arithmetic for groups of 32, which are too
 * short for that kernel's calls and panels. Here a group is converted into eight registers, and
 * all tokens pass over those. */
#pragma once

#include "kernel/fp8_product.h"
#include "kernel/scale_rows.h"

enum { GROUP_STEPS = GROUP / 4, MX_TILE_TOKENS = 4 };

/* A group of one row in each quad: vector `j` of a step, as in load_weights. */
typedef struct {
    words weights[GROUP_STEPS];
    floats scale;
    size_t j, column;
} mx_group;

/* Takes as many turns of `tokens`, a constant, as fit from `*first` on. */
INLINE void multiply_mx_group(const mx_group *group, const void *const *inputs, size_t tokens,
                              size_t *first, size_t end, floats (*totals)[4])
{
    NO_UNROLL
    for (; *first + tokens <= end; *first += tokens) {
        floats sums[MX_TILE_TOKENS];

        UNROLL
        for (size_t step = 0; step < GROUP_STEPS; step++) {
            UNROLL
            for (size_t t = 0; t < tokens; t++) {
                const floats weights = (floats)group->weights[step];
                const floats values = (floats)broadcast_quad((const float *)inputs[*first + t] +
                                                             group->column + 4 * step);

                sums[t] = (floats)pin(
                    (words)(step ? multiply_add(weights, values, sums[t]) : weights * values));
            }
        }
        UNROLL
        for (size_t t = 0; t < tokens; t++)
            totals[*first + t][group->j] =
                multiply_add(sums[t], group->scale, totals[*first + t][group->j]);
    }
}

/* Up to 256 columns of a tile, from `column` on. */
INLINE void multiply_mx_columns(const product *job, size_t tokens, size_t tile, size_t column,
                                prefetcher *ahead, floats (*totals)[4])
{
    uint8_t padded[LANES][SCALES_READ];
    const row_tile rows = tile_at(job, tile),
                   scales = find_scales(job, tile, column / GROUP, padded);
    const size_t end = size_min(column + BLOCK, job->columns);
    const void *const *inputs = job->inputs;
    words exponents[4], pick = splat(0x00808080);

    UNROLL
    for (size_t j = 0; j < 4; j++)
        exponents[j] = load_quads(scales.at + j * scales.stride, 4 * scales.stride);
    NO_UNROLL
    for (; column < end; column += GROUP, pick += 1 << 24) {
        /* Two groups share a cache line, and so the lanes to prefetch. */
        prefetch_lanes(ahead, column / GROUP % 2 * LANES / 2, LANES / 2, CACHE_LINE);
        advance_prefetcher(ahead, GROUP);
        UNROLL
        for (size_t j = 0; j < 4; j++) {
            mx_group group = {.scale = e8m0_to_float(shuffle_bytes(exponents[j], pick) >> 1),
                              .j = j,
                              .column = column};
            const uint8_t *codes = rows.at + j * rows.stride + column;
            size_t token = 0;

            load_fp8_quads(codes, 4 * rows.stride, group.weights);
            load_fp8_quads(codes + 16, 4 * rows.stride, group.weights + 4);
            multiply_mx_group(&group, inputs, MX_TILE_TOKENS, &token, tokens, totals);
            multiply_mx_group(&group, inputs, 1, &token, tokens, totals);
        }
    }
}

INLINE void multiply_mx_rows(const product *job, size_t tokens)
{
    prefetcher ahead = start_prefetcher(job, 0);
    floats totals[MOST_TOKENS][4];

    for (size_t tile = 0; tile < tile_count(job); tile++) {
        memset(totals, 0, tokens * sizeof totals[0]);
        for (size_t column = 0; column < job->columns; column += BLOCK)
            multiply_mx_columns(job, tokens, tile, column, &ahead, totals);
        for (size_t token = 0; token < tokens; token++)
            store_floats(tile_output(job, token, tile), join_chains(totals[token]));
    }
    order_outputs(job);
}

NO_INLINE void mxfp8_product(const product *job)
{
    if (job->tokens == 1)
        multiply_mx_rows(job, 1);
    else
        multiply_mx_rows(job, job->tokens);
}
