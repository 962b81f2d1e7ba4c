/* Rows of binary32 to and from the other float formats. */
#pragma once

#include "format/format.h"
#include "simd/simd.h"

/* Rounded to nearest even, in the low half of each lane. */
INLINE words round_to_half(floats values)
{
    words size = (words)magnitude(values);
    words normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    words subnormal = (words)((floats)size + 0.5F) - (words)splat_float(0.5F);
    words finite = choose((ints)size < 113 << 23, subnormal, smaller_ints(normal, splat(0x7c00)));
    return finite | ((words)values >> 16 & 0x8000);
}

INLINE void store_as(void *to, cpumoe_format format, floats values)
{
    ints is_nan = (ints)magnitude(values) > 0x7f800000;
    words bits = choose(is_nan, splat(0x7fc00000), (words)values);

    if (format == CPUMOE_F32)
        store_words(to, bits);
    else if (format == CPUMOE_BF16)
        store_halfwords(to, (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
    else
        store_halfwords(to, choose(is_nan, splat(0x7e00), round_to_half(values)));
}

INLINE floats load_as(const void *from, cpumoe_format format)
{
    if (format == CPUMOE_F32)
        return (floats)load_words(from);
    if (format == CPUMOE_BF16)
        return (floats)(load_halfwords(from) << 16);
    return load_halves(from);
}

/* The float in the first bytes of each lane. */
INLINE floats float_in_word(words stored, cpumoe_format format)
{
    if (format == CPUMOE_F16)
        return half_to_float(stored);
    return (floats)(format == CPUMOE_BF16 ? stored << 16 : stored);
}

/* The last `count` floats of a row, fewer than LANES, padded with zeros. */
INLINE floats load_rest(const void *from, cpumoe_format format, size_t count)
{
    uint8_t padded[VECTOR_BYTES] = {0};

    memcpy(padded, from, count * float_bytes(format));
    return load_as(padded, format);
}

/* Converts `count` values, and multiplies each by `factor`. One of the two formats must be F32. */
INLINE void convert_row(void *to, cpumoe_format to_format, const void *from,
                        cpumoe_format from_format, size_t count, float factor)
{
    uint8_t *out = to;
    const uint8_t *in = from;

    for (; count >= LANES; count -= LANES) {
        store_as(out, to_format, load_as(in, from_format) * factor);
        out += LANES * float_bytes(to_format);
        in += LANES * float_bytes(from_format);
    }
    if (count) {
        uint8_t rest[VECTOR_BYTES];
        store_as(rest, to_format, load_rest(in, from_format, count) * factor);
        memcpy(out, rest, count * float_bytes(to_format));
    }
}
