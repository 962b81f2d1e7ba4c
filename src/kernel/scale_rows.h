/* Finding a tile's scales in a plane that has a row for each row of weights. */
#pragma once

#include "base/sizes.h"
#include "kernel/walk.h"

/* The scales of 256 columns take up to 32 bytes, and the last of them is read with 12 more. */
enum { SCALES_READ = 44 };

NO_INLINE void pad_last_scales(uint8_t padded[LANES][SCALES_READ], const uint8_t *at, size_t stride,
                               const uint8_t *end)
{
    memset(padded, 0, (size_t)LANES * SCALES_READ);
    for (size_t lane = 0; lane < LANES; lane++, at += stride)
        memcpy(padded[lane], at, size_min(SCALES_READ, (size_t)(end - at)));
}

/* Returns the tile's scales, from byte `offset` of each row on. Near the end of the plane, where a
 * load would run past it, they are first copied to `padded`.
 *
 * It also prefetches the next product's scales, at the pace at which we read our own. */
INLINE row_tile find_scales(const product *args, size_t tile, size_t offset,
                            uint8_t padded[LANES][SCALES_READ])
{
    const scale_planes *planes = args->planes;
    const size_t place = tile * planes->scale_stride + offset;
    const row_tile rows = {planes->scales + place, tile_count(args) * planes->scale_stride};

    UNROLL
    for (size_t line = 0; line < QUADS; line++)
        __builtin_prefetch(
            (const void *)((uintptr_t)planes->next_scales + LANES * place + line * CACHE_LINE));
    if (__builtin_expect(planes->scales_end - (rows.at + (LANES - 1) * rows.stride) >= SCALES_READ,
                         1))
        return rows;
    pad_last_scales(padded, rows.at, rows.stride, planes->scales_end);
    return (row_tile){(const uint8_t *)padded, SCALES_READ};
}
