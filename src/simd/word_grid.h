/* Grid look-ups by permutes of 16-bit entries, 32 at a time, for AVX-512 without VBMI: see grid.h
 * for the contract. */
#pragma once

#include "format/grids.h"

#define OWN_GRID_LOOK_UP

/* 16-bit indices: entries 0 and 2 of each lane, then entries 1 and 3. */
typedef struct {
    _Alignas(VECTOR_BYTES) uint32_t entries[2][LANES];
} grid_indices;

INLINE void index_grid(grid_indices *indices, words low, words high)
{
    const ints low_bytes = (ints)splat(0x00ff00ff);

    store_words(indices->entries[0], choose(low_bytes, low, high << 8));
    store_words(indices->entries[1], choose(low_bytes, low >> 8, high));
}

/* One permute covers 64 entries, and a tree of blends chooses by the index's upper bits. */
INLINE words look_up_entries(const grid *table, words indices)
{
    native found[16];

    UNROLL
    for (size_t i = 0; i < (size_t)table->entries / 64; i++)
        found[i] =
            _mm512_permutex2var_epi16((native)load_words(table->packed + 64 * i), (native)indices,
                                      (native)load_words(table->packed + 64 * i + 32));
    UNROLL
    for (int bit = 0; bit < __builtin_ctz(table->entries / 64); bit++) {
        const __mmask32 upper =
            _mm512_test_epi16_mask((native)indices, _mm512_set1_epi16((short)(64 << bit)));

        UNROLL
        for (size_t i = 0; i < 8; i++)
            if (i < (size_t)table->entries / 128 >> bit)
                found[i] = _mm512_mask_blend_epi16(upper, found[2 * i], found[2 * i + 1]);
    }
    return (words)found[0];
}

/* The four 2-bit levels in byte `index` of each lane. Each gets a byte, in which it is moved to the
 * low nibble, and a table does the rest. */
INLINE words unpack_byte(words entries, uint32_t index)
{
    static const uint8_t doubled_plus_one[16] = {1, 3, 5, 7, 3, 0, 0, 0, 5, 0, 0, 0, 7};
    const words copies = shuffle_bytes(entries, within_lane(index * 0x01010101U));
    const words nibbles =
        (words)_mm512_mask_srli_epi16((native)copies, 0xaaaaaaaa, (native)copies, 4);

    return shuffle_bytes(broadcast_quad(doubled_plus_one), nibbles & 0x0c030c03);
}

/* The four 4-bit levels in each half of each lane. */
INLINE void unpack_halves(words entries, words *low, words *high)
{
    const words even = (entries << 1 & splat_byte(0x1e)) | splat_byte(1);
    const words odd = (entries >> 3 & splat_byte(0x1e)) | splat_byte(1);
    const ints low_half = (ints)splat(0xffff);
    const words order = within_lane(0x03010200);

    *low = shuffle_bytes(choose(low_half, even, odd << 16), order);
    *high = shuffle_bytes(choose(low_half, even >> 16, odd), order);
}

INLINE void look_up_grid(const grid *table, const grid_indices *indices, words *levels)
{
    UNROLL
    for (size_t odd = 0; odd < 2; odd++) {
        /* The largest grid would take 32 permutes, and loads are faster than that. */
        if (table->entries > 1024) {
            gather_pairs(table->levels, indices->entries[odd], 0, &levels[2 * odd]);
            gather_pairs(table->levels, indices->entries[odd], 1, &levels[2 * odd + 4]);
            continue;
        }

        const words entries = look_up_entries(table, load_words(indices->entries[odd]));
        if (table->width == 4)
            unpack_halves(entries, &levels[odd], &levels[odd + 2]);
        UNROLL
        for (uint32_t i = 0; i < 4; i++)
            if (table->width == 8)
                levels[2 * odd + i / 2 * 4 + i % 2] = unpack_byte(entries, i);
    }
}
