/* Grid look-ups by byte permutes, 64 at a time: see grid.h for the contract. */
#pragma once

#include "format/grids.h"
#include "simd/simd.h"

/* One permute covers 128 entries, and a tree of blends chooses by the index's upper bits. */
INLINE words look_up_plane(const uint8_t *plane, int entries, words low, words high)
{
    native found[16];

    UNROLL
    for (size_t i = 0; i < (size_t)entries / 128; i++)
        found[i] = _mm512_permutex2var_epi8((native)load_words(plane + 128 * i), (native)low,
                                            (native)load_words(plane + 128 * i + 64));
    UNROLL
    for (int bit = 0; bit < __builtin_ctz(entries / 128); bit++) {
        __mmask64 upper =
            bit == 0 ? _mm512_movepi8_mask((native)low)
                     : _mm512_test_epi8_mask((native)high, (native)splat_byte((1 << bit) / 2));
        UNROLL
        for (size_t i = 0; i < 8; i++)
            if (i < (size_t)entries / 256 >> bit)
                found[i] = _mm512_mask_blend_epi8(upper, found[2 * i], found[2 * i + 1]);
    }
    return (words)found[0];
}

typedef struct {
    words low, high;
} grid_indices;

INLINE void index_grid(const grid *table, grid_indices *indices, words low, words high)
{
    (void)table;
    *indices = (grid_indices){low, high};
}

INLINE void look_up_grid(const grid *table, const grid_indices *indices, words found[2])
{
    found[0] = look_up_plane(table->planes[0], table->entries, indices->low, indices->high);
    found[1] = look_up_plane(table->planes[1], table->entries, indices->low, indices->high);
    if (table->width == 8)
        weave_bytes(found[0], found[1], found);
}
