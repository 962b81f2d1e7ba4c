/* The product of float weights with 16 lanes, where a vector runs along one row.
 *
 * A vector is then a whole cache line, so weights are multiplied straight from the file, with no
 * shuffle and no panel. A patch is four rows by up to six tokens, over all the columns. Each lane
 * is a chain of its own, and the 16 chains of an output are added at the end:
 *
 *                      lanes 0-3     lanes 4-7     ...
 *     sums[t][j]       chains 0-3    chains 4-7    ...    of row j
 *     joined[t][i]     rows 0-3      rows 0-3      ...    of the tile's quarter i, a quad's sum
 * each
 *
 * That order depends on the vector's width, so routers keep to float_product.h. */
#pragma once

#include "kernel/float_scheme.h"
#include "kernel/fp8_scales.h"

enum { ALONG_ROWS = 4, ALONG_TOKENS = 6 };

typedef struct {
    words (*load)(const void *at); /* the weights that meet one vector of inputs */
    size_t load_columns, weight_bytes;
    accumulator accumulate;
    bool scaled; /* as FP8 is: each scale group's sums are multiplied by its scale */
} along_scheme;

/* Four rows, and what is needed to go along them. */
typedef struct {
    row_tile rows;
    size_t loads;      /* whole ones in a row */
    row_tile ends;     /* a copy of any bytes after those, padded with zeros */
    uintptr_t ahead;   /* the next byte to prefetch, in the first of the four rows that follow */
    size_t ahead_pace; /* how far that moves with each load */
    bool in_order;     /* it goes through all four as one stream, rather than along the first */
    const scale_planes *planes;
    const uint8_t *scales[ALONG_ROWS];
} along_rows;

typedef struct {
    const uint8_t *inputs[ALONG_TOKENS];
    floats sums[ALONG_TOKENS][ALONG_ROWS];
} along_patch;

INLINE void clear_sums(floats sums[ALONG_ROWS])
{
    sums[0] = sums[1] = sums[2] = sums[3] = splat_float(0);
}

/* Adds the products of load number `load`, whose weights are at `rows`. */
INLINE void accumulate_along(along_scheme format, along_patch *patch, size_t tokens, row_tile rows,
                             size_t load)
{
    words weights[ALONG_ROWS];

    UNROLL
    for (size_t j = 0; j < ALONG_ROWS; j++)
        weights[j] = pin(format.load(rows.at + j * rows.stride));
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        const words inputs = pin(load_words(patch->inputs[t] + load * VECTOR_BYTES));

        UNROLL
        for (size_t j = 0; j < ALONG_ROWS; j++)
            patch->sums[t][j] = format.accumulate(patch->sums[t][j], weights[j], inputs);
    }
}

/* FP8 always takes the second way, as the branch would cost it 3%. With `in_order` it still gets
 * the quicker pace, a new line with each load, which saves a tenth on Zen 5. */
INLINE void prefetch_next_rows(along_scheme format, const along_rows *four)
{
    if (four->in_order && !format.scaled) {
        prefetch_twice(four->ahead, ALONG_ROWS * format.load_columns * format.weight_bytes);
        return;
    }
    UNROLL
    for (size_t j = 0; j < ALONG_ROWS; j++)
        prefetch_far(four->ahead + j * four->rows.stride);
}

/* Sets the sums to those of the loads from `first` up to `end`, or to the rows' end. */
INLINE void sum_along(along_scheme format, along_patch *patch, size_t tokens, along_rows *four,
                      size_t first, size_t end)
{
    UNROLL
    for (size_t t = 0; t < tokens; t++)
        clear_sums(patch->sums[t]);
    NO_UNROLL
    for (size_t load = first; load < size_min(end, four->loads); load++) {
        prefetch_next_rows(format, four);
        accumulate_along(format, patch, tokens, four->rows, load);
        four->rows.at += format.load_columns * format.weight_bytes;
        four->ahead += four->ahead_pace;
    }
    if (four->ends.at && end > four->loads)
        accumulate_along(format, patch, tokens, four->ends, four->loads);
}

