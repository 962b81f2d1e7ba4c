/* Reading a row-major planar format's scales and zeros, a row in each lane. */
#pragma once

#include "kernel/convert.h"
#include "kernel/decoder.h"
#include "kernel/scale_rows.h"

/* At a tile's scales and zeros for one group. */
typedef struct {
    row_tile scales;
    const uint8_t *zeros;
    size_t first_row,
        lane_rows;      /* in the zeros: the first lane's row, and the step to the next's */
    size_t groups_mask; /* of the groups of 32 that share a float scale */
} scale_cursor;

INLINE scale_cursor start_scales(scheme format, const product *job, size_t tile, size_t column,
                                 uint8_t padded[LANES][SCALES_READ])
{
    const group_planes *planes = job->planes;
    const size_t group = column >> planes->column_shift, each = float_bytes(planes->scale_format);
    scale_cursor at = {.groups_mask = (((size_t)1 << planes->column_shift) - 1) / GROUP};

    at.scales = find_scales(
        job, tile,
        format.plane_bytes == FLOAT_SCALES ? group * each : column / GROUP * format.plane_bytes,
        padded);
    if (format.zero_bits) {
        at.zeros = planes->zeros + 4 * group;
        at.first_row = planes->zeros_before + tile;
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

INLINE words lane_numbers(void)
{
    static const uint32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_words(numbers);
}

/* A row of the plane has a word for each group, with the zeros of eight or four neighbouring rows
 * in it, the first lowest. The lanes' rows lie far apart, so each needs a word of its own. */
INLINE words take_zeros(scale_cursor *at, const group_planes *planes, uint32_t bits)
{
    const words rows = lane_numbers() * (uint32_t)at->lane_rows + (uint32_t)at->first_row;
    words packed = {0};

    UNROLL
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t row = (at->first_row + lane * at->lane_rows) / (32 / bits);
        packed[lane] = broadcast_word(at->zeros + row * planes->zero_stride)[0];
    }
    at->zeros += 4;
    return packed >> (rows * bits & 31) & ((1U << bits) - 1);
}

/* What a zero adds to each weight. A wide format's values have had 128 taken off already. */
INLINE floats offset_for(scheme format, floats scale, words zeros)
{
    return scale * (format.wide ? 128 - to_floats(zeros) : -to_floats(zeros));
}
