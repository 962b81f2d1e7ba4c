/* The product of float weights that are stored as [columns][rows]. A lane is a row, with one chain.
 *
 * Memory runs across the rows, so all of them take a few columns before any takes the next, and the
 * totals wait in the output. */
#pragma once

#include "kernel/convert.h"
#include "kernel/float_panel.h"

enum { BAND_COLUMNS = 32 };

/* Four tiles of a few columns, widened. At the end of the rows, the last tile repeats. */
typedef struct {
    floats weights[BAND_COLUMNS][4];
    size_t tiles[4], first_column, columns;
} band;

INLINE void fill_band(const product *job, cpumoe_format format, band *to)
{
    const size_t each = LANES * float_bytes(format), end = to->first_column + to->columns;
    const uint8_t *at = job->weights + to->first_column * job->row_stride;
    uintptr_t ahead =
        (uintptr_t)(end < job->columns ? job->weights + end * job->row_stride : job->next) +
        to->tiles[0] * each;

    for (size_t k = 0; k < to->columns; k++, at += job->row_stride, ahead += job->row_stride) {
        UNROLL
        for (size_t offset = 0; offset < 4 * each; offset += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead + offset));
        UNROLL
        for (size_t j = 0; j < 4; j++)
            to->weights[k][j] = load_as(at + to->tiles[j] * each, format);
    }
}

INLINE void multiply_band_tile(const product *job, const band *from, size_t first, size_t tokens)
{
    floats sums[MOST_TILE_TOKENS][4];

    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        UNROLL
        for (size_t j = 0; j < 4; j++)
            sums[t][j] = from->first_column
                             ? load_floats(tile_output(job, first + t, from->tiles[j]))
                             : splat_float(0);
    }
    NO_UNROLL
    for (size_t k = 0; k < from->columns; k++) {
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            const floats input =
                splat_float(((const float *)job->inputs[first + t])[from->first_column + k]);
            UNROLL
            for (size_t j = 0; j < 4; j++)
                sums[t][j] = multiply_add(from->weights[k][j], input, sums[t][j]);
        }
    }
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        UNROLL
        for (size_t j = 0; j < 4; j++)
            store_floats(tile_output(job, first + t, from->tiles[j]), sums[t][j]);
    }
}

NO_INLINE void multiply_band(const product *job, const band *from)
{
    for (size_t first = 0; first < job->tokens; first += TILE_TOKENS) {
#define MULTIPLY(count) multiply_band_tile(job, from, first, count)
        WITH_CONSTANT(job->tokens - first, TILE_TOKENS, MULTIPLY)
#undef MULTIPLY
    }
}

INLINE void transposed_float_product(const product *job, cpumoe_format format)
{
    /* With few tokens memory binds, and it serves fewer streams better. */
    const size_t width = job->tokens < 10 ? BAND_COLUMNS / 2 : BAND_COLUMNS;
    band part;

    for (part.first_column = 0; part.first_column < job->columns; part.first_column += width) {
        part.columns = size_min(width, job->columns - part.first_column);
        for (size_t tile = 0; tile < tile_count(job); tile += 4) {
            for (size_t j = 0; j < 4; j++)
                part.tiles[j] = size_min(tile + j, tile_count(job) - 1);
            fill_band(job, format, &part);
            multiply_band(job, &part);
        }
    }
}
