/* Reading the scales and zeros of a planar format that is stored row by row. They lie in planes of
 * their own, beside the plane of codes, and come out with one row in each lane. */
#pragma once

#include "kernel/convert.h"
#include "kernel/scale_rows.h"
#include "kernel/scheme.h"
#include "kernel/unpack.h"

/* Where a tile's next scales and zeros are, and those that were last read. */
typedef struct {
    const scale_planes *planes;
    row_tile scales;
    const uint8_t *zeros;
    size_t first_row;   /* the first lane's row, counted from the first in its word of zeros */
    size_t lane_rows;   /* from one lane's row to the next lane's */
    size_t places_mask; /* a group whose place has none of these bits begins a scale group */
    words scale_bytes;
    floats scale, offset;
} scale_cursor;

/* For a format whose scales are bytes: how many a group has. */
INLINE size_t scale_bytes_in_group(codec format)
{
    return format.planes.scale_group == 16 ? 2 : 1;
}

INLINE void start_scales(codec format, scale_cursor *at, const product *args, size_t tile,
                         size_t column, uint8_t padded[LANES][SCALES_READ])
{
    const scale_planes *planes = args->planes;
    const size_t scale_group = column >> planes->column_shift;
    const size_t offset = format.planes.scales == SCALES_FLOAT
                              ? scale_group * float_bytes(planes->scale_format)
                              : column / GROUP * scale_bytes_in_group(format);

    *at = (scale_cursor){.planes = planes,
                         .scales = find_scales(args, tile, offset, padded),
                         .places_mask = (((size_t)1 << planes->column_shift) - 1) / GROUP};
    if (format.planes.zero_bits) {
        at->zeros = planes->zeros + 4 * scale_group;
        at->first_row = planes->zeros_before + tile;
        at->lane_rows = args->row_stride ? tile_count(args) : 0;
        __builtin_prefetch((const void *)((uintptr_t)planes->next_zeros +
                                          (tile * planes->zero_stride + 4 * scale_group) * LANES *
                                              format.planes.zero_bits / 32));
    }
}

/* Loads a word of each row's scales, and moves on by `used` bytes. */
INLINE words take_scale_word(scale_cursor *at, size_t used)
{
    const words word = load_first_word(at->scales);

    at->scales.at += used;
    return word;
}

/* One load serves four scales. Between loads, the next are shifted down. */
INLINE words take_scale_bytes(codec format, scale_cursor *at, size_t place)
{
    if (place * scale_bytes_in_group(format) % 4)
        return at->scale_bytes >>= 8 * (int)scale_bytes_in_group(format);
    return at->scale_bytes = take_scale_word(at, 4);
}

INLINE words lane_numbers(void)
{
    static const uint32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_words(numbers);
}

/* The plane of zeros has a word for each scale group. It holds the zeros of eight or four
 * neighbouring rows, the first lowest. The lanes' rows lie far apart, so each loads its own word.
 */
INLINE words take_zeros(scale_cursor *at, uint32_t bits)
{
    const words rows = lane_numbers() * (uint32_t)at->lane_rows + (uint32_t)at->first_row;
    words packed = {0};

    UNROLL
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t row = (at->first_row + lane * at->lane_rows) / (32 / bits);
        packed[lane] = broadcast_word(at->zeros + row * at->planes->zero_stride)[0];
    }
    at->zeros += 4;
    return packed >> (rows * bits & 31) & ((1U << bits) - 1);
}

/* What a zero adds to each weight. A wide format's values have had 128 taken off already. */
INLINE floats offset_for(codec format, floats scale, words zeros)
{
    return scale * (format.scheme.wide ? 128 - to_floats(zeros) : -to_floats(zeros));
}

/* Gives the group at `place` its scale and offset, which are new only if it begins a scale group.
 */
INLINE void take_float_scale(codec format, scale_cursor *at, size_t place, weight_group *group)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a format with scales has a cursor */
    const cpumoe_format stored = at->planes->scale_format;

    if (!(place & at->places_mask)) {
        at->scale = float_in_word(take_scale_word(at, float_bytes(stored)), stored);
        if (format.planes.zero_bits)
            at->offset = offset_for(format, at->scale, take_zeros(at, format.planes.zero_bits));
    }
    group->scales[0] = at->scale;
    group->offset = at->offset;
}
