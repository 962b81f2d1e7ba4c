/* Vector types, and the operations that the compiler's vector extension gives on every rung.
 * The including header defines LANES. */
#pragma once

#include "base/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum {
    VECTOR_BYTES = 4 * LANES,
    QUADS = LANES / 4 /* a quad is four lanes: 16 bytes */
};

typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES)));
typedef float floats __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t halfwords __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES)));
typedef int8_t chars __attribute__((vector_size(VECTOR_BYTES)));

/* A position in a tile: lane i's row is at `at + i * stride`. */
typedef struct {
    const uint8_t *at;
    size_t stride;
} row_tile;

INLINE words splat(uint32_t word)
{
    return (words){0} + word;
}

INLINE words splat_byte(int byte)
{
    return splat((uint8_t)byte * 0x01010101U);
}

/* The four bytes at `at`, in every lane. */
INLINE words broadcast_word(const void *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return splat(word);
}

INLINE floats splat_float(float value)
{
    return (floats)broadcast_word(&value);
}

INLINE words load_words(const void *at)
{
    words vector;
    memcpy(&vector, at, sizeof vector);
    return vector;
}

INLINE void store_words(void *at, words vector)
{
    memcpy(at, &vector, sizeof vector);
}

INLINE floats load_floats(const float *at)
{
    return (floats)load_words(at);
}

INLINE void store_floats(float *at, floats vector)
{
    store_words(at, (words)vector);
}

/* Reads the lanes as signed. */
INLINE floats to_floats(words integers)
{
    return __builtin_convertvector((ints)integers, floats);
}

/* `mask` is the result of a comparison. */
INLINE words choose(ints mask, words if_set, words if_clear)
{
    return ((words)mask & if_set) | (~(words)mask & if_clear);
}

INLINE floats choose_floats(ints mask, floats if_set, floats if_clear)
{
    return (floats)choose(mask, (words)if_set, (words)if_clear);
}

INLINE floats magnitude(floats values)
{
    return (floats)((words)values & 0x7fffffff);
}

INLINE words add_bytes(words a, words b)
{
    return (words)((bytes)a + (bytes)b);
}

/* For shuffle_bytes: indices that pick, in each lane, that lane's own bytes named by `pattern`.
 * A byte of 0x80 gives zero. */
INLINE words within_lane(uint32_t pattern)
{
    static const uint32_t lane_starts[16] = {
        0, 0x04040404, 0x08080808, 0x0c0c0c0c, 0, 0x04040404, 0x08080808, 0x0c0c0c0c,
        0, 0x04040404, 0x08080808, 0x0c0c0c0c, 0, 0x04040404, 0x08080808, 0x0c0c0c0c};
    return load_words(lane_starts) + pattern;
}

/* half_to_float for CPUs that can't. No operand is subnormal, which would be slow. */
INLINE floats half_to_float_in_software(words halves)
{
    words exponent = halves & 0x7c00;
    words normal = ((halves & 0x7fff) << 13) + (112 << 23);
    words special = (words)(exponent == 0x7c00) & (112 << 23);
    floats subnormal = to_floats(halves & 0x3ff) * 0x1p-24F;
    return (floats)(choose(exponent == 0, (words)subnormal, normal + special) | (halves & 0x8000)
                                                                                    << 16);
}
