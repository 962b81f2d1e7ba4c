/* How a product walks through its weights. A tile is the current row of every lane, and there are
 * two ways to deal the rows out. With four lanes and twelve rows:
 *
 *                  in streams            adjacent
 *     tile 0       0   3   6   9         0   1   2   3
 *     tile 1       1   4   7  10         4   5   6   7
 *     tile 2       2   5   8  11         8   9  10  11
 *
 * In streams, a kernel reads LANES long runs of memory. Hardware prefetchers follow those well, and
 * on most CPUs one core draws much more over several streams than over one. But the outputs must
 * then be put in order. With adjacent rows they already are, and all is one stream, which we
 * prefetch ourselves. */
#pragma once

#include "kernel/kernel.h"
#include "simd/simd.h"

INLINE size_t tile_count(const product *job)
{
    return job->rows / LANES;
}

/* Narrower kernels always take streams, and have no registers to spare for a choice. */
INLINE bool is_adjacent(const product *job)
{
    return LANES == 16 && job->adjacent;
}

INLINE row_tile tile_at(const product *job, size_t index)
{
    if (is_adjacent(job))
        return (row_tile){job->weights + index * LANES * job->row_stride, job->row_stride};
    return (row_tile){job->weights + index * job->row_stride, tile_count(job) * job->row_stride};
}

/* Kernels store a vector for each tile here, and put the rows in order at the end. */
INLINE float *tile_output(const product *job, size_t token, size_t index)
{
    return job->output + token * job->output_stride + index * LANES;
}

NO_INLINE void order_outputs(const product *job)
{
    const size_t tiles = tile_count(job);
    words by_tile[MOST_ROWS / LANES];

    for (size_t token = 0; tiles > 1 && !is_adjacent(job) && token < job->tokens; token++) {
        float *output = tile_output(job, token, 0);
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

/* ---- Prefetching: it carries the streams over page boundaries, and into the next product ---- */

/* In bytes: ahead of each of the streams, and beyond the current tile of adjacent rows. */
enum { STREAM_LEAD = 384, ADJACENT_LEAD = 2048 };

/* `cursor` is in the first lane's stream. Integers, as these may lie outside any object. For
 * adjacent rows the strides are zero, and the lanes' prefetches lie end to end. */
typedef struct {
    uintptr_t cursor, stride, end;
    uintptr_t next, next_stride;
    uintptr_t if_adjacent; /* all ones or zero: with a branch, compilers copy the whole loop */
} prefetcher;

INLINE void move_prefetcher(prefetcher *ahead, size_t distance)
{
    ahead->cursor += distance;
    if (__builtin_expect(ahead->cursor >= ahead->end, 0)) {
        ahead->cursor += ahead->next - ahead->end;
        ahead->stride = ahead->next_stride;
        ahead->end = UINTPTR_MAX;
    }
}

/* Each lane has read so many more bytes. */
INLINE void advance_prefetcher(prefetcher *ahead, size_t distance)
{
    move_prefetcher(ahead, distance + (ahead->if_adjacent & (LANES - 1) * distance));
}

INLINE prefetcher start_prefetcher(const product *job, size_t extra_lead)
{
    const uintptr_t start = (uintptr_t)job->weights, length = job->rows * job->row_stride;
    prefetcher ahead = {
        start, 0, start + length, (uintptr_t)job->next, 0, -(uintptr_t)is_adjacent(job)};

    if (is_adjacent(job)) {
        move_prefetcher(&ahead, LANES * (job->row_stride + extra_lead) + ADJACENT_LEAD);
    } else {
        ahead.stride = length / LANES;
        ahead.end = start + ahead.stride;
        ahead.next_stride = job->next_bytes / LANES;
        move_prefetcher(&ahead, STREAM_LEAD + extra_lead);
    }
    return ahead;
}

/* Both counts are constants. */
INLINE void prefetch_lanes(const prefetcher *ahead, size_t first, size_t count, size_t length)
{
    const size_t stride = ahead->stride + (ahead->if_adjacent & length);

    UNROLL
    for (size_t lane = 0; lane < count; lane++) {
        UNROLL
        for (size_t offset = 0; offset < length; offset += CACHE_LINE)
            __builtin_prefetch((const void *)(ahead->cursor + (first + lane) * stride + offset));
    }
}
