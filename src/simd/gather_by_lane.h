/* Table look-ups for vectors of four lanes, left to the compiler. */
#pragma once

#include "simd/vector.h"

INLINE words gather_words(const void *table, const uint32_t *indices, int half)
{
    uint32_t found[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        memcpy(&found[i], (const uint8_t *)table + (size_t)4 * index_in(indices[i], half), 4);
    return (words){found[0], found[1], found[2], found[3]};
}

#if !defined(OWN_GATHER_PAIRS)
INLINE void gather_pairs(const void *table, const uint32_t *indices, int half, words pair[2])
{
    typedef uint64_t doublewords __attribute__((vector_size(16)));
    uint64_t found[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        memcpy(&found[i], (const uint8_t *)table + (size_t)8 * index_in(indices[i], half), 8);
    words a = (words)(doublewords){found[0], found[1]};
    words b = (words)(doublewords){found[2], found[3]};
    pair[0] = (words){a[0], a[2], b[0], b[2]};
    pair[1] = (words){a[1], a[3], b[1], b[3]};
}
#endif
