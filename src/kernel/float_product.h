/* The product of float weights and float inputs.
 *
 * An output is the sum (c0 + c1) + (c2 + c3) of four chains, and chain i takes every fourth column
 * from i on (every fourth pair, with the bf16 dot). So a quad of lanes serves one row, the order is
 * the same at any vector width, and nothing is transposed until the end.
 *
 * A few tokens are multiplied straight from the weights, while those stream in. For more, a slice
 * of the tile is converted once into a panel that stays in L1, and register tiles run over it. */
#pragma once

#include "base/sizes.h"
#include "kernel/streams.h"

/* A step multiplies four vectors of weights, LANES rows in all, by one quad of inputs. */
enum {
    PANEL_STEPS = 16384 / (4 * VECTOR_BYTES),
    MOST_TILE_TOKENS = 6,
    TILE_TOKENS = REGISTERS == 32 ? MOST_TILE_TOKENS : 3,
    DIRECT_TOKENS = 5 /* at a time; up to twice as many are taken in two turns */
};

typedef struct {
    words weights[PANEL_STEPS][4];
    size_t first_step, steps;

} float_panel;

typedef floats (*accumulator)(floats sums, words weights, words inputs);

/* Adds the panel's products with 1 to `tile_tokens` tokens to their sums. */
typedef void (*panel_multiplier)(float_panel *panel, const void *const *inputs, size_t tokens,
                                 floats (*sums)[4]);

typedef struct {
    size_t weight_bytes;
    size_t steps; /* that 16 bytes of a row unpack to */
    void (*load)(const uint8_t *at, size_t stride, words *weights); /* like load_quads */
    accumulator accumulate;
    panel_multiplier multiply;
    size_t tile_tokens, direct_tokens;
} float_scheme;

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

/* Calls CALL with `count`, from 1 to `most`, as a constant. clang can't make that of a loop. */
#define WITH_CONSTANT(count, most, CALL) \
    if (1 < (most) && (count) == 1)      \
        CALL(1);                         \
    else if (2 < (most) && (count) == 2) \
        CALL(2);                         \
    else if (3 < (most) && (count) == 3) \
        CALL(3);                         \
    else if (4 < (most) && (count) == 4) \
        CALL(4);                         \
    else if (5 < (most) && (count) == 5) \
        CALL(5);                         \
    else                                 \
        CALL(most);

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

/* Vector j of a step has rows j, j + 4, j + 8 and so on. */
INLINE void load_weights(float_scheme format, row_tile rows, size_t j, size_t offset,
                         words *weights)
{
    format.load(rows.at + j * rows.stride + offset, 4 * rows.stride, weights);
}

/* The last bytes of each row, where there are fewer than 16, padded with zeros. */
NO_INLINE row_tile pad_row_ends(uint8_t padded[LANES][16], row_tile rows, size_t length)
{
    memset(padded, 0, (size_t)LANES * 16);
    for (size_t i = 0; i < LANES; i++)
        memcpy(padded[i], rows.at + i * rows.stride + length / 16 * 16, length % 16);
    return (row_tile){(const uint8_t *)padded, 16};
}

INLINE floats join_chains(const floats sums[4])
{
    words chains[4] = {(words)sums[0], (words)sums[1], (words)sums[2], (words)sums[3]};

    transpose_quads(chains);
    return ((floats)chains[0] + (floats)chains[1]) + ((floats)chains[2] + (floats)chains[3]);
}

/* Some of a step's four vectors, by some tokens. */
typedef struct {
    size_t first_vector;
    const uint8_t *inputs[DIRECT_TOKENS];
    floats sums[DIRECT_TOKENS][4];
} direct_tile;

/* As many as leave registers for the sums. */
INLINE size_t vectors_for(size_t tokens)
{
    return tokens <= 2 || REGISTERS == 32 ? 4 : 2;
}

