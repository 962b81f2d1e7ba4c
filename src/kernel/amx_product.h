/* The product of quantized weights and int8 inputs on AMX tiles.
 *
 * A panel's words, a row in each lane, are already laid out as a right operand, and the tokens pass
 * over it 16 at a time. The sums are exact and the float steps those of every other rung, so the
 * bytes are the same. */
#pragma once

#include "base/sizes.h"
#include "kernel/sink.h"
#include "simd/amx.h"

_Static_assert(LANES == TILE_ROWS && !PAIRED_DOT, "tiles build on AVX-512 VNNI");

/* Signed values. A large block's subscales are folded into them, so that the whole block adds up in
 * the tiles; the 16-bit results take a tile of low bytes and one of high bytes. */
typedef struct {
    words high[64], low[64];
} tile_values;

INLINE bool is_folded(codec format)
{
    return is_large(format) && format.scheme.scale_every;
}

INLINE void make_values(codec format, const weight_panel *panel, size_t groups, tile_values *to)
{
    for (size_t i = 0; i < 8 * groups; i++) {
        const weight_group *group = &panel->groups[i / 8];
        const words values = add_bytes(group->codes[i % 8], splat_byte(-code_bias(format)));

        to->high[i] = values;
        if (is_folded(format)) {
            const ints low_bytes = (ints)splat(0x00ff00ff);
            shorts factor = (shorts)shuffle_bytes(
                group->subscales[i % 8 * parts_of_group(format) / 8], within_lane(0x01000100));
            words even = (words)(((shorts)((halfwords)values << 8) >> 8) * factor);
            words odd = (words)(((shorts)values >> 8) * factor);

            to->low[i] = choose(low_bytes, even, odd << 8);
            to->high[i] = choose(low_bytes, even >> 8, odd);
        }
    }
}

/* Up to 16 tokens, with their codes gathered at one stride. */
typedef struct {
    _Alignas(CACHE_LINE) int8_t codes[TILE_ROWS][BLOCK];
    const input_block *inputs[TILE_ROWS];
    size_t count;
} token_tile;

NO_INLINE void gather_tokens(token_tile *tokens, const product *job, size_t first, size_t column)
{
    tokens->count = size_min(TILE_ROWS, job->tokens - first);
    for (size_t t = 0; t < tokens->count; t++) {
        tokens->inputs[t] = (const input_block *)job->inputs[first + t] + column / BLOCK;
        memcpy(tokens->codes[t], tokens->inputs[t]->codes, BLOCK);
    }
}

INLINE void multiply_large_block(codec format, const weight_panel *panel, const tile_values *values,
                                 const token_tile *tokens, floats *totals)
{
    words low[TILE_ROWS], high[TILE_ROWS];

    TILE_ZERO(0);
    TILE_ZERO(1);
    for (size_t column = 0; column < BLOCK; column += TILE_BYTES) {
        TILE_LOAD(4, &tokens->codes[0][column], BLOCK);
        TILE_LOAD(6, &values->high[column / 4], TILE_BYTES);
        TILE_DOT(tdpbssd, 0, 4, 6);
        if (is_folded(format)) {
            TILE_LOAD(7, &values->low[column / 4], TILE_BYTES);
            TILE_DOT(tdpbsud, 1, 4, 7);
        }
    }
    TILE_STORE(0, high);
    if (is_folded(format))
        TILE_STORE(1, low);
    for (size_t t = 0; t < tokens->count; t++)
        totals[t] +=
            block_step(format, &panel->scales,
                       is_folded(format) ? (high[t] << 8) + low[t] : high[t], tokens->inputs[t]);
}

#define MULTIPLY_PART(sums_tile, left, right, part)                \
    TILE_ZERO(sums_tile);                                          \
    TILE_LOAD(left, &tokens->codes[0][(part)*depth], BLOCK);       \
    TILE_LOAD(right, &values->high[(part)*depth / 4], TILE_BYTES); \
    TILE_DOT(tdpbssd, sums_tile, left, right);                     \
    TILE_STORE(sums_tile, sums[part])

/* Each part has a float step, and so needs a tile product of its own. */
INLINE void multiply_small_blocks(codec format, const weight_panel *panel,
                                  const tile_values *values, const token_tile *tokens,
                                  size_t groups, floats *totals)
{
    const size_t per_group = parts_of_group(format), depth = GROUP / per_group,
                 parts = groups * per_group;
    words sums[16][TILE_ROWS];

    for (size_t part = 0; part < parts; part += 2) {
        MULTIPLY_PART(0, 4, 6, part);
        if (part + 1 < parts) {
            MULTIPLY_PART(1, 5, 7, part + 1);
        }
    }
    for (size_t t = 0; t < tokens->count; t++)
        for (size_t part = 0; part < parts; part++)
            totals[t] +=
                group_step(format, &panel->groups[part / per_group], (int)(part % per_group),
                           sums[part][t], tokens->inputs[t], part / per_group);
}

INLINE void multiply_on_tiles(const product *job, codec format, decoder decode)
{
    const tile_config config =
        tiles_of_depth(is_large(format) ? TILE_BYTES : format.scheme.scale_every);
    weight_panel panel;
    sink out = {.format = format, .ahead = start_prefetcher(job, 0), .panel = &panel};
    tile_values values;
    token_tile tokens = {0};
    floats totals[MOST_TOKENS];
    tile_config hosts;

    borrow_tiles(&config, &hosts);
    for (size_t tile = 0; tile < tile_count(job); tile++) {
        memset(totals, 0, job->tokens * sizeof totals[0]);
        for (size_t column = 0; column < job->columns; column += BLOCK) {
            const size_t groups = groups_from(format, job, column);

            decode_columns(decode, &out, job, tile, column);
            make_values(format, &panel, groups, &values);
            for (size_t first = 0; first < job->tokens; first += TILE_ROWS) {
                gather_tokens(&tokens, job, first, column);
                if (is_large(format))
                    multiply_large_block(format, &panel, &values, &tokens, totals + first);
                else
                    multiply_small_blocks(format, &panel, &values, &tokens, groups, totals + first);
            }
        }
        for (size_t token = 0; token < job->tokens; token++)
            store_floats(tile_output(job, token, tile), totals[token]);
    }
    return_tiles(&hosts);
    order_outputs(job);
}

#define DEFINE_PRODUCT(NAME, name, block_weights, block_bytes)                          \
    static void name##_product(const product *job)                                      \
    {                                                                                   \
        multiply_on_tiles(job, CODEC(name, block_weights, block_bytes), name##_decode); \
    }
