/* Reading a planar format's scales and zeros, a row in each lane. */
#pragma once

#include "base/sizes.h"
#include "kernel/convert.h"
#include "kernel/decoder.h"
#include "kernel/streams.h"

/* The scales of 256 columns take up to 32 bytes, and the last of them is read with 12 more. */
enum { SCALES_READ = 44 };

/* At the scales of a tile, or for the last rows of a plane, at a padded copy of them. */
typedef struct {
    row_tile scales;
    const uint8_t *zeros;
    size_t groups_mask; /* of the groups of 32 that share a float scale */
} scale_cursor;

NO_INLINE void pad_last_scales(uint8_t padded[LANES][SCALES_READ], const uint8_t *at, size_t stride,
                               const uint8_t *end)
{
    memset(padded, 0, (size_t)LANES * SCALES_READ);
    for (size_t lane = 0; lane < LANES; lane++, at += stride)
        memcpy(padded[lane], at, size_min(SCALES_READ, (size_t)(end - at)));
}

/* `offset` is in each row of the plane. It also asks for the next product's scales, from their
 * start, at the pace at which we read our own. */
INLINE row_tile find_scales(const product *job, size_t tile, size_t offset,
                            uint8_t padded[LANES][SCALES_READ])
{
    const group_planes *planes = job->planes;
    const size_t place = tile * planes->scale_stride + offset;
    const row_tile rows = {planes->scales + place, tile_count(job) * planes->scale_stride};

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

INLINE scale_cursor start_scales(scheme format, const product *job, size_t tile, size_t column,
                                 uint8_t padded[LANES][SCALES_READ])
{
    const group_planes *planes = job->planes;
    const size_t group = column >> planes->column_shift, each = float_bytes(planes->scale_format);
    scale_cursor at = {.groups_mask = (((size_t)1 << planes->column_shift) - 1) / GROUP};

    if (format.transposed) {
        at.scales = (row_tile){planes->scales + group * planes->scale_stride + tile * LANES * each,
                               planes->scale_stride};
        at.zeros = planes->zeros + group * planes->zero_stride + tile * LANES / 2;
    } else {
        at.scales = find_scales(
            job, tile,
            format.plane_bytes == FLOAT_SCALES ? group * each : column / GROUP * format.plane_bytes,
            padded);
    }
    return at;
}

INLINE words take_scale_word(scale_cursor *at, size_t used)
{
    const words word = load_first_word(at->scales);

    at->scales.at += used;
    return word;
}

/* ---- Transposed planes, where a tile is neighbouring rows ---- */

INLINE floats take_transposed_scales(scale_cursor *at, cpumoe_format format)
{
    const floats scales = load_as(at->scales.at, format);

    at->scales.at += at->scales.stride;
    return scales;
}

INLINE words take_transposed_zeros(scale_cursor *at, const group_planes *planes)
{
    static const uint32_t byte_of_lane[16] = {0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7};
    typedef uint64_t longs __attribute__((vector_size(VECTOR_BYTES)));
    uint64_t nibbles = 0;

    memcpy(&nibbles, at->zeros, LANES / 2);
    at->zeros += planes->zero_stride;

    /* Each pair of lanes gets a byte, and then the odd lane its high nibble. */
    const longs pairs =
        (longs)shuffle_bytes((words)((longs){0} + nibbles), load_words(byte_of_lane)) & 0xff;
    return ((words)(pairs | pairs << 28) + planes->zero_bias) & 15;
}
