/* Reading a planar format's scales and zeros, a row in each lane. */
#pragma once

#include "kernel/convert.h"
#include "kernel/streams.h"

/* From the first bytes of each lane. */
INLINE floats float_in_word(words stored, cpumoe_format format)
{
    if (format == CPUMOE_F16)
        return half_to_float(stored);
    return (floats)(format == CPUMOE_BF16 ? stored << 16 : stored);
}

NO_INLINE words load_last_scales(row_tile rows, const uint8_t *end)
{
    uint32_t found[LANES] = {0};

    for (size_t lane = 0; lane < LANES; lane++) {
        const uint8_t *at = rows.at + lane * rows.stride;
        if (end - at >= 4)
            memcpy(&found[lane], at, 4);
        else
            memcpy(&found[lane], at, (size_t)(end - at));
    }
    return load_words(found);
}

/* The four bytes at `offset` in each row's scales, or as many as the plane has left. */
INLINE words load_scale_word(const product *job, size_t tile, size_t offset)
{
    const group_planes *planes = job->planes;
    const row_tile rows = {planes->scales + tile * planes->scale_stride + offset,
                           tile_count(job) * planes->scale_stride};
    words columns[4];

    if (__builtin_expect(planes->scales_end - (rows.at + (LANES - 1) * rows.stride) < 16, 0))
        return load_last_scales(rows, planes->scales_end);
    load_columns(rows, 0, columns);
    return columns[0];
}

/* The next product's scales, from their start, at the pace at which we read our own. */
INLINE void prefetch_scales(const product *job, size_t tile, size_t offset)
{
    const uintptr_t at =
        (uintptr_t)job->planes->next_scales + LANES * (tile * job->planes->scale_stride + offset);

    UNROLL
    for (size_t line = 0; line < QUADS; line++)
        __builtin_prefetch((const void *)(at + line * CACHE_LINE));
}

/* ---- Transposed planes, where a tile is neighbouring rows ---- */

INLINE floats load_transposed_scales(const group_planes *planes, size_t tile, size_t group)
{
    return load_as(planes->scales + group * planes->scale_stride +
                       tile * LANES * float_bytes(planes->scale_format),
                   planes->scale_format);
}

INLINE words load_transposed_zeros(const group_planes *planes, size_t tile, size_t group)
{
    static const uint32_t byte_of_lane[16] = {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7};
    static const int32_t is_odd[16] = {0, -1, 0, -1, 0, -1, 0, -1, 0, -1, 0, -1, 0, -1, 0, -1};
    typedef uint64_t longs __attribute__((vector_size(VECTOR_BYTES)));
    uint64_t nibbles = 0;

    memcpy(&nibbles, planes->zeros + group * planes->zero_stride + tile * LANES / 2, LANES / 2);
    const words pairs = shuffle_bytes((words)((longs){0} + nibbles), load_words(byte_of_lane));
    return (choose((ints)load_words(is_odd), pairs >> 4, pairs) + planes->zero_bias) & 15;
}
