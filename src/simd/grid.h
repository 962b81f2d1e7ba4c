/* Grid look-ups for the i-quants, four entries for each lane at a time.
 *
 * index_grid: entry i has byte i of `low` as the low eight bits of its index, and byte i of `high`
 * as the rest. look_up_grid gives the entries' levels in order, a byte each: as many words as the
 * grid is wide. Level n comes as 2n + 1, which leaves room for a sign. Decoders index a whole block
 * first, as a look-up stalls on a fresh index. */
#pragma once

#include "format/grids.h"
#include "simd/simd.h"

#if !defined(OWN_GRID_LOOK_UP)
/* Entries 0 and 2 of each lane, then entries 1 and 3. */
typedef struct {
    _Alignas(VECTOR_BYTES) uint32_t entries[2][LANES];
} grid_indices;

INLINE void index_grid(grid_indices *indices, words low, words high)
{
    store_words(indices->entries[0], (low & 0x00ff00ff) | (high & 0x00ff00ff) << 8);
    store_words(indices->entries[1], (low >> 8 & 0x00ff00ff) | (high & 0xff00ff00));
}

INLINE void look_up_grid(const grid *table, const grid_indices *indices, words *levels)
{
    UNROLL
    for (size_t odd = 0; odd < 2; odd++) {
        uint32_t loaded[LANES];

        /* Loads bind this, so where the registers allow it, each brings in two indices. */
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++) {
            loaded[lane] = indices->entries[odd][lane];
            if (LANES <= 8)
                __asm__("" : "+r"(loaded[lane]));
        }
        UNROLL
        for (int half = 0; half < 2; half++) {
            const size_t entry = (size_t)2 * half + odd;
            if (table->width == 8)
                gather_pairs(table->levels, loaded, half, &levels[2 * entry]);
            else
                levels[entry] = gather_words(table->levels, loaded, half);
        }
    }
}
#endif
