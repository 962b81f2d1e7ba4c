/* The operations that are the same instruction at every x86 width. The including header defines
 * the vector types `native` and `native_floats`, and X86(name) for an intrinsic of its width. */
#pragma once

INLINE words load_quads(const uint8_t *at, size_t stride);

INLINE void transpose_quads(words vectors[4])
{
    native low01 = X86(unpacklo_epi32)((native)vectors[0], (native)vectors[1]);
    native low23 = X86(unpacklo_epi32)((native)vectors[2], (native)vectors[3]);
    native high01 = X86(unpackhi_epi32)((native)vectors[0], (native)vectors[1]);
    native high23 = X86(unpackhi_epi32)((native)vectors[2], (native)vectors[3]);
    vectors[0] = (words)X86(unpacklo_epi64)(low01, low23);
    vectors[1] = (words)X86(unpackhi_epi64)(low01, low23);
    vectors[2] = (words)X86(unpacklo_epi64)(high01, high23);
    vectors[3] = (words)X86(unpackhi_epi64)(high01, high23);
}

INLINE words shuffle_bytes(words table, words indices)
{
    return (words)X86(shuffle_epi8)((native)table, (native)indices);
}

INLINE void interleave_bytes(words a, words b, words out[2])
{
    out[0] = (words)X86(unpacklo_epi8)((native)a, (native)b);
    out[1] = (words)X86(unpackhi_epi8)((native)a, (native)b);
}

/* pack_bytes within each quad. */
INLINE native pack_quads(const words vectors[4])
{
    native first = X86(packs_epi32)((native)(vectors[0] & 0xff), (native)(vectors[1] & 0xff));
    native second = X86(packs_epi32)((native)(vectors[2] & 0xff), (native)(vectors[3] & 0xff));
    return X86(packus_epi16)(first, second);
}

INLINE words pin(words value)
{
    __asm__("" : "+v"(value));
    return value;
}

#if PAIRED_DOT
INLINE words dot(words sums, words codes, words inputs)
{
    return pin(
        (words)((halfwords)sums + (halfwords)X86(maddubs_epi16)((native)codes, (native)inputs)));
}
#endif

#if LANES < 16
INLINE words add_where(words codes, words bits, int first, int amount)
{
    words spread = shuffle_bytes(bits, within_lane(first / 8 * 0x01010101U));
    words wanted = splat(0x08040201U << first % 8);
    words mask = (words)((bytes)(spread & wanted) == (bytes)wanted);

    /* The mask is -1 where the bit is set. */
    return amount == 1 ? (words)((bytes)codes - (bytes)mask)
                       : add_bytes(codes, mask & splat_byte(amount));
}
#endif

#if PAIRED_DOT && LANES < 16
/* The instruction multiplies unsigned bytes by signed ones, and would saturate on codes above 128.
 * So the code gives its sign to the input, and its magnitude is the unsigned byte. */
INLINE words dot_wide(words sums, words codes, words inputs)
{
    return dot(sums, (words)X86(abs_epi8)((native)codes),
               (words)X86(sign_epi8)((native)inputs, (native)codes));
}
#elif !PAIRED_DOT
INLINE words dot(words sums, words codes, words inputs);

INLINE words dot_wide(words sums, words codes, words inputs)
{
    return dot(sums, codes, inputs);
}
#endif

INLINE words multiply_pairs(words a, words b)
{
    return (words)X86(madd_epi16)((native)a, (native)b);
}

INLINE void load_bfloat_quads(const uint8_t *at, size_t stride, words out[2])
{
    words packed = load_quads(at, stride);

    out[0] = (words)X86(unpacklo_epi16)((native)splat(0), (native)packed);
    out[1] = (words)X86(unpackhi_epi16)((native)splat(0), (native)packed);
}

INLINE floats larger(floats a, floats b)
{
    return (floats)X86(max_ps)((native_floats)a, (native_floats)b);
}

INLINE floats smaller(floats a, floats b)
{
    return (floats)X86(min_ps)((native_floats)a, (native_floats)b);
}

INLINE floats square_root(floats values)
{
    return (floats)X86(sqrt_ps)((native_floats)values);
}

INLINE float largest_of_four(__m128 values)
{
    values = _mm_max_ps(values, _mm_movehl_ps(values, values));
    return _mm_cvtss_f32(_mm_max_ss(values, _mm_shuffle_ps(values, values, 1)));
}

INLINE __m128i load_128(const void *at)
{
    return _mm_loadu_si128((const __m128i *)at);
}

/* The first two bytes of each of eight rows. It reads 16 of the first. */
INLINE __m128i load_eight_halfwords(row_tile rows)
{
    typedef uint16_t eight_halves __attribute__((vector_size(16)));
    eight_halves halves = (eight_halves)load_128(rows.at);

    UNROLL
    for (size_t i = 1; i < 8; i++) {
        uint16_t half;
        memcpy(&half, rows.at + i % 4 * rows.stride + i / 4 * 4 * rows.stride, sizeof half);
        halves[i] = half;
    }
    return (__m128i)halves;
}
