/* The product of FP8 weights: for each scale group, the float product of its columns, times its
 * scale. The code that E4M3 keeps for NaN reads as 480. */
#pragma once

#include "kernel/float_product.h"
#include "kernel/fp8_scales.h"

enum { FP8_DIRECT_TOKENS = 2 };

/* Widens E4M3 to binary32. It builds the two bytes of each value's bf16 as if the value were
 * normal, and then corrects those of the subnormals from a table. */
INLINE void load_fp8_quads(const uint8_t *at, size_t stride, words out[4])
{
    static const uint8_t high_bytes[16] = {60,  61,  62,  63,  64,  65,  66,  67,
                                           188, 189, 190, 191, 192, 193, 194, 195};
    static const int8_t high_corrections[16] = {-60, -1, -1, -1, 0, 0, 0, 0};
    static const int8_t low_corrections[16] = {0, -16, 96, -112, -64, -48, -32, -16};
    static const uint8_t widen[2][16] = {
        {128, 128, 0, 1, 128, 128, 2, 3, 128, 128, 4, 5, 128, 128, 6, 7},
        {128, 128, 8, 9, 128, 128, 10, 11, 128, 128, 12, 13, 128, 128, 14, 15}};
    const words packed = load_quads(at, stride), nibble = splat_byte(15);
    /* The magnitude if it is below 16, and else 0x80 or more. */
    const words if_small = ((packed & splat_byte(0x7f)) + splat_byte(0x70)) & splat_byte(0x8f);
    const words high = shuffle_bytes(broadcast_quad(high_bytes), packed >> 4 & nibble);
    words bfloats[2];

    interleave_bytes(
        add_bytes((packed & nibble) << 4, shuffle_bytes(broadcast_quad(low_corrections), if_small)),
        add_bytes(high, shuffle_bytes(broadcast_quad(high_corrections), if_small)), bfloats);
    UNROLL
    for (size_t i = 0; i < 4; i++)
        out[i] = shuffle_bytes(bfloats[i / 2], broadcast_quad(widen[i % 2]));
}

INLINE void fp8_product(const product *args, float_scheme format)
{
    const size_t width = (size_t)1 << args->planes->column_shift;
    prefetcher ahead = start_prefetcher(args, 1, 0);
    floats totals[MOST_TOKENS][4], sums[MOST_TOKENS][4];
    const void *inputs[MOST_TOKENS];
    product part = *args;

    part.inputs = inputs;
    for (size_t tile = 0; tile < tile_count(args); tile++) {
        const uint8_t *scale_rows[LANES];

        for (size_t lane = 0; lane < LANES; lane++)
            scale_rows[lane] = scales_of_row(args, lane * tile_count(args) + tile);
        memset(totals, 0, args->tokens * sizeof totals[0]);
        for (size_t column = 0; column < args->columns; column += width) {
            const row_tile rows = {tile_at(args, tile).at + column, tile_at(args, tile).stride};
            const size_t length = size_min(width, args->columns - column);
            words scales[4];

            load_fp8_scales(scale_rows, LANES, args->planes->scale_format,
                            column >> args->planes->column_shift, scales);
            for (size_t token = 0; token < args->tokens; token++)
                inputs[token] = (const float *)args->inputs[token] + column;
            if (args->tokens <= format.direct_tokens) {
#define MULTIPLY(count) \
    multiply_directly(format, inputs, count, rows, length, &ahead, CACHE_LINE, sums)
                WITH_CONSTANT(args->tokens, format.direct_tokens, MULTIPLY)
#undef MULTIPLY
                advance_prefetcher(&ahead, length);
            } else {
                multiply_many_tokens(format, &part, rows, length, &ahead, sums);
            }
            for (size_t token = 0; token < args->tokens; token++) {
                UNROLL
                for (size_t j = 0; j < 4; j++)
                    totals[token][j] =
                        format.accumulate(totals[token][j], scales[j], (words)sums[token][j]);
            }
        }
        for (size_t token = 0; token < args->tokens; token++)
            store_floats(tile_output(args, token, tile), join_chains(totals[token]));
    }
    order_outputs(args);
}
