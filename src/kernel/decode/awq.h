/* AWQ int4: a stored row is one of our columns, with a word for every eight of our rows. The planes
 * have a float scale and a nibble of zero for each scale group. weight = scale * code - scale *
 * zero
 *
 * The decoder reads a strip that strips.h has turned, where two tiles share each word. */
#pragma once

#include "kernel/decoder.h"

static const scheme awq_scheme = {.largest = 15, .scale_every = 32, .offset = true};

INLINE void awq_decode(const row_tile tiles[2], size_t word, words codes[2])
{
    const words packed = load_words(tiles[0].at + word * tiles[0].stride);

    codes[0] = low_nibbles(packed);
    codes[1] = high_nibbles(packed);
}
