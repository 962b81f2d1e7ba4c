/* Reading a planar format's scales and zeros, a row in each lane. */
#pragma once

#include "kernel/scale_rows.h"
#include "kernel/strips.h"

/* At a tile's scales and zeros for one group. */
typedef struct {
    row_tile scales;
    const uint8_t *zeros;
    size_t tile, lane_rows; /* a lane's row is `lane_rows` after that of the lane before it */
    size_t groups_mask;     /* of the groups of 32 that share a float scale */
} scale_cursor;

INLINE scale_cursor start_scales(scheme format, const product *job, size_t tile, size_t column,
                                 uint8_t padded[LANES][SCALES_READ])
{
    const group_planes *planes = job->planes;
    const size_t group = column >> planes->column_shift, each = float_bytes(planes->scale_format);
    scale_cursor at = {.tile = tile,
                       .groups_mask = (((size_t)1 << planes->column_shift) - 1) / GROUP};

    if (format.transposed) {
        const size_t row = (format.in_strips ? tile - tile % STRIP_TILES : tile) * LANES;

        at.scales = (row_tile){planes->scales + group * planes->scale_stride + row * each,
                               planes->scale_stride};
        at.zeros = planes->zeros + group * planes->zero_stride + row * format.zero_bits / 32 * 4;
        return at;
    }
    at.scales = find_scales(
        job, tile,
        format.plane_bytes == FLOAT_SCALES ? group * each : column / GROUP * format.plane_bytes,
        padded);
    if (format.zero_bits) {
        at.zeros = planes->zeros + 4 * group;
        at.lane_rows = job->row_stride ? tile_count(job) : 0;
        __builtin_prefetch((const void *)((uintptr_t)planes->next_zeros +
                                          (tile * planes->zero_stride + 4 * group) * LANES *
                                              format.zero_bits / 32));
    }
    return at;
}

INLINE words take_scale_word(scale_cursor *at, size_t used)
{
    const words word = load_first_word(at->scales);

    at->scales.at += used;
    return word;
}

INLINE floats take_float_scales(scheme format, scale_cursor *at, cpumoe_format stored)
{
    if (!format.transposed)
        return float_in_word(take_scale_word(at, float_bytes(stored)), stored);

    const uint8_t *row = at->scales.at;
    at->scales.at += at->scales.stride;
    return format.in_strips ? load_strip_scales(row, stored, at->tile % STRIP_TILES)
                            : load_as(row, stored);
}

/* ---- Zeros. A word has those of eight or four neighbouring rows, the first lowest. ---- */

INLINE words lane_numbers(void)
{
    static const uint32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_words(numbers);
}

/* A row of the plane has a word for each group. The lanes' rows lie far apart. */
INLINE words take_zeros_of_runs(scale_cursor *at, const group_planes *planes, uint32_t bits)
{
    const size_t first = planes->zeros_before + at->tile;
    words packed = {0};

    UNROLL
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t row = (first + lane * at->lane_rows) / (32 / bits);
        packed[lane] = broadcast_word(at->zeros + row * planes->zero_stride)[0];
    }
    at->zeros += 4;
    return packed >> ((lane_numbers() * (uint32_t)at->lane_rows + (uint32_t)first) * bits & 31);
}

/* A row of the plane is one group. The lanes' rows are neighbours. */
INLINE words take_zeros_of_neighbours(scale_cursor *at, const group_planes *planes, uint32_t bits)
{
    const words places = (lane_numbers() + (uint32_t)at->tile * LANES % (32 / bits)) * bits;
    words packed = broadcast_word(at->zeros);

    UNROLL
    for (uint32_t word = 1; word < LANES * bits / 32; word++)
        packed = choose(places / 32 == word, broadcast_word(at->zeros + (size_t)4 * word), packed);
    at->zeros += planes->zero_stride;
    return ((packed + planes->add_to_words) >> (places & 31)) + planes->add_to_zeros;
}

INLINE words take_zeros(scheme format, scale_cursor *at, const group_planes *planes)
{
    if (format.in_strips) {
        at->zeros += planes->zero_stride;
        return load_strip_zeros(at->zeros - planes->zero_stride, at->tile % STRIP_TILES);
    }
    return (format.transposed ? take_zeros_of_neighbours(at, planes, format.zero_bits)
                              : take_zeros_of_runs(at, planes, format.zero_bits)) &
           ((1U << format.zero_bits) - 1);
}
