/* Looking up the grids of the IQ formats (format/grids.h), four entries for each lane at a time.
 *
 * index_grid takes the four indices: byte i of `low` is the low eight bits of index i, and byte i
 * of `high` is the rest. look_up_grid then gives the entries in two vectors:
 *
 *                                  byte 0         byte 1         byte 2         byte 3
 *     8 weights    found[0]        entry 0 low    entry 0 high   entry 1 low    entry 1 high
 *                  found[1]        entry 2 low    entry 2 high   entry 3 low    entry 3 high
 *     4 weights    found[0]        entry 0 low    entry 1 low    entry 2 low    entry 3 low
 *                  found[1]        entry 0 high   entry 1 high   entry 2 high   entry 3 high
 *
 * AVX-512 permutes all but the largest grid (PERMUTES_GRIDS). Other rungs load each entry, and
 * for a grid of 4 weights they do better with load_levels, whose results need no unpacking.
 *
 * Indexing is a call of its own so that a decoder can do it for a whole block first. Indices may go
 * through memory, and a look-up would stall on one that was only just stored. */
#pragma once

#include "format/grids.h"
#include "simd/simd.h"

#if defined(OWN_BYTE_PERMUTE) || defined(OWN_ENTRY_PERMUTE)
#define PERMUTES_GRIDS 1
#else
#define PERMUTES_GRIDS 0
enum { MOST_PERMUTED_ENTRIES = 0 };
#endif

#if defined(OWN_BYTE_PERMUTE)
enum { MOST_IN_BYTE_PLANES = MOST_PERMUTED_ENTRIES };
#else
enum { MOST_IN_BYTE_PLANES = 0 };
#define permute_bytes(entries, count, low, high) (low)
#endif

#if !defined(OWN_ENTRY_PERMUTE)
#define permute_entries(entries, count, indices) (indices)
#endif

/* The indices' low bytes and high bytes, for a grid of 256 entries that is loaded or one that is
 * permuted by bytes. Otherwise they are the 16-bit halves of both vectors. */
typedef struct {
    words pairs[2];
} grid_indices;

INLINE bool has_byte_indices(const grid *table)
{
    return !PERMUTES_GRIDS && table->entries == 256;
}

INLINE void index_grid(const grid *table, grid_indices *indices, words low, words high)
{
    if (table->entries <= MOST_IN_BYTE_PLANES)
        *indices = (grid_indices){{low, high}};
    else if (has_byte_indices(table))
        indices->pairs[0] = low;
    else
        weave_bytes(low, high, indices->pairs);
}

/* A lane's word of indices, in one load. Compilers would load each index by itself. */
INLINE size_t index_word(const words *indices, size_t lane)
{
    uint32_t word;

    memcpy(&word, (const uint8_t *)indices + 4 * lane, sizeof word);

    size_t widened = word;
    __asm__("" : "+r"(widened));
    return widened;
}

/* Index j of a lane. Loads are what limits a look-up, so only half of the indices get one of their
 * own, and the others are cut from a word. */
INLINE size_t index_at(const grid *table, const grid_indices *indices, size_t lane, size_t j)
{
    const size_t word = index_word(&indices->pairs[has_byte_indices(table) ? 0 : j / 2], lane);

    if (!has_byte_indices(table))
        return j % 2 ? word >> 16 : word & 0xffff;
    return j == 0 ? word & 0xff : j == 3 ? word >> 24 : ((const uint8_t *)indices)[4 * lane + j];
}

#if defined(JOINS_GRID_ENTRIES)
/* load_entries and load_levels as below, for a rung of one quad where loads into lanes wait for
 * each other. Entries are joined in general registers, and enter the vector 64 bits at a time. */
typedef uint64_t joined_entries __attribute__((vector_size(16)));

INLINE void load_entries(const grid *table, const grid_indices *indices, words found[2])
{
    UNROLL
    for (size_t half = 0; half < 2; half++) {
        uint64_t joined[2] = {0};

        UNROLL
        for (size_t i = 0; i < 8; i++) {
            const uint64_t entry = table->packed[index_at(table, indices, i / 2, 2 * half + i % 2)];
            joined[i / 4] |= entry << 16 * (i % 4);
        }
        found[half] = (words)(joined_entries){joined[0], joined[1]};
    }
}

INLINE words load_levels(const grid *table, const grid_indices *indices, size_t j)
{
    uint64_t joined[2] = {0};

    UNROLL
    for (size_t i = 0; i < 4; i++)
        joined[i / 2] |= (uint64_t)table->levels[index_at(table, indices, i, j)] << 32 * (i % 2);
    return (words)(joined_entries){joined[0], joined[1]};
}
#else
/* Loads the entries one at a time. Gather instructions are slower than this on AMD's CPUs, and on
 * those of Intel's that have the microcode against Downfall. */
INLINE void load_entries(const grid *table, const grid_indices *indices, words found[2])
{
    typedef uint16_t quad __attribute__((vector_size(16)));
    quad quads[2][QUADS];

    UNROLL
    for (size_t q = 0; q < QUADS; q++) {
        quad first = {0}, second = {0};

        UNROLL
        for (size_t i = 0; i < 4; i++) {
            first[2 * i] = table->packed[index_at(table, indices, 4 * q + i, 0)];
            first[2 * i + 1] = table->packed[index_at(table, indices, 4 * q + i, 1)];
            second[2 * i] = table->packed[index_at(table, indices, 4 * q + i, 2)];
            second[2 * i + 1] = table->packed[index_at(table, indices, 4 * q + i, 3)];
        }
        quads[0][q] = first;
        quads[1][q] = second;
    }
    found[0] = load_quads((const uint8_t *)quads[0], sizeof(quad));
    found[1] = load_quads((const uint8_t *)quads[1], sizeof(quad));
}

/* For a grid of 4 weights: entry j of each lane, with twice each level in a byte. */
INLINE words load_levels(const grid *table, const grid_indices *indices, size_t j)
{
    typedef uint32_t quad __attribute__((vector_size(16)));
    quad quads[QUADS];

    UNROLL
    for (size_t q = 0; q < QUADS; q++) {
        quad some = {table->levels[index_at(table, indices, 4 * q, j)]};

        UNROLL
        for (size_t i = 1; i < 4; i++)
            some[i] = table->levels[index_at(table, indices, 4 * q + i, j)];
        quads[q] = some;
    }
    return load_quads((const uint8_t *)quads, sizeof(quad));
}
#endif

INLINE void look_up_grid(const grid *table, const grid_indices *indices, words found[2])
{
    if (table->entries <= MOST_IN_BYTE_PLANES) {
        UNROLL
        for (size_t i = 0; i < 2; i++)
            found[i] = permute_bytes(table->planes[i], table->entries, indices->pairs[0],
                                     indices->pairs[1]);
        if (table->width == 8)
            weave_bytes(found[0], found[1], found);
        return;
    }
    if (table->entries <= MOST_PERMUTED_ENTRIES) {
        found[0] = permute_entries(table->packed, table->entries, indices->pairs[0]);
        found[1] = permute_entries(table->packed, table->entries, indices->pairs[1]);
    } else {
        load_entries(table, indices, found);
    }
    if (table->width == 4)
        unweave_bytes(found, &found[0], &found[1]);
}
