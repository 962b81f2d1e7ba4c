/* Many tokens times float weights: a slice of the tile is converted once into a panel that stays in
 * L1, and register tiles of a few tokens run over it. */
#pragma once

#include "kernel/float_scheme.h"

enum {
    PANEL_STEPS = 16384 / (4 * VECTOR_BYTES),
    MOST_TILE_TOKENS = 6,
    TILE_TOKENS = REGISTERS == 32 ? MOST_TILE_TOKENS : 3
};

struct float_panel {
    words weights[PANEL_STEPS][4];
    size_t first_step, steps;
};

INLINE void multiply_register_tile(float_panel *panel, const void *const *inputs, size_t tokens,
                                   floats (*sums)[4], accumulator accumulate)
{
    const size_t steps = panel->steps;
    const uint8_t *input[MOST_TILE_TOKENS];
    floats tile[MOST_TILE_TOKENS][4];

    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        input[t] = (const uint8_t *)inputs[t] + 16 * panel->first_step;
        UNROLL
        for (int j = 0; j < 4; j++)
            tile[t][j] = sums[t][j];
    }
    NO_UNROLL
    for (size_t step = 0; step < steps; step++) {
        words quads[MOST_TILE_TOKENS];

        UNROLL
        for (size_t t = 0; t < tokens; t++)
            quads[t] = broadcast_quad(input[t] + 16 * step);
        UNROLL
        for (int j = 0; j < 4; j++) {
            words weights = pin(panel->weights[step][j]);
            UNROLL
            for (size_t t = 0; t < tokens; t++)
                tile[t][j] = accumulate(tile[t][j], weights, quads[t]);
        }
    }
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[t][j] = tile[t][j];
    }
}

INLINE void multiply_panel(float_panel *panel, const void *const *inputs, size_t tokens,
                           floats (*sums)[4], accumulator accumulate, size_t tile_tokens)
{
#define MULTIPLY(count) multiply_register_tile(panel, inputs, count, sums, accumulate)
    WITH_CONSTANT(tokens, tile_tokens, MULTIPLY)
#undef MULTIPLY
}

#define DEFINE_PANEL_MULTIPLIER(name, accumulate, tile_tokens)                        \
    NO_INLINE void name(float_panel *panel, const void *const *inputs, size_t tokens, \
                        floats(*sums)[4])                                             \
    {                                                                                 \
        multiply_panel(panel, inputs, tokens, sums, accumulate, tile_tokens);         \
    }

/* Appends `loads` times 16 bytes of each row. Rows a multiple of 4 KiB apart share a cache set,
 * so a few rows use up their lines before the next push them out. */
INLINE void append_to_panel(float_scheme format, row_tile rows, size_t offset, size_t loads,
                            words (*steps)[4])
{
    UNROLL
    for (size_t j = 0; j < 4; j++) {
        UNROLL
        for (size_t load = 0; load < loads; load++) {
            words weights[4];

            load_weights(format, rows, j, offset + 16 * load, weights);
            UNROLL
            for (size_t s = 0; s < format.steps; s++)
                steps[load * format.steps + s][j] = weights[s];
        }
    }
}

INLINE void fill_panel(float_scheme format, row_tile rows, size_t length, float_panel *panel,
                       prefetcher *ahead)
{
    size_t offset = 0;

    for (; offset + CACHE_LINE <= length; offset += CACHE_LINE) {
        prefetch_lanes(ahead, 0, LANES, CACHE_LINE);
        advance_prefetcher(ahead, CACHE_LINE);
        append_to_panel(format, rows, offset, 4, panel->weights + offset / 16 * format.steps);
    }
    advance_prefetcher(ahead, length - offset);
    for (; offset + 16 <= length; offset += 16)
        append_to_panel(format, rows, offset, 1, panel->weights + offset / 16 * format.steps);
    if (offset < length) {
        uint8_t padded[LANES][16];
        append_to_panel(format, pad_row_ends(padded, rows, length), 0, 1,
                        panel->weights + offset / 16 * format.steps);
    }
    panel->steps = divide_up(length, 16) * format.steps;
}

INLINE void multiply_many_tokens(float_scheme format, const product *job, row_tile rows,
                                 size_t length, prefetcher *ahead, floats (*sums)[4])
{
    const size_t slice = 16 * PANEL_STEPS / format.steps;
    const size_t tiles = divide_up(job->tokens, format.tile_tokens);
    const size_t fewest = job->tokens / tiles, larger_tiles = job->tokens % tiles;
    float_panel panel;

    memset(sums, 0, job->tokens * sizeof sums[0]);
    for (size_t offset = 0; offset < length; offset += slice) {
        panel.first_step = offset / 16 * format.steps;
        fill_panel(format, (row_tile){rows.at + offset, rows.stride},
                   size_min(slice, length - offset), &panel, ahead);
        for (size_t tile = 0, token = 0; tile < tiles; tile++) {
            size_t count = fewest + (tile < larger_tiles);
            format.multiply(&panel, job->inputs + token, count, sums + token);
            token += count;
        }
    }
}
