/* GPTQ int8: a stored row has, for each of our rows, a word of four unsigned bytes. The planes have
 * a float scale and a byte of zero for each scale group.
 * weight = scale * (code - 128) + scale * (128 - zero) */
#pragma once

#include "kernel/decoder.h"

static const scheme gptq8_scheme = {.wide = true, .scale_every = 32, .offset = true};

INLINE void gptq8_decode(const row_tile tiles[2], size_t word, words codes[2])
{
    UNROLL
    for (size_t i = 0; i < 2; i++)
        codes[i] = wide_codes(less_128(load_words(tiles[i].at + word * tiles[i].stride)));
}
