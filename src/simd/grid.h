/* Grid look-ups for the i-quants.
 *
 * look_up_grid finds four entries for each lane. Entry i has byte i of `low` as the low eight bits
 * of its index, and byte i of `high` as the rest. Their levels come back in order, a byte each:
 * as many words as the grid is wide. */
#pragma once

#include "format/grids.h"
#include "simd/simd.h"

#if !defined(OWN_GRID_LOOK_UP)
INLINE void look_up_grid(const grid *table, words low, words high, words *levels)
{
    /* Entries 0 and 2 of each lane, then entries 1 and 3. */
    _Alignas(VECTOR_BYTES) uint16_t indices[2][2 * LANES];

    store_words(indices[0], (low & 0x00ff00ff) | (high & 0x00ff00ff) << 8);
    store_words(indices[1], (low >> 8 & 0x00ff00ff) | (high & 0xff00ff00));
    /* Loading the indices is much cheaper than extracting them from registers. */
    __asm__("" : "+m"(indices));

    UNROLL
    for (size_t i = 0; i < 4; i++) {
        if (table->width == 8)
            gather_pairs(table->levels, &indices[i % 2][i / 2], &levels[2 * i]);
        else
            levels[i] = gather_words(table->levels, &indices[i % 2][i / 2]);
    }
}
#endif
