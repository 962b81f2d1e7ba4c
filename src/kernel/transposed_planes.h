/* Reading a transposed format's scales and zeros. Each of their planes has a stored row for each
 * scale group, with the matrix's rows side by side in it. */
#pragma once

#include "kernel/scales.h"
#include "kernel/strips.h"

typedef struct {
    floats scale, offset;
} tile_scales;

/* Whether the columns from here on have other scales than those before. */
INLINE bool begins_scale_group(const product *args, size_t column)
{
    return !(column & (((size_t)1 << args->planes->column_shift) - 1));
}

/* A word has the zeros of eight or four neighbouring rows, the first lowest. */
INLINE words load_neighbours_zeros(const uint8_t *row, size_t tile, uint32_t bits,
                                   const scale_planes *planes)
{
    const uint8_t *at = row + tile * LANES * bits / 32 * 4;
    const words places = (lane_numbers() + (uint32_t)tile * LANES % (32 / bits)) * bits;
    words packed = broadcast_word(at);

    UNROLL
    for (uint32_t word = 1; word < LANES * bits / 32; word++)
        packed = choose(places / 32 == word, broadcast_word(at + (size_t)4 * word), packed);
    return (((packed + planes->add_to_words) >> (places & 31)) + planes->add_to_zeros) &
           ((1U << bits) - 1);
}

INLINE tile_scales load_tile_scales(codec format, const scale_planes *planes, size_t tile,
                                    size_t column)
{
    const size_t scale_group = column >> planes->column_shift;
    const uint8_t *scales = planes->scales + scale_group * planes->scale_stride;
    const uint8_t *zeros = planes->zeros + scale_group * planes->zero_stride;
    const cpumoe_format stored = planes->scale_format;
    const floats scale = in_strips(format)
                             ? load_strip_scales(scales, stored, tile)
                             : load_as(scales + tile * LANES * float_bytes(stored), stored);

    return (tile_scales){
        scale, offset_for(format, scale,
                          in_strips(format) ? load_strip_zeros(zeros, tile)
                                            : load_neighbours_zeros(
                                                  zeros, tile, format.planes.zero_bits, planes))};
}
