/* The grids of the IQ formats. A grid is a table whose entries are 4 or 8 weights each, and a block
 * stores indices into it. A weight is given as its level: 0 for the grid's smallest value, 1 for
 * the next, and so on.
 *
 * An entry takes 16 bits. Its levels are placed so that kernel/signs.h can add a sign to each with
 * little work: that of weight j always goes to bit j % 4 of a nibble. With the lowest bit on the
 * right, and a digit for each bit of that weight's level:
 *
 *                  high byte    low byte
 *     8 weights    5577 4466    1133 0022
 *     4 weights    .333 2.22    11.1 000.      (a dot is a zero bit) */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    int entries;
    int width;                /* weights in an entry: 4 or 8 */
    const uint16_t *packed;   /* the entries */
    const uint8_t *planes[2]; /* their low and their high bytes, for rungs that permute bytes */
    const uint32_t *levels;   /* 4 weights only: twice each level, in a byte of its own */
} grid;

#define DECLARE_GRID(name, count, weights, levels)                                   \
    extern const uint16_t cm_##name##_packed[count];                                 \
    extern const uint8_t cm_##name##_planes[2][count];                               \
    static const grid name##_grid = {count,                                          \
                                     weights,                                        \
                                     cm_##name##_packed,                             \
                                     {cm_##name##_planes[0], cm_##name##_planes[1]}, \
                                     levels};

#pragma GCC visibility push(hidden)
extern const uint32_t cm_iq3_xxs_levels[256], cm_iq3_s_levels[512];

DECLARE_GRID(iq1_s, 2048, 8, NULL)
DECLARE_GRID(iq2_xxs, 256, 8, NULL)
DECLARE_GRID(iq2_xs, 512, 8, NULL)
DECLARE_GRID(iq2_s, 1024, 8, NULL)
DECLARE_GRID(iq3_xxs, 256, 4, cm_iq3_xxs_levels)
DECLARE_GRID(iq3_s, 512, 4, cm_iq3_s_levels)
#pragma GCC visibility pop
