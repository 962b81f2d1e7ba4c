/* How a product walks through its weights.
 *
 * Each lane takes a run of consecutive rows, one at a time, so that a kernel reads LANES long
 * streams. Hardware prefetchers follow those well, and one core draws much more from memory over
 * several streams than over one. A tile is the current row of every lane. */
#pragma once

#include "kernel/kernel.h"
#include "simd/simd.h"

INLINE size_t tile_count(const product *job)
{
    return job->rows / LANES;
}

INLINE row_tile tile_at(const product *job, size_t index)
{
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

    for (size_t token = 0; tiles > 1 && token < job->tokens; token++) {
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

enum { PREFETCH_LEAD = 768 };

/* `cursor` is in the first lane's stream. Integers, as these may lie outside any object. */
typedef struct {
    uintptr_t cursor, stride, end;
    uintptr_t next, next_stride;
} prefetcher;

INLINE void advance_prefetcher(prefetcher *ahead, size_t distance)
{
    ahead->cursor += distance;
    if (__builtin_expect(ahead->cursor >= ahead->end, 0)) {
        ahead->cursor += ahead->next - ahead->end;
        ahead->stride = ahead->next_stride;
        ahead->end = UINTPTR_MAX;
    }
}

INLINE prefetcher start_prefetcher(const product *job, size_t extra_lead)
{
    const uintptr_t start = (uintptr_t)job->weights, stride = tile_at(job, 0).stride;
    prefetcher ahead = {start, stride, start + stride, (uintptr_t)job->next,
                        job->next_bytes / LANES};

    advance_prefetcher(&ahead, PREFETCH_LEAD + extra_lead);
    return ahead;
}

/* Both counts are constants. */
INLINE void prefetch_lanes(const prefetcher *ahead, size_t first, size_t count, size_t length)
{
    UNROLL
    for (size_t lane = 0; lane < count; lane++) {
        UNROLL
        for (size_t offset = 0; offset < length; offset += CACHE_LINE)
            __builtin_prefetch(
                (const void *)(ahead->cursor + (first + lane) * ahead->stride + offset));
    }
}
