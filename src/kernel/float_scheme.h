/* How a float format describes itself to the two paths of float_product.h. Both multiply a tile's
 * four vectors by one quad of inputs at a time, which is 16 bytes repeated across a vector. */
#pragma once

#include "base/sizes.h"
#include "kernel/constant_count.h"
#include "kernel/prefetch.h"

typedef struct float_panel float_panel;

typedef floats (*accumulator)(floats sums, words weights, words inputs);

/* Adds the panel's products with 1 to `patch_tokens` tokens to their sums. */
typedef void (*panel_multiplier)(float_panel *panel, const void *const *inputs, size_t tokens,
                                 floats (*sums)[4]);

typedef struct {
    size_t weight_bytes;
    size_t input_quads; /* how many meet 16 bytes of a row */
    void (*load)(const uint8_t *at, size_t stride, words *weights); /* like load_quads */
    accumulator accumulate;
    panel_multiplier multiply;
    size_t patch_tokens, direct_tokens;
} float_scheme;

INLINE floats accumulate_fused(floats sums, words weights, words inputs)
{
    return multiply_add((floats)weights, (floats)inputs, sums);
}

/* Lane j of each quad gets the sum of that quad's four chains in sums[j]. */
INLINE floats join_chains(const floats sums[4])
{
    words chains[4] = {(words)sums[0], (words)sums[1], (words)sums[2], (words)sums[3]};

    transpose_quads(chains);
    return ((floats)chains[0] + (floats)chains[1]) + ((floats)chains[2] + (floats)chains[3]);
}

INLINE void load_unchanged(const uint8_t *at, size_t stride, words *weights)
{
    weights[0] = load_quads(at, stride);
}

/* Vector j of a tile has rows j, j + 4, j + 8 and so on. */
INLINE void load_weights(float_scheme format, row_tile rows, size_t j, size_t offset,
                         words *weights)
{
    format.load(rows.at + j * rows.stride + offset, 4 * rows.stride, weights);
}

/* The last bytes of each row, where there are fewer than 16, padded with zeros. */
NO_INLINE row_tile pad_row_ends(uint8_t padded[LANES][16], row_tile rows, size_t length)
{
    memset(padded, 0, (size_t)LANES * 16);
    for (size_t i = 0; i < LANES; i++)
        memcpy(padded[i], rows.at + i * rows.stride + length / 16 * 16, length % 16);
    return (row_tile){(const uint8_t *)padded, 16};
}