/* The same over whole rows, a scale group at a time. */
INLINE void sum_scale_groups(along_scheme format, along_patch *patch, size_t tokens,
                             along_rows *four)
{
    const size_t each = ((size_t)1 << four->planes->column_shift) / format.load_columns;
    const size_t loads = four->loads + (four->ends.at != NULL);
    floats totals[ALONG_TOKENS][ALONG_ROWS];

    UNROLL
    for (size_t t = 0; t < tokens; t++)
        clear_sums(totals[t]);
    NO_UNROLL
    for (size_t first = 0, scale_group = 0; first < loads; first += each, scale_group++) {
        words scales[ALONG_ROWS];

        sum_along(format, patch, tokens, four, first, first + each);
        load_fp8_scales(four->scales, ALONG_ROWS, four->planes->scale_format, scale_group, scales);
        UNROLL
        for (size_t t = 0; t < tokens; t++) {
            UNROLL
            for (size_t j = 0; j < ALONG_ROWS; j++)
                totals[t][j] = format.accumulate(totals[t][j], scales[j], (words)patch->sums[t][j]);
        }
    }
    UNROLL
    for (size_t t = 0; t < tokens; t++) {
        UNROLL
        for (size_t j = 0; j < ALONG_ROWS; j++)
            patch->sums[t][j] = totals[t][j];
    }
}

/* `tokens` is a constant. The results go to joined[t][quarter]. */
INLINE void multiply_along(along_scheme format, along_rows four, const void *const *inputs,
                           size_t tokens, floats joined[][4], size_t quarter)
{
    along_patch patch;

    UNROLL
    for (size_t t = 0; t < tokens; t++)
        patch.inputs[t] = inputs[t];
    if (format.scaled)
        sum_scale_groups(format, &patch, tokens, &four);
    else
        sum_along(format, &patch, tokens, &four, 0, SIZE_MAX);
    UNROLL
    for (size_t t = 0; t < tokens; t++)
        joined[t][quarter] = join_chains(patch.sums[t]);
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
    const size_t loads = args->columns / format.load_columns;
    const size_t load_bytes = format.load_columns * format.weight_bytes;
    const size_t rest = args->columns % format.load_columns * format.weight_bytes;
    const size_t patches = divide_up(args->tokens, ALONG_TOKENS);
    const size_t fewest = args->tokens / patches, larger_patches = args->tokens % patches;
    uint8_t ends[ALONG_ROWS][VECTOR_BYTES] = {{0}};
    floats joined[MOST_TOKENS][4];
    /* With more tokens, more prefetches only slow the arithmetic. */
    const bool in_order = args->adjacent && args->tokens < TOKENS_THAT_HIDE_READING;
    /* The patches share the prefetching of the next four rows. */
    along_rows four = {.loads = loads,
                       .ends = {rest ? ends[0] : NULL, VECTOR_BYTES},
                       .ahead_pace = divide_up((in_order ? ALONG_ROWS : 1) * load_bytes, patches),
                       .in_order = in_order,
                       .planes = args->planes};

    for (size_t row = 0; row < args->rows; row += ALONG_ROWS) {
        four.rows = (row_tile){args->weights + row * args->row_stride, args->row_stride};
        four.ahead = row + ALONG_ROWS < args->rows
                         ? (uintptr_t)four.rows.at + ALONG_ROWS * args->row_stride
                         : (uintptr_t)args->next;
        for (size_t j = 0; rest && j < ALONG_ROWS; j++)
            memcpy(ends[j], four.rows.at + j * args->row_stride + loads * load_bytes, rest);
        UNROLL
        for (size_t j = 0; j < ALONG_ROWS; j++)
            four.scales[j] = format.scaled ? scales_of_row(args, row + j) : NULL;
        for (size_t patch = 0, token = 0; patch < patches; patch++) {
            const size_t count = fewest + (patch < larger_patches);

#define MULTIPLY(tokens) \
    multiply_along(format, four, args->inputs + token, tokens, joined + token, row / ALONG_ROWS % 4)
            WITH_CONSTANT(count, ALONG_TOKENS, MULTIPLY)
#undef MULTIPLY
            token += count;
            four.ahead += loads * four.ahead_pace;
        }
        for (size_t token = 0; (row + ALONG_ROWS) % LANES == 0 && token < args->tokens; token++)
            store_floats(tile_output(args, token, row / LANES), join_quads(joined[token]));
    }
}
