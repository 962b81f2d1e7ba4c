/* The product of float weights that are stored as [columns][rows]. A lane is a row, with one chain.
 *
 * Memory runs across the rows, so all of them take a few columns before any takes the next, and the
 * totals wait in the output. */
#pragma once

#include "kernel/convert.h"
#include "kernel/float_panel.h"

enum { BAND_COLUMNS = 32 };

/* A band is a few columns of four tiles, widened to binary32. At the end of the rows, the last tile
 * repeats. */
typedef struct {
    floats weights[BAND_COLUMNS][4];
    size_t tiles[4], first_column, columns;
} band;

INLINE void fill_band(const product *args, cpumoe_format format, band *to)
{
    const size_t each = LANES * float_bytes(format), end = to->first_column + to->columns;
    const uint8_t *at = args->weights + to->first_column * args->row_stride;
    uintptr_t ahead =
        (uintptr_t)(end < args->columns ? args->weights + end * args->row_stride : args->next) +
        to->tiles[0] * each;

    for (size_t k = 0; k < to->columns; k++, at += args->row_stride, ahead += args->row_stride) {
        UNROLL
        for (size_t offset = 0; offset < 4 * each; offset += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + offset));
        UNROLL
        for (size_t j = 0; j < 4; j++)
            to->weights[k][j] = load_as(at + to->tiles[j] * each, format);
    }
}

INLINE void multiply_band_patch(const product *args, const band *from, size_t first, size_t tokens)
{
    floats sums[MOST_PATCH_TOKENS][4];

    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        UNROLL
        for (size_t j = 0; j < 4; j++)
            sums[t][j] = from->first_column
                             ? load_floats(tile_output(args, first + t, from->tiles[j]))
                             : splat_float(0);
    }
    NO_UNROLL
    for (size_t k = 0; k < from->columns; k++) {
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            const floats input =
                splat_float(((const float *)args->inputs[first + t])[from->first_column + k]);
            UNROLL
            for (size_t j = 0; j < 4; j++)
                sums[t][j] = multiply_add(from->weights[k][j], input, sums[t][j]);
        }
    }
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        UNROLL
        for (size_t j = 0; j < 4; j++)
            store_floats(tile_output(args, first + t, from->tiles[j]), sums[t][j]);
    }
}

NO_INLINE void multiply_band(const product *args, const band *from)
{
    for (size_t first = 0; first < args->tokens; first += PATCH_TOKENS) {
#define MULTIPLY(count) multiply_band_patch(args, from, first, count)
        WITH_CONSTANT(args->tokens - first, PATCH_TOKENS, MULTIPLY)
#undef MULTIPLY
    }
}

INLINE void transposed_float_product(const product *args, cpumoe_format format)
{
    /* With few tokens memory is the limit, and it serves 16 streams better than 32. */
    const size_t width = args->tokens < 10 ? BAND_COLUMNS / 2 : BAND_COLUMNS;
    band part;

    for (part.first_column = 0; part.first_column < args->columns; part.first_column += width) {
        part.columns = size_min(width, args->columns - part.first_column);
        for (size_t tile = 0; tile < tile_count(args); tile += 4) {
            for (size_t j = 0; j < 4; j++)
                part.tiles[j] = size_min(tile + j, tile_count(args) - 1);
            fill_band(args, format, &part);
            multiply_band(args, &part);
        }
    }
}
