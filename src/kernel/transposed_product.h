/* The product of quantized weights that are stored a row to a lane.
 *
 * Memory runs across the rows here, so all tiles take 256 columns before any takes the next, and
 * the totals wait in the output. */
#pragma once

#include "kernel/quantized_product.h"

/* The next 256 columns are fetched in LANES streams, a piece of each with every tile. */
typedef struct {
    uintptr_t rows;
    size_t offset;
} piece_cursor;

INLINE void prefetch_run(uintptr_t at, size_t length)
{
    for (size_t offset = 0; offset < length + CACHE_LINE; offset += CACHE_LINE)
        __builtin_prefetch((const void *)(at + offset));
}

/* Also asks for their scales and zeros. */
INLINE piece_cursor start_pieces(codec format, const product *job, size_t column)
{
    const group_planes *planes = job->planes;
    const bool last = column + BLOCK >= job->columns;
    const size_t next = last ? 0 : column + BLOCK;

    for (size_t group = next >> planes->column_shift;
         group <= (next + BLOCK - 1) >> planes->column_shift; group++) {
        prefetch_run((uintptr_t)(last ? planes->next_scales : planes->scales) +
                         group * planes->scale_stride,
                     job->rows * float_bytes(planes->scale_format));
        prefetch_run((uintptr_t)(last ? planes->next_zeros : planes->zeros) +
                         group * planes->zero_stride,
                     job->rows * format.scheme.zero_bits / 8);
    }
    return (piece_cursor){(uintptr_t)(last ? job->next : job->weights) +
                              next / BLOCK * stored_rows(format) * job->row_stride,
                          0};
}

INLINE prefetcher next_pieces(codec format, const product *job, piece_cursor *at)
{
    const prefetcher ahead = {
        .cursor = at->rows + at->offset, .stride = job->row_stride, .end = UINTPTR_MAX};

    at->offset += panel_bytes(format);
    if (at->offset >= job->rows * panel_bytes(format) / stored_rows(format))
        *at = (piece_cursor){at->rows + LANES * job->row_stride, 0};
    return ahead;
}

/* Comes before a tile is decoded. Tiles come in ascending order. */
INLINE void begin_tile(sink *out, strip_codes *strip, const product *job, size_t tile,
                       size_t column, piece_cursor *pieces)
{
    out->ahead = next_pieces(out->format, job, pieces);
    out->strip = strip;
    if (out->format.scheme.in_strips && tile % STRIP_TILES == 0)
        unpack_strip(strip, job->weights + column * job->row_stride + tile * LANES / 2,
                     job->row_stride, size_min(BLOCK, job->columns - column));
}

INLINE floats total_so_far(const product *job, size_t token, size_t tile, size_t column)
{
    return column ? load_floats(tile_output(job, token, tile)) : splat_float(0);
}

INLINE void multiply_across_directly(const product *job, codec format, decoder decode,
                                     size_t tokens, strip_codes *strip)
{
    sink out = {.format = format, .tokens = tokens};

    for (size_t column = 0; column < job->columns; column += BLOCK) {
        piece_cursor pieces = start_pieces(format, job, column);

        FOR_EACH_TOKEN (t, &out)
            out.inputs[t] = (const input_block *)job->inputs[t] + column / BLOCK;
        for (size_t tile = 0; tile < tile_count(job); tile++) {
            begin_tile(&out, strip, job, tile, column, &pieces);
            FOR_EACH_TOKEN (t, &out)
                out.totals[t] = total_so_far(job, t, tile, column);
            begin_totals(&out);
            decode_columns(decode, &out, job, tile, column);
            store_totals(&out, job, tile);
        }
    }
}

INLINE void multiply_across_panels(const product *job, codec format, decoder decode)
{
    sink out = {.format = format};
    floats totals[MOST_TOKENS][2];
    weight_panel panels[2];
    strip_codes strip;

    for (size_t column = 0; column < job->columns; column += BLOCK) {
        piece_cursor pieces = start_pieces(format, job, column);

        for (size_t tile = 0; tile < tile_count(job); tile += 2) {
            const size_t pair[2] = {tile, size_min(tile + 1, tile_count(job) - 1)};

            NO_UNROLL
            for (size_t i = 0; i < 2; i++) {
                begin_tile(&out, &strip, job, pair[i], column, &pieces);
                out.panel = &panels[i];
                decode_columns(decode, &out, job, pair[i], column);
                for (size_t token = 0; token < job->tokens; token++)
                    totals[token][i] = total_so_far(job, token, pair[i], column);
            }
            multiply_all_tokens(format, job, panels, column, totals);
            for (size_t token = 0; token < job->tokens; token++) {
                store_floats(tile_output(job, token, pair[0]), totals[token][0]);
                store_floats(tile_output(job, token, pair[1]), totals[token][1]);
            }
        }
    }
}

INLINE void multiply_across_few(const product *job, codec format, decoder decode)
{
    strip_codes strip;

#define MULTIPLY(count) multiply_across_directly(job, format, decode, count, &strip)
    WITH_CONSTANT(job->tokens, DIRECT_TOKENS, MULTIPLY)
#undef MULTIPLY
}

#define DEFINE_TRANSPOSED_PRODUCT(NAME, name, ...) \
    DEFINE_PATHS(name, CODEC(name, __VA_ARGS__), multiply_across_few, multiply_across_panels)
