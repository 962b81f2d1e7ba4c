/* The walk: the order in which a product visits its rows.
 *
 * A kernel works on one tile at a time, which is one row for each lane. There are two ways to deal
 * the rows out to the lanes. With four lanes and twelve rows:
 *
 *                  in streams            adjacent
 *     tile 0       0   3   6   9         0   1   2   3
 *     tile 1       1   4   7  10         4   5   6   7
 *     tile 2       2   5   8  11         8   9  10  11
 *
 * In streams, each lane reads one long stretch of memory. Hardware prefetchers follow those well,
 * and on most CPUs a core draws much more over several streams than over one. The price is that the
 * outputs must be put in order afterwards. With adjacent rows they already are in order, and the
 * whole product is one stream, which we prefetch ourselves. */
#pragma once

#include "base/sizes.h"
#include "kernel/kernel.h"
#include "simd/simd.h"

INLINE size_t tile_count(const product *args)
{
    return args->rows / LANES;
}

/* Only kernels of 16 lanes have the choice. Narrower ones have no registers to spare for it. */
INLINE bool is_adjacent(const product *args)
{
    return LANES == 16 && args->adjacent;
}

INLINE row_tile tile_at(const product *args, size_t index)
{
    if (is_adjacent(args))
        return (row_tile){args->weights + index * LANES * args->row_stride, args->row_stride};
    return (row_tile){args->weights + index * args->row_stride,
                      tile_count(args) * args->row_stride};
}

/* Goes before a run of loads. Without this barrier, gcc works out all their addresses early, and
 * spills them. */
INLINE void hide_rows(row_tile *rows)
{
    __asm__("" : "+r"(rows->at), "+r"(rows->stride));
}

/* Some kernels take two tiles at once. In streams, the second is half a stream ahead of the first,
 * so that both move through memory in order. Were they neighbours, each stream would be read at two
 * places in turn, and the hardware prefetcher would lose it. */
INLINE size_t pair_count(const product *args)
{
    return (tile_count(args) + 1) / 2;
}

/* Tile 0 or 1 of a pair. With an odd number of tiles, the last one is taken twice. */
INLINE size_t tile_of_pair(const product *args, size_t pair, size_t which)
{
    return size_min(is_adjacent(args) ? 2 * pair + which : pair + which * pair_count(args),
                    tile_count(args) - 1);
}

/* Where a kernel stores a tile's outputs, as one vector. */
INLINE float *tile_output(const product *args, size_t token, size_t index)
{
    return args->output + token * args->output_stride + index * LANES;
}

/* Once all are stored, this moves them from the order of the tiles to that of the rows. */
NO_INLINE void order_outputs(const product *args)
{
    const size_t tiles = tile_count(args);
    words by_tile[MOST_ROWS / LANES];

    for (size_t token = 0; tiles > 1 && !is_adjacent(args) && token < args->tokens; token++) {
        float *output = tile_output(args, token, 0);
        size_t tile = 0;

        for (; tile + 4 <= tiles; tile += 4) {
            UNROLL
            for (size_t j = 0; j < 4; j++)
                by_tile[tile + j] = load_words(output + (tile + j) * LANES);
            transpose_quads(by_tile + tile);
        }
        for (size_t rest = tile; rest < tiles; rest++)
            by_tile[rest] = load_words(output + rest * LANES);

        for (size_t first = 0; first < tile; first += 4) {
            UNROLL
            for (size_t lane = 0; lane < LANES; lane++)
                memcpy(output + lane * tiles + first,
                       (const uint8_t *)&by_tile[first + lane % 4] + lane / 4 * 16, 16);
        }
        for (; tile < tiles; tile++) {
            UNROLL
            for (size_t lane = 0; lane < LANES; lane++)
                output[lane * tiles + tile] = ((floats)by_tile[tile])[lane];
        }
    }
}
