/* Grid look-ups by byte permutes, 64 at a time: see grid.h for the contract. */
#pragma once

#include "format/grids.h"

#define OWN_GRID_LOOK_UP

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

/* Four fields of `bits` bits, from bit `first` of each lane on, a byte each: doubled, plus one. */
INLINE words unpack_fields(words packed, int first, int bits)
{
    uint64_t shifts = (first + 63) * 0x01010101U + bits * 0x03020100U;
    native both_lanes = _mm512_set1_epi64((int64_t)(shifts | (shifts + 0x20202020) << 32));
    return ((words)_mm512_multishift_epi64_epi8(both_lanes, (native)packed) &
            splat_byte((2 << bits) - 1)) |
           splat_byte(1);
}

typedef struct {
    words low, high;
} grid_indices;

INLINE void index_grid(grid_indices *indices, words low, words high)
{
    *indices = (grid_indices){low, high};
}

INLINE void look_up_grid(const grid *table, const grid_indices *indices, words *levels)
{
    words first = look_up_plane(table->planes[0], table->entries, indices->low, indices->high);
    words second = look_up_plane(table->planes[1], table->entries, indices->low, indices->high);

    if (table->width == 8) {
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            levels[2 * i] = unpack_fields(first, 8 * (int)i, 2);
            levels[2 * i + 1] = unpack_fields(second, 8 * (int)i, 2);
        }
    } else {
        ints low_bytes = (ints)splat(0x00ff00ff);
        words entries[2] = {choose(low_bytes, first, second << 8),
                            choose(low_bytes, first >> 8, second)};
        UNROLL
        for (int i = 0; i < 4; i++)
            levels[i] = unpack_fields(entries[i % 2], 16 * (i / 2), 4);
    }
}
