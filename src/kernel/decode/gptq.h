/* GPTQ int4: a stored row has, for each of our rows, a word of eight nibbles in order. The planes
 * have a float scale and a nibble of zero for each scale group. weight = scale * code - scale *
 * zero */
#pragma once

#include "kernel/decoder.h"

static const scheme gptq_scheme = {
    .largest = 15, .scale_every = 32, .offset = true, .interleave = 2};

INLINE void gptq_decode(const row_tile tiles[2], size_t word, words codes[2])
{
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        const words packed = load_words(tiles[i].at + word / 2 * tiles[i].stride);
        codes[i] = word % 2 ? high_nibbles(packed) : low_nibbles(packed);
    }
}
