/* AVX-512 operations that only the AMX kernels need, to make their operands. */
#pragma once

#include "simd/simd.h"

/* In each halfword, the two products of an unsigned code and a signed factor, added. */
INLINE words multiply_bytes(words codes, words factors)
{
    return (words)_mm512_maddubs_epi16((native)codes, (native)factors);
}

/* From the 16-bit values of the even and of the odd places: each place's high and low byte. */
INLINE void split_halfwords(words even, words odd, words *high, words *low)
{
    const native swap = (native)within_lane(0x02030001);
    const __mmask64 even_places = 0x5555555555555555;

    *high = (words)_mm512_mask_shuffle_epi8((native)odd, even_places, (native)even, swap);
    *low = (words)_mm512_mask_shuffle_epi8((native)even, ~even_places, (native)odd, swap);
}
