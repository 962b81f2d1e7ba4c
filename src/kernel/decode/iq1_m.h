/* IQ1_M: 256 weights in 56 bytes.
 *    0  for each 8 weights, the low byte of a grid index
 *   32  for each 8 weights, a nibble: the index's top three bits below a shift bit
 *   48  four times 16 bits: four 3-bit subscales, for 16 weights each, below a nibble of the scale
 * Weights follow from these as in IQ1_S. */
#pragma once

#include "kernel/signs.h"

static const scheme iq1_m_scheme = {
    .bias = IQ1_BIAS, .largest = 9, .scale_every = 16, .interleave = 4};

INLINE void iq1_m_decode(row_tile rows, sink *out)
{
    words low_bytes[8], nibbles[4], shifts[8], tail[4];
    grid_indices indices[8];

    load_many_columns(rows, 0, 8, low_bytes);
    load_columns(rows, 32, nibbles);
    load_columns(rows, 40, tail);
    UNROLL
    for (int i = 0; i < 8; i++) {
        words fields = spread_fields(nibbles[i / 2] >> i % 2 * 16, 4);

        index_grid(&iq1_s_grid, &indices[i], low_bytes[i], move_bits(fields, 0, 3, 0));
        shifts[i] = move_bits(~fields, 3, 1, 1);
    }
    NO_UNROLL
    for (int g = 0; g < 8; g++) {
        words subscales = tail[2 + g / 4] >> (g / 2 % 2 * 16 + g % 2 * 6);
        words found[2];
        weight_group group;

        look_up_grid(&iq1_s_grid, &indices[g], found);
        shift_entries(found[0], shuffle_bytes(shifts[g], within_lane(0x01010000)), group.codes);
        shift_entries(found[1], shuffle_bytes(shifts[g], within_lane(0x03030202)), group.codes + 4);
        group.subscales[0] = odd_subscale(subscales, 0, 3);
        group.subscales[1] = odd_subscale(subscales, 3, 3);
        emit_group(out, g, &group);
    }
    words scale = (tail[2] >> 12 & 0x000f) | (tail[2] >> 24 & 0x00f0) | (tail[3] >> 4 & 0x0f00) |
                  (tail[3] >> 16 & 0xf000);
    emit_scale(out, half_to_float(scale) * 0.125F);
}
