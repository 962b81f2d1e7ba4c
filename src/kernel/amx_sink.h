/* The product of quantized weights and int8 inputs on AMX tiles.
 *
 * Decoded words, a row in each lane, are already a tile's right operand. So 256 columns of 16 rows
 * are decoded into a panel, and the tokens pass over it 16 at a time. The sums are exact and the
 * float steps are those of dot_sink.h, so the bytes are the same. */
#pragma once

#include "base/sizes.h"
#include "kernel/prefetch.h"
#include "kernel/steps.h"
#include "simd/amx.h"

_Static_assert(LANES == TILE_ROWS && !PAIRED_DOT, "tiles build on AVX-512 VNNI");

/* The panel. A large block's subscales are folded into its values, so that the whole block adds
 * up in the tiles; the 16-bit results take a tile of low bytes and one of high bytes. */
struct sink {
    scheme format;
    size_t block_weights;
    size_t first_group; /* of the block being decoded, within the panel */
    words (*low)[8], (*high)[8];
    weight_group *groups; /* small blocks: the scales alone */
    block_scales *scales;
};

INLINE void emit_group(sink *out, int index, const weight_group *group)
{
    const size_t place = out->first_group + index;

    UNROLL
    for (int i = 0; i < 8; i++) {
        words values = add_bytes(group->codes[i], splat_byte(-code_bias(out->format)));

        if (out->block_weights == BLOCK && out->format.scale_every) {
            words scale = group->subscales[4 * i / out->format.scale_every];
            shorts factor = (shorts)shuffle_bytes(scale, within_lane(0x01000100));
            words even = (words)(((shorts)((halfwords)values << 8) >> 8) * factor);
            words odd = (words)(((shorts)values >> 8) * factor);
            ints low_bytes = (ints)splat(0x00ff00ff);
            out->low[place][i] = choose(low_bytes, even, odd << 8);
            values = choose(low_bytes, even >> 8, odd);
        }
        out->high[place][i] = values;
    }
    if (out->block_weights != BLOCK) {
        out->groups[place].scales[0] = group->scales[0];
        if (out->format.scale_every == 16)
            out->groups[place].scales[1] = group->scales[1];
        if (out->format.offset)
            out->groups[place].offset = group->offset;
    }
}

INLINE void emit_scale_and_minimums(sink *out, floats scale, floats minimum_scale,
                                    const words *minimums)
{
    set_block_scales(out->scales, out->format, scale, minimum_scale, minimums);
}

/* Up to 16 tokens, with their codes gathered at one stride. */
typedef struct {
    _Alignas(CACHE_LINE) int8_t codes[TILE_ROWS][BLOCK];
    const input_block *inputs[TILE_ROWS];
    size_t count;
} token_tile;

INLINE void multiply_large_block(const sink *panel, const token_tile *tokens, floats *totals)
{
    const bool folded = panel->format.scale_every != 0;
    words low[TILE_ROWS], high[TILE_ROWS];

    TILE_ZERO(0);
    TILE_ZERO(1);
    for (size_t group = 0; group < 8; group += 2) {
        TILE_LOAD(4, &tokens->codes[0][group * GROUP], BLOCK);
        TILE_LOAD(6, panel->high[group], TILE_BYTES);
        TILE_DOT(tdpbssd, 0, 4, 6);
        if (folded) {
            TILE_LOAD(7, panel->low[group], TILE_BYTES);
            TILE_DOT(tdpbsud, 1, 4, 7);
        }
    }
    TILE_STORE(0, high);
    if (folded)
        TILE_STORE(1, low);
    for (size_t t = 0; t < tokens->count; t++)
        totals[t] += block_step(panel->format, panel->scales,
                                folded ? (high[t] << 8) + low[t] : high[t], tokens->inputs[t]);
}

#define MULTIPLY_PART(sums_tile, left, right, part)                        \
    TILE_ZERO(sums_tile);                                                  \
    TILE_LOAD(left, &tokens->codes[0][(part)*depth], BLOCK);               \
    TILE_LOAD(right, (words *)panel->high + (part)*depth / 4, TILE_BYTES); \
    TILE_DOT(tdpbssd, sums_tile, left, right);                             \
    TILE_STORE(sums_tile, sums[part])

/* A part is the weights that share a scale, and needs a tile product of its own. */
INLINE void multiply_small_blocks(const sink *panel, const token_tile *tokens, size_t groups,
                                  floats *totals)
{
    const size_t depth = panel->format.scale_every, per_group = GROUP / depth;
    const size_t parts = groups * per_group;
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
                group_step(panel->format, &panel->groups[part / per_group], (int)(part % per_group),
                           sums[part][t], tokens->inputs[t], part / per_group);
}

NO_INLINE void gather_tokens(token_tile *tokens, const product *job, size_t first, size_t block)
{
    tokens->count = size_min(TILE_ROWS, job->tokens - first);
    for (size_t t = 0; t < tokens->count; t++) {
        tokens->inputs[t] = (const input_block *)job->inputs[first + t] + block;
        memcpy(tokens->codes[t], tokens->inputs[t]->codes, BLOCK);
    }
}

INLINE void quantized_product(const product *job, scheme format, size_t block_weights,
                              size_t block_bytes, void (*decode)(row_tile, sink *))
{
    const tile_config config = tiles_of_depth(block_weights == BLOCK ? 64 : format.scale_every);
    prefetcher ahead = start_prefetcher(job, LANES);
    words low[8][8], high[8][8];
    weight_group group_scales[8];
    block_scales scales;
    sink panel = {format, block_weights, 0, low, high, group_scales, &scales};
    token_tile tokens = {0};
    floats totals[MOST_TOKENS];
    tile_config hosts;

    borrow_tiles(&config, &hosts);
    for (size_t row = 0; row < job->rows; row += LANES) {
        row_tile rows = {job->weights + row * job->row_stride, job->row_stride};

        memset(totals, 0, job->tokens * sizeof totals[0]);
        for (size_t column = 0; column < job->columns; column += BLOCK) {
            size_t groups =
                block_weights == BLOCK ? 8 : size_min(BLOCK, job->columns - column) / GROUP;

            for (panel.first_group = 0; panel.first_group < groups;
                 panel.first_group += block_weights / GROUP) {
                for (size_t line = 0; line < LANES * block_bytes; line += CACHE_LINE)
                    prefetch_bytes(ahead.cursor + line, 1);
                advance_prefetcher(&ahead, LANES * block_bytes);
                decode(rows, &panel);
                rows.at += block_bytes;
            }
            for (size_t first = 0; first < job->tokens; first += TILE_ROWS) {
                gather_tokens(&tokens, job, first, column / BLOCK);
                if (block_weights == BLOCK)
                    multiply_large_block(&panel, &tokens, totals + first);
                else
                    multiply_small_blocks(&panel, &tokens, groups, totals + first);
            }
        }
        for (size_t token = 0; token < job->tokens; token++)
            store_floats(job->output + token * job->output_stride + row, totals[token]);
    }
    return_tiles(&hosts);
}