/* 16 bytes of each row, from `at` in `rows`, which are the bytes at `offset` of the whole row. */
INLINE void accumulate_directly(float_scheme format, direct_tile *tile, size_t tokens,
                                row_tile rows, size_t at, size_t offset)
{
    const size_t together = REGISTERS == 32 ? 4 : 2;

    UNROLL
    for (size_t first = 0; first < vectors_for(tokens); first += together) {
        words weights[4][2];

        UNROLL
        for (size_t j = 0; j < together; j++)
            load_weights(format, rows, tile->first_vector + first + j, at, weights[j]);
        UNROLL
        for (size_t n = 0; n < format.steps * tokens; n++) {
            const size_t step = n / tokens, t = n % tokens;
            const words inputs =
                broadcast_quad(tile->inputs[t] + offset * format.steps + 16 * step);
            floats *sums = tile->sums[t] + first;

            UNROLL
            for (size_t j = 0; j < together; j++)
                sums[j] = (floats)pin((words)format.accumulate(sums[j], weights[j][step], inputs));
        }
    }
}

INLINE void multiply_rows_directly(float_scheme format, direct_tile *tile, size_t tokens,
                                   row_tile rows, size_t length, prefetcher ahead, size_t pace)
{
    size_t offset = 0;

    NO_UNROLL
    for (; offset + CACHE_LINE <= length; offset += CACHE_LINE) {
        UNROLL
        for (size_t quad = 0; quad < QUADS; quad++)
            prefetch_lanes(&ahead, 4 * quad + tile->first_vector, vectors_for(tokens), CACHE_LINE);
        advance_prefetcher(&ahead, pace);
        UNROLL
        for (size_t at = 0; at < CACHE_LINE; at += 16)
            accumulate_directly(format, tile, tokens, rows, offset + at, offset + at);
    }
    uint8_t padded[LANES][16];
    NO_UNROLL
    for (; offset < length; offset += 16) {
        const bool whole = offset + 16 <= length;
        accumulate_directly(format, tile, tokens, whole ? rows : pad_row_ends(padded, rows, length),
                            whole ? offset : 0, offset);
    }
}

INLINE void multiply_directly(float_scheme format, const void *const *inputs, size_t tokens,
                              row_tile rows, size_t length, const prefetcher *ahead, size_t pace,
                              floats (*sums)[4])
{
    direct_tile tile;

    NO_UNROLL
    for (tile.first_vector = 0; tile.first_vector < 4; tile.first_vector += vectors_for(tokens)) {
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            tile.inputs[t] = inputs[t];
            tile.sums[t][0] = tile.sums[t][1] = tile.sums[t][2] = tile.sums[t][3] = splat_float(0);
        }
        multiply_rows_directly(format, &tile, tokens, rows, length, *ahead, pace);
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            UNROLL
            for (size_t j = 0; j < vectors_for(tokens); j++)
                sums[t][tile.first_vector + j] = tile.sums[t][j];
        }
    }
}

INLINE void multiply_few_tokens(float_scheme format, const product *job, row_tile rows,
                                size_t length, prefetcher *ahead, floats (*sums)[4])
{
    const size_t turns = divide_up(job->tokens, format.direct_tokens);

    /* Two turns share the prefetching of the next tile. */
    for (size_t turn = 0; turn < turns; turn++) {
        const size_t first = job->tokens * turn / turns, end = job->tokens * (turn + 1) / turns;

#define MULTIPLY(count)                                                                            \
    multiply_directly(format, job->inputs + first, count, rows, length, ahead, CACHE_LINE / turns, \
                      sums + first)
        WITH_CONSTANT(end - first, format.direct_tokens, MULTIPLY)
#undef MULTIPLY
        advance_prefetcher(ahead, length / turns);
    }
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

INLINE void float_product(const product *job, float_scheme format)
{
    const size_t length = job->columns * format.weight_bytes;
    prefetcher ahead = start_prefetcher(job, job->tokens > format.direct_tokens ? length / 2 : 0);
    floats sums[MOST_TOKENS][4];

    for (size_t tile = 0; tile < tile_count(job); tile++) {
        if (job->tokens <= 2 * format.direct_tokens)
            multiply_few_tokens(format, job, tile_at(job, tile), length, &ahead, sums);
        else
            multiply_many_tokens(format, job, tile_at(job, tile), length, &ahead, sums);
        for (size_t token = 0; token < job->tokens; token++)
            store_floats(tile_output(job, token, tile), join_chains(sums[token]));
    }
    order_outputs(job);
}

INLINE void load_unchanged(const uint8_t *at, size_t stride, words *weights)
{
    weights[0] = load_quads(at, stride);
}
