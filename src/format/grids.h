/* The grids of the IQ formats. A grid is a table whose entries are 4 or 8 weights each, and a block
 * stores indices into it. A weight is given as its level: 0 for the grid's smallest value, 1 for
 * the next, and so on.
 *
 * Each grid is kept in three forms, because instruction sets look entries up in different ways. */
#pragma once

#include <stdint.h>

/* Each of the tables has `entries` elements. */
typedef struct {
    int entries;
    int width;                /* weights in an entry: 4 or 8 */
    const void *levels;       /* a byte for each weight: twice its level, plus one */
    const uint16_t *packed;   /* the levels in 16 bits, the first lowest */
    const uint8_t *planes[2]; /* the low and the high bytes of those */
} grid;

#define DECLARE_GRID(name, count, weights)                        \
    extern const uint8_t cm_##name##_levels[(count) * (weights)]; \
    extern const uint16_t cm_##name##_packed[count];              \
    extern const uint8_t cm_##name##_planes[2][count];            \
    static const grid name##_grid = {count,                       \
                                     weights,                     \
                                     cm_##name##_levels,          \
                                     cm_##name##_packed,          \
                                     {cm_##name##_planes[0], cm_##name##_planes[1]}};

#pragma GCC visibility push(hidden)
DECLARE_GRID(iq1_s, 2048, 8)
DECLARE_GRID(iq2_xxs, 256, 8)
DECLARE_GRID(iq2_xs, 512, 8)
DECLARE_GRID(iq2_s, 1024, 8)
DECLARE_GRID(iq3_xxs, 256, 4)
DECLARE_GRID(iq3_s, 512, 4)
#pragma GCC visibility pop
