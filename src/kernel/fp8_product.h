/* The product of block FP8 weights: the float product of each group's columns, times its scale.
 * The code that E4M3 keeps for NaN reads as 480. */
#pragma once

#include "kernel/float_product.h"
#include "kernel/scales.h"

enum { FP8_DIRECT_TOKENS = 2 };

/* An E4M3 moved to an fp16's places is 1/256 of its value, subnormals too. */
INLINE void load_fp8_quads(const uint8_t *at, size_t stride, words out[4])
{
    static const uint8_t to_high_bytes[2][16] = {
        {128, 0, 128, 1, 128, 2, 128, 3, 128, 4, 128, 5, 128, 6, 128, 7},
        {128, 8, 128, 9, 128, 10, 128, 11, 128, 12, 128, 13, 128, 14, 128, 15}};
    const words packed = load_quads(at, stride);

    UNROLL
    for (size_t i = 0; i < 2; i++) {
        const shorts raised = (shorts)shuffle_bytes(packed, broadcast_quad(to_high_bytes[i]));
        const words halves = (words)(raised >> 1) & 0xbfffbfff;
        load_half_quads((const uint8_t *)&halves, 16, out + 2 * i);
    }
}

/* Each quad of scales[j] has the scale of its row, as in load_weights. */
INLINE void load_fp8_scales(const product *job, size_t tile, size_t group, words scales[4])
{
    const group_planes *planes = job->planes;
    const size_t each = float_bytes(planes->scale_format);
    words stored = {0};

    UNROLL
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t row =
            planes->rows_before + (job->row_stride ? lane * tile_count(job) + tile : 0);
        const uint8_t *at =
            planes->scales + (row >> planes->row_shift) * planes->scale_stride + group * each;
        uint16_t low, high;

        memcpy(&low, at, 2);
        memcpy(&high, at + each - 2, 2);
        stored[lane] = low | (uint32_t)high << 16;
    }
    scales[0] = scales[1] = scales[2] = scales[3] =
        (words)(float_in_word(stored, planes->scale_format) * 256.0F);
    transpose_quads(scales);
}

INLINE void fp8_product(const product *job, float_scheme format)
{
    const size_t width = (size_t)1 << job->planes->column_shift;
    prefetcher ahead = start_prefetcher(job, 0);
    floats totals[MOST_TOKENS][4], sums[MOST_TOKENS][4];
    const void *inputs[MOST_TOKENS];
    product part = *job;

    part.inputs = inputs;
    for (size_t tile = 0; tile < tile_count(job); tile++) {
        memset(totals, 0, job->tokens * sizeof totals[0]);
        for (size_t column = 0; column < job->columns; column += width) {
            const row_tile rows = {tile_at(job, tile).at + column, tile_at(job, tile).stride};
            const size_t length = size_min(width, job->columns - column);
            words scales[4];

            load_fp8_scales(job, tile, column >> job->planes->column_shift, scales);
            for (size_t token = 0; token < job->tokens; token++)
                inputs[token] = (const float *)job->inputs[token] + column;
            if (job->tokens <= FP8_DIRECT_TOKENS)
                multiply_few_tokens(format, &part, rows, length, &ahead, sums);
            else
                multiply_many_tokens(format, &part, rows, length, &ahead, sums);
            for (size_t token = 0; token < job->tokens; token++) {
                UNROLL
                for (size_t j = 0; j < 4; j++)
                    totals[token][j] =
                        multiply_add(sums[token][j], (floats)scales[j], totals[token][j]);
            }
        }
        for (size_t token = 0; token < job->tokens; token++)
            store_floats(tile_output(job, token, tile), join_chains(totals[token]));
    }
    order_outputs(job);
}
