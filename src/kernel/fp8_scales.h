/* Finding and widening the scales of FP8 weights. */
#pragma once

#include "kernel/convert.h"
#include "kernel/kernel.h"

INLINE const uint8_t *scales_of_row(const product *args, size_t row)
{
    const scale_planes *planes = args->planes;
    const size_t counted = planes->rows_before + (args->row_stride ? row : 0);

    return planes->scales + (counted >> planes->row_shift) * planes->scale_stride;
}

/* `placed` has an E8M0 in a float's exponent field. That is its value, except that 0 is 2^-127. */
INLINE floats e8m0_to_float(words placed)
{
    return larger((floats)placed, splat_float(0x1p-127F));
}

/* Quad q of scales[j] gets the scale of row 4q + j. `count` rows are given, a constant: LANES, or
 * four that serve every quad. */
INLINE void load_fp8_scales(const uint8_t *const *rows, size_t count, cpumoe_format format,
                            size_t scale_group, words scales[4])
{
    words stored = {0};

    UNROLL
    for (size_t lane = 0; lane < count; lane++) {
        uint32_t bits = 0;

        if (format == CPUMOE_F32)
            memcpy(&bits, rows[lane] + 4 * scale_group, 4);
        else if (format == CPUMOE_E8M0)
            bits = rows[lane][scale_group];
        else
            memcpy(&bits, rows[lane] + 2 * scale_group, 2);
        stored[lane] = bits;
    }
    if (count < LANES)
        stored = broadcast_quad(&stored);
    scales[0] = scales[1] = scales[2] = scales[3] =
        (words)(format == CPUMOE_E8M0 ? e8m0_to_float(stored << 23)
                                      : float_in_word(stored, format));
    transpose_quads(scales);
}
