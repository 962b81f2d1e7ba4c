/* Multiplies a slab by tokens. A kernel does whole tiles of rows. This file finds their addresses,
 * sees to the rows that are left over, and applies the scale and the bias. */
#include "layer/matrix.h"

#include <string.h>

const float *cm_order_inputs(const matrix *reader, size_t expert, const float *values, float *spare)
{
    const size_t columns = reader->is.columns;

    if (!reader->is.column_order)
        return values;

    const uint32_t *order = reader->is.column_order + expert * columns;
    for (size_t k = 0; k < columns; k++)
        spare[k] = order[k] < columns ? values[order[k]] : 0;
    return spare;
}

/* Where the slab begins in one of its planes. NULL if it has no such plane. */
static const uint8_t *slab_address(slab rows, plane_kind kind)
{
    const cpumoe_matrix *is = &rows.of->is;
    const extent held = rows.of->extents[kind];

    if (!held.rows)
        return NULL;
    if (is->transposed)
        return row_address(plane_of(is, kind), rows.expert, 0) +
               rows.first * held.row_bytes / is->rows;
    return row_address(plane_of(is, kind), rows.expert,
                       kind == CODES    ? rows.first
                       : kind == SCALES ? rows.first / is->group_rows
                                        : rows.first * rows.of->layout.zero_bits / 32);
}

/* The exponent of the smallest power of two that is at least `side`. */
static uint8_t shift_for(size_t side)
{
    uint8_t shift = 0;

    while ((size_t)1 << shift < side)
        shift++;
    return shift;
}

/* F8_E4M3 has no scales. It runs on FP8's kernel, as one scale group whose scale is 1. */
static const float one = 1;
static const scale_planes unscaled = {
    .scales = (const uint8_t *)&one, .scale_format = CPUMOE_F32, .column_shift = 24};

static scale_planes planes_of(slab rows, bool repeat, slab next)
{
    const cpumoe_matrix *is = &rows.of->is;
    const size_t bits = rows.of->layout.zero_bits;

    return (scale_planes){.scales = slab_address(rows, SCALES),
                          .zeros = slab_address(rows, ZEROS),
                          .scale_stride = repeat ? 0 : is->group_scales.row_stride,
                          .zero_stride = is->group_zeros.row_stride,
                          .scales_end = row_address(is->group_scales, rows.expert, 0) +
                                        span_of(is->group_scales, rows.of->extents[SCALES]),
                          .next_scales = slab_address(next, SCALES),
                          .next_zeros = slab_address(next, ZEROS),
                          .scale_format = is->group_scale_format,
                          .column_shift = shift_for(is->group_columns),
                          .row_shift = shift_for(is->group_rows),
                          .add_to_words = is->zeros_borrow ? ones_in_word(bits) : 0,
                          .add_to_zeros = is->zeros_less_one && !is->zeros_borrow,
                          .rows_before = rows.first % is->group_rows,
                          .zeros_before = rows.first % (bits == 4 ? 8 : 4)};
}

/* Adds the slab's addresses to `args`, and calls the kernel. With `repeat`, every lane of the tile
 * reads the slab's first row. */
static void run_kernel(const product_kernel *kernel, slab rows, bool repeat, slab next,
                       product args)
{
    const cpumoe_matrix *is = &rows.of->is;
    scale_planes planes;

    args.weights = slab_address(rows, CODES);
    args.row_stride = repeat ? 0 : is->row_stride;
    args.rows = rows.count;
    args.next = slab_address(next, CODES);
    args.next_bytes = next.count * next.of->is.row_stride;
    args.planes = &unscaled;
    if (rows.of->layout.scales != SCALES_NONE) {
        planes = planes_of(rows, repeat, next);
        args.planes = &planes;
    }
    kernel->run(&args);
}

/* Multiplies rows that are too few to fill a tile. A whole tile that contains them is computed into
 * a buffer, and only their results are kept. If possible, it ends at their last row:
 *
 *     rows of the matrix   ... 9 10 11 12 13 14 15 16 17 18
 *     wanted                                       16 17 18
 *     a tile of 8                   11 12 13 14 15 16 17 18
 *
 * If the whole matrix is smaller than a tile, each row is computed alone, repeated in every
 * lane. */
static void multiply_last_rows(const product_kernel *kernel, slab rows, slab next, product args)
{
    float *const results = args.output;
    const size_t stride = args.output_stride, lanes = kernel->tile_rows;
    const bool overlap = rows.of->is.rows >= lanes;
    const size_t start = size_max(rows.first + rows.count, lanes) - lanes;
    const size_t taken = overlap ? rows.count : 1, skipped = overlap ? rows.first - start : 0;

    /* This takes up to 24 KiB for AWQ, but only 8 KiB beside the kernels that use much stack. */
    /* NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): a product has a token */
    float *const tile = __builtin_alloca(args.tokens * lanes * sizeof(float));

    args.output = tile;
    args.output_stride = lanes;
    for (size_t done = 0; done < rows.count; done += taken) {
        run_kernel(kernel, (slab){rows.of, rows.expert, overlap ? start : rows.first + done, lanes},
                   !overlap, next, args);
        for (size_t t = 0; t < args.tokens; t++)
            memcpy(results + t * stride + done, tile + t * lanes + skipped, taken * sizeof(float));
    }
}

