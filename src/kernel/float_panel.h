/* Many tokens times float weights. Some columns of a tile are converted once, into a panel that
 * stays in the first-level cache, and the tokens pass over it a patch at a time. */
#pragma once

#include "kernel/float_scheme.h"

enum {
    PANEL_QUADS = 16384 / (4 * VECTOR_BYTES),
    MOST_PATCH_TOKENS = 6,
    PATCH_TOKENS = REGISTERS == 32 ? MOST_PATCH_TOKENS : 3
};

struct float_panel {
    words weights[PANEL_QUADS][4];
    size_t first_quad, quads;
};

INLINE void multiply_patch(float_panel *panel, const void *const *inputs, size_t tokens,
                           floats (*sums)[4], accumulator accumulate)
{
    const size_t quads = panel->quads;
    const uint8_t *input[MOST_PATCH_TOKENS];
    floats held[MOST_PATCH_TOKENS][4];

    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        input[t] = (const uint8_t *)inputs[t] + 16 * panel->first_quad;
        UNROLL
        for (int j = 0; j < 4; j++)
            held[t][j] = sums[t][j];
    }
    NO_UNROLL
    for (size_t quad = 0; quad < quads; quad++) {
        words held_inputs[MOST_PATCH_TOKENS];

        UNROLL
        for (size_t t = 0; t < tokens; t++)
            held_inputs[t] = broadcast_quad(input[t] + 16 * quad);
        UNROLL
        for (int j = 0; j < 4; j++) {
            words weights = pin(panel->weights[quad][j]);
            UNROLL
            for (size_t t = 0; t < tokens; t++)
                held[t][j] = accumulate(held[t][j], weights, held_inputs[t]);
        }
    }
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[t][j] = held[t][j];
    }
}

INLINE void multiply_panel(float_panel *panel, const void *const *inputs, size_t tokens,
                           floats (*sums)[4], accumulator accumulate, size_t patch_tokens)
{
#define MULTIPLY(count) multiply_patch(panel, inputs, count, sums, accumulate)
    WITH_CONSTANT(tokens, patch_tokens, MULTIPLY)
#undef MULTIPLY
}

#define DEFINE_PANEL_MULTIPLIER(name, accumulate, patch_tokens)                       \
    NO_INLINE void name(float_panel *panel, const void *const *inputs, size_t tokens, \
                        floats(*sums)[4])                                             \
    {                                                                                 \
        multiply_panel(panel, inputs, tokens, sums, accumulate, patch_tokens);        \
    }

/* Appends `loads` times 16 bytes of each row. Rows that lie a multiple of 4 KiB apart compete for
 * the same place in the cache. So we finish the lines of a few rows before touching the next. */
INLINE void append_to_panel(float_scheme format, row_tile rows, size_t offset, size_t loads,
                            words (*to)[4])
{
    UNROLL
    for (size_t j = 0; j < 4; j++) {
        UNROLL
        for (size_t load = 0; load < loads; load++) {
            words weights[4];

            load_weights(format, rows, j, offset + 16 * load, weights);
            UNROLL
            for (size_t s = 0; s < format.input_quads; s++)
                to[load * format.input_quads + s][j] = weights[s];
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
        append_to_panel(format, rows, offset, 4, panel->weights + offset / 16 * format.input_quads);
    }
    advance_prefetcher(ahead, length - offset);
    for (; offset + 16 <= length; offset += 16)
        append_to_panel(format, rows, offset, 1, panel->weights + offset / 16 * format.input_quads);
    if (offset < length) {
        uint8_t padded[LANES][16];
        append_to_panel(format, pad_row_ends(padded, rows, length), 0, 1,
                        panel->weights + offset / 16 * format.input_quads);
    }
    panel->quads = divide_up(length, 16) * format.input_quads;
}

INLINE void multiply_many_tokens(float_scheme format, const product *args, row_tile rows,
                                 size_t length, prefetcher *ahead, floats (*sums)[4])
{
    const size_t panel_length = 16 * PANEL_QUADS / format.input_quads;
    const size_t patches = divide_up(args->tokens, format.patch_tokens);
    const size_t fewest = args->tokens / patches, larger_patches = args->tokens % patches;
    float_panel panel;

    memset(sums, 0, args->tokens * sizeof sums[0]);
    for (size_t offset = 0; offset < length; offset += panel_length) {
        panel.first_quad = offset / 16 * format.input_quads;
        fill_panel(format, (row_tile){rows.at + offset, rows.stride},
                   size_min(panel_length, length - offset), &panel, ahead);
        for (size_t patch = 0, token = 0; patch < patches; patch++) {
            size_t count = fewest + (patch < larger_patches);
            format.multiply(&panel, args->inputs + token, count, sums + token);
            token += count;
        }
    }
}
