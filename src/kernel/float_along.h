/* The product of float weights with 16 lanes, where a vector runs along one row.
 *
 * A vector is then a whole cache line, so weights are multiplied straight from the file, with no
 * shuffle and no panel. A patch is four rows by up to six tokens, over all the columns. Each lane
 * is a chain of its own, and the 16 chains of an output are added at the end:
 *
 *                       lanes 0-3          lanes 4-7          lanes 8-11   lanes 12-15
 *     sums[t][j]        chains 0-3         chains 4-7         ...          ...           of row j
 *     joined[t][i]      rows 4i to 4i + 3: the sum of each row's chains in that quad
 *
 * That order depends on the vector's width, so routers keep to float_product.h. */
#pragma once

#include "kernel/convert.h"
#include "kernel/float_scheme.h"

enum { ALONG_ROWS = 4, ALONG_TOKENS = 6 };

typedef struct {
    cpumoe_format widened; /* as what load_as reads the weights; F32 leaves them as they are */
    size_t weight_bytes;   /* of one weight */
    size_t load_bytes;     /* of the weights that meet one vector of inputs */
    accumulator accumulate;
} along_scheme;

/* Four rows. Bytes past their last whole load are in a copy, padded with zeros. */
typedef struct {
    row_tile rows, ends;
    size_t loads;      /* whole ones in a row */
    uintptr_t ahead;   /* the next byte to prefetch, in the first of the four rows that follow */
    size_t ahead_pace; /* how far that moves with each load */
} along_rows;

/* Adds one load of each row, times each token's inputs at `offset`. */
INLINE void accumulate_along(along_scheme format, row_tile rows, const uint8_t *const *inputs,
                             size_t offset, size_t tokens, floats sums[][ALONG_ROWS])
{
    words weights[ALONG_ROWS];

    UNROLL
    for (size_t j = 0; j < ALONG_ROWS; j++)
        weights[j] = pin((words)load_as(rows.at + j * rows.stride, format.widened));
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        const words values = pin(load_words(inputs[t] + offset));

        UNROLL
        for (size_t j = 0; j < ALONG_ROWS; j++)
            sums[t][j] = format.accumulate(sums[t][j], weights[j], values);
    }
}

/* `tokens` is a constant. The results go to joined[t][quarter]. */
INLINE void multiply_along(along_scheme format, along_rows four, const void *const *given,
                           size_t tokens, floats joined[][4], size_t quarter)
{
    const uint8_t *inputs[ALONG_TOKENS];
    floats sums[ALONG_TOKENS][ALONG_ROWS];

    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        inputs[t] = given[t];
        sums[t][0] = sums[t][1] = sums[t][2] = sums[t][3] = splat_float(0);
    }
    NO_UNROLL
    for (size_t load = 0; load < four.loads; load++) {
        UNROLL
        for (size_t j = 0; j < ALONG_ROWS; j++)
            prefetch_far(four.ahead + j * four.rows.stride);
        accumulate_along(format, four.rows, inputs, load * VECTOR_BYTES, tokens, sums);
        four.rows.at += format.load_bytes;
        four.ahead += four.ahead_pace;
    }
    if (four.ends.at)
        accumulate_along(format, four.ends, inputs, four.loads * VECTOR_BYTES, tokens, sums);
    UNROLL
    for (size_t t = 0; t < tokens; t++)
        joined[t][quarter] = join_chains(sums[t]);
}

/* A tile's outputs for one token, in the order of the rows. */
INLINE floats join_quads(const floats joined[4])
{
    floats quads[4];

    UNROLL
    for (size_t i = 0; i < 4; i++)
        quads[i] = (floats)load_quads((const uint8_t *)joined + 16 * i, VECTOR_BYTES);
    return (quads[0] + quads[1]) + (quads[2] + quads[3]);
}

INLINE void product_along_rows(const product *args, along_scheme format)
{
    const size_t length = args->columns * format.weight_bytes, rest = length % format.load_bytes;
    const size_t patches = divide_up(args->tokens, ALONG_TOKENS);
    const size_t fewest = args->tokens / patches, larger_patches = args->tokens % patches;
    uint8_t ends[ALONG_ROWS][VECTOR_BYTES] = {{0}};
    floats joined[MOST_TOKENS][4];
    /* The patches share the prefetching of the next four rows. */
    along_rows four = {.ends = {rest ? ends[0] : NULL, VECTOR_BYTES},
                       .loads = length / format.load_bytes,
                       .ahead_pace = divide_up(format.load_bytes, patches)};

    for (size_t row = 0; row < args->rows; row += ALONG_ROWS) {
        four.rows = (row_tile){args->weights + row * args->row_stride, args->row_stride};
        four.ahead = row + ALONG_ROWS < args->rows
                         ? (uintptr_t)four.rows.at + ALONG_ROWS * args->row_stride
                         : (uintptr_t)args->next;
        for (size_t j = 0; rest && j < ALONG_ROWS; j++)
            memcpy(ends[j], four.rows.at + j * args->row_stride + length - rest, rest);
        for (size_t patch = 0, token = 0; patch < patches; patch++) {
            const size_t count = fewest + (patch < larger_patches);

#define MULTIPLY(tokens) \
    multiply_along(format, four, args->inputs + token, tokens, joined + token, row / ALONG_ROWS % 4)
            WITH_CONSTANT(count, ALONG_TOKENS, MULTIPLY)
#undef MULTIPLY
            token += count;
            four.ahead += four.loads * four.ahead_pace;
        }
        for (size_t token = 0; (row + ALONG_ROWS) % LANES == 0 && token < args->tokens; token++)
            store_floats(tile_output(args, token, row / LANES), join_quads(joined[token]));
    }
}
