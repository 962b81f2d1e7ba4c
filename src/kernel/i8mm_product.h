/* The product of quantized weights and int8 inputs in squares of two tokens by two rows, which
 * simd/i8mm.h draws.
 *
 * Two tiles are decoded into panels, which makes four couples of rows, and two couples of tokens at
 * a time run over them. The inputs are those of `dotprod`, the sums are exact, and the float steps
 * are those of every other rung, so the bytes are the same. */
#pragma once

#include "base/sizes.h"
#include "kernel/sink.h"
#include "simd/i8mm.h"

/* Eight squares of a part's dots and eight of a block's sums leave half of the registers for the
 * operands. */
enum { ROW_COUPLES = 4, TOKEN_COUPLES = 2 };

_Static_assert(MOST_TOKENS % 2 == 0, "an odd token's partner has totals too");

typedef struct {
    const weight_panel *panels;
    const input_block *inputs[2 * TOKEN_COUPLES];
    size_t couples; /* of tokens; a constant */
} square_tile;

typedef words squares[TOKEN_COUPLES][ROW_COUPLES];

/* Parts are numbered through the 256 columns here. Loops over them take one at a time, as gcc
 * would mix the two of a group and run out of registers. */
INLINE const weight_group *group_of_part(codec format, const square_tile *tile, size_t panel,
                                         size_t part)
{
    return &tile->panels[panel].groups[part / parts_of_group(format)];
}

/* Sets `dots` to the exact sums over one part. */
INLINE void multiply_part_in_squares(codec format, const square_tile *tile, size_t part,
                                     squares dots)
{
    const size_t part_words = 8 / parts_of_group(format), start = part * part_words;

    UNROLL
    for (size_t i = 0; i < part_words; i += 2) {
        UNROLL
        for (size_t t = 0; t < tile->couples; t++) {
            const input_block *first = tile->inputs[2 * t], *second = tile->inputs[2 * t + 1];
            const size_t quad = 4 * start + i / 4 * 16;
            const words tokens = join_halves(load_words(first->codes + quad),
                                             load_words(second->codes + quad), i / 2 % 2);
            UNROLL
            for (size_t r = 0; r < ROW_COUPLES; r++) {
                const words *codes = group_of_part(format, tile, r / 2, part)->codes + start % 8;

                if (i == 0)
                    dots[t][r] = code_bias(format)
                                     ? token_square(&first->seeds[part], &second->seeds[part])
                                     : splat(0);
                dots[t][r] = dot_square(dots[t][r], tokens, codes[i + r % 2]);
            }
        }
    }
}

/* One token's sums for one of the two panels, with a row in each lane again. */
INLINE words sums_of_token(squares sums, size_t token, size_t panel)
{
    return join_halves(sums[token / 2][2 * panel], sums[token / 2][2 * panel + 1], token % 2);
}

INLINE words square_of_subscales(codec format, const square_tile *tile, size_t couple, size_t part)
{
    const words *subscales =
        group_of_part(format, tile, couple / 2, part)->subscales + part % parts_of_group(format);

    return format.scheme.scale_every ? row_square((const uint8_t *)subscales + couple % 2 * 8)
                                     : splat(1);
}

INLINE void multiply_large_block_in_squares(codec format, const square_tile *tile,
                                            floats (*totals)[2])
{
    squares sums = {{{0}}}, dots;

    NO_UNROLL
    for (size_t part = 0; part < (size_t)8 * parts_of_group(format); part++) {
        multiply_part_in_squares(format, tile, part, dots);
        UNROLL
        for (size_t n = 0; n < ROW_COUPLES * tile->couples; n++) {
            const size_t t = n / ROW_COUPLES, r = n % ROW_COUPLES;
            sums[t][r] = pin(sums[t][r] + dots[t][r] * square_of_subscales(format, tile, r, part));
        }
    }
    UNROLL
    for (size_t n = 0; n < 4 * tile->couples; n++)
        totals[n / 2][n % 2] += block_step(format, &tile->panels[n % 2].scales,
                                           sums_of_token(sums, n / 2, n % 2), tile->inputs[n / 2]);
}

INLINE void multiply_small_blocks_in_squares(codec format, const square_tile *tile, size_t groups,
                                             floats (*totals)[2])
{
    const size_t per_group = parts_of_group(format);
    floats held[2 * TOKEN_COUPLES][2]; /* or the compiler stores every total after every step */
    squares dots;

    UNROLL
    for (size_t n = 0; n < 4 * tile->couples; n++)
        held[n / 2][n % 2] = totals[n / 2][n % 2];
    NO_UNROLL
    for (size_t part = 0; part < groups * per_group; part++) {
        multiply_part_in_squares(format, tile, part, dots);
        UNROLL
        for (size_t n = 0; n < 4 * tile->couples; n++)
            held[n / 2][n % 2] += group_step(
                format, group_of_part(format, tile, n % 2, part), (int)(part % per_group),
                sums_of_token(dots, n / 2, n % 2), tile->inputs[n / 2], part / per_group);
    }
    UNROLL
    for (size_t n = 0; n < 4 * tile->couples; n++)
        totals[n / 2][n % 2] = held[n / 2][n % 2];
}

/* Multiplies `couples` of tokens from `first` on. The last of an odd number is its own partner. */
INLINE void multiply_couples(codec format, const product *job, const weight_panel *panels,
                             size_t column, size_t couples, size_t first, floats (*totals)[2])
{
    square_tile tile = {.panels = panels, .couples = couples};

    UNROLL
    for (size_t t = 0; t < 2 * couples; t++)
        tile.inputs[t] =
            (const input_block *)job->inputs[size_min(first + t, job->tokens - 1)] + column / BLOCK;
    if (is_large(format))
        multiply_large_block_in_squares(format, &tile, totals + first);
    else
        multiply_small_blocks_in_squares(format, &tile, groups_from(format, job, column),
                                         totals + first);
}

INLINE void multiply_in_squares(const product *job, codec format, decoder decode)
{
    sink out = {.format = format, .ahead = start_prefetcher(job, job->row_stride)};
    floats totals[MOST_TOKENS][2];
    weight_panel panels[2];

    for (size_t tile = 0; tile < tile_count(job); tile += 2) {
        const size_t pair[2] = {tile, size_min(tile + 1, tile_count(job) - 1)};

        memset(totals, 0, round_up(job->tokens, 2) * sizeof totals[0]);
        for (size_t column = 0; column < job->columns; column += BLOCK) {
            size_t token = 0;

            NO_UNROLL
            for (size_t i = 0; i < 2; i++) {
                out.panel = &panels[i];
                decode_columns(decode, &out, job, pair[i], column);
            }
            NO_UNROLL
            for (; token + 2 < job->tokens; token += (size_t)2 * TOKEN_COUPLES)
                multiply_couples(format, job, panels, column, TOKEN_COUPLES, token, totals);
            if (token < job->tokens)
                multiply_couples(format, job, panels, column, 1, token, totals);
        }
        for (size_t token = 0; token < job->tokens; token++) {
            store_floats(tile_output(job, token, pair[0]), totals[token][0]);
            store_floats(tile_output(job, token, pair[1]), totals[token][1]);
        }
    }
    order_outputs(job);
}

#define DEFINE_PRODUCT(NAME, name, ...)                                    \
    static void name##_product(const product *job)                         \
    {                                                                      \
        multiply_in_squares(job, CODEC(name, __VA_ARGS__), name##_decode); \
    }