static void scale_and_bias(const row_kernels *kernels, slab rows, const token_chunk *tokens,
                           float *results, size_t stride)
{
    const cpumoe_matrix *is = &rows.of->is;
    const size_t padded = padded_rows(rows.count);
    const float scale = is->scale ? is->scale[rows.expert] : 1;
    float bias[MOST_ROWS];

    if (is->bias) {
        const uint8_t *experts = (const uint8_t *)is->bias + rows.expert * is->bias_stride;
        kernels->widen(bias, experts + rows.first * float_bytes(is->bias_format), is->bias_format,
                       rows.count);
        memset(bias + rows.count, 0, (padded - rows.count) * sizeof(float));
    }
    for (size_t t = 0; t < tokens->count; t++)
        kernels->scale_and_shift(results + t * stride,
                                 tokens->factors ? scale * tokens->factors[t] : scale,
                                 is->bias ? bias : NULL, padded);
}

/* A kernel reads its rows as up to `streams` streams, at equal distances (kernel/walk.h). This
 * counts those that compete with the first one for sets of the first-level cache. */
static size_t rival_streams(size_t rows, size_t row_stride, size_t streams)
{
    enum { CACHE_WAY = 4096, NEAR = 256 };
    const size_t distance = rows / streams * row_stride;
    size_t rivals = 0;

    for (size_t i = 1; i < streams; i++)
        rivals += (i * distance + NEAR) % CACHE_WAY < 2 * NEAR;
    return rivals;
}

/* Round numbers of rows put the streams whole pages apart. They then all use the same few sets, and
 * push out each other's lines, which costs a tenth of the speed. So we leave a few rows for a
 * product of their own, and this returns how many the first one takes. */
static size_t rows_that_spread(const cpumoe_matrix *is, size_t rows, size_t tile_rows,
                               size_t tokens)
{
    /* Rows are left over in pairs of tiles, unless a wide kernel will take its tiles singly. */
    const size_t streams = tile_rows == WIDEST_TILE && tokens <= 4 ? tile_rows : 2 * tile_rows;
    size_t best = rows, fewest = streams;

    if (is->transposed || rows < 8 * streams)
        return rows;
    for (size_t taken = rows; taken + 4 * streams > rows && fewest > streams / 8 + 1;
         taken -= streams) {
        const size_t rivals = rival_streams(taken, is->row_stride, streams);

        if (rivals < fewest)
            best = taken, fewest = rivals;
    }
    return best;
}

static bool walks_adjacent_rows(const cpumoe_context *context, const matrix *weights,
                                const product_kernel *kernel, const token_chunk *tokens)
{
    return kernel->tile_rows == WIDEST_TILE && weights->layout.scales == SCALES_NONE &&
           (context->prefers_adjacent_rows ||
            (tokens->count >= TOKENS_THAT_HIDE_READING && !tokens->packed));
}

void cm_multiply(const cpumoe_context *context, slab rows, const token_chunk *tokens,
                 float *results, size_t stride, slab next)
{
    const matrix *weights = rows.of;
    const product_kernel *kernel =
        tokens->packed ? weights->kernel : kernel_for(weights, tokens->count);
    const size_t padding = padded_rows(rows.count) - rows.count;
    const size_t whole = rows.count & -(size_t)kernel->tile_rows;
    const bool adjacent = walks_adjacent_rows(context, weights, kernel, tokens);
    const size_t first =
        adjacent ? whole : rows_that_spread(&weights->is, whole, kernel->tile_rows, tokens->count);
    const slab second = {weights, rows.expert, rows.first + first, whole - first};
    product args = {.columns = weights->is.columns,
                    .inputs = tokens->inputs,
                    .tokens = tokens->count,
                    .output = results,
                    .output_stride = stride,
                    .adjacent = adjacent};

    /* The next slab will be split too, which moves the starts of the streams that we prefetch. */
    if (!adjacent)
        next.count = rows_that_spread(&next.of->is, next.count, kernel->tile_rows, tokens->count);
    for (size_t t = 0; padding && t < args.tokens; t++)
        memset(results + t * stride + rows.count, 0, padding * sizeof(float));
    if (first)
        run_kernel(kernel, (slab){weights, rows.expert, rows.first, first}, false,
                   second.count ? second : next, args);
    args.output = results + first;
    if (second.count)
        run_kernel(kernel, second, false, next, args);
    if (whole < rows.count) {
        args.output = results + whole;
        multiply_last_rows(kernel,
                           (slab){weights, rows.expert, rows.first + whole, rows.count - whole},
                           next, args);
    }
    if (weights->is.scale || weights->is.bias || tokens->factors)
        scale_and_bias(&context->kernels.rows, rows, tokens, results, stride);
}
