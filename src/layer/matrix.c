#include "layer/matrix.h"

#include "base/error.h"
#include "format/format.h"

#include <string.h>

cpumoe_status cm_check_expert_count(size_t experts, cpumoe_error *error)
{
    if (!experts || experts > MOST_EXPERTS)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "experts is %zu; expected 1 to %d", experts,
                    MOST_EXPERTS);
    return CPUMOE_OK;
}

static cpumoe_status check_shape(matrix *bound, const char *name, cpumoe_error *error)
{
    const cpumoe_matrix *is = &bound->is;

    bound->format = cpumoe_format_describe(is->format);
    if (!bound->format)
        return FAIL(error, CPUMOE_UNSUPPORTED, "%s: unknown format %d", name, (int)is->format);
    if (!is->rows || !is->columns || is->rows > LONGEST_SIDE || is->columns > LONGEST_SIDE)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: %zu rows of %zu; expected 1 to %d of each",
                    name, is->rows, is->columns, LONGEST_SIDE);
    if (is->columns % bound->format->block_weights)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%s: rows of %zu are not a multiple of %zu, the block size of %s", name,
                    is->columns, bound->format->block_weights, bound->format->name);
    if (is->bias && !is_float_format(is->bias_format))
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: the bias must be F32, F16 or BF16", name);
    return CPUMOE_OK;
}

static cpumoe_status check_memory(matrix *bound, const char *name, size_t experts,
                                  cpumoe_error *error)
{
    cpumoe_matrix *is = &bound->is;
    const size_t length = row_bytes(bound->format, is->columns);

    if (!is->row_stride)
        is->row_stride = length;
    if (!is->expert_stride)
        is->expert_stride = size_multiply(is->rows, is->row_stride);
    if (!is->bias_stride)
        is->bias_stride = is->rows * float_bytes(is->bias_format);

    if (is->row_stride < length)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: row_stride is %zu, but a row takes %zu bytes",
                    name, is->row_stride, length);
    if (size_add(size_multiply(experts, size_max(is->expert_stride, is->bias_stride)),
                 size_multiply(is->rows, is->row_stride)) > PTRDIFF_MAX)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: its strides span more than all memory", name);
    if (!is->data == !is->expert_data)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: set one of data and expert_data", name);
    for (size_t i = 0; is->expert_data && i < experts; i++)
        if (!is->expert_data[i])
            return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: expert_data[%zu] is NULL", name, i);
    return CPUMOE_OK;
}

cpumoe_status cm_bind_matrix(matrix *bound, const cpumoe_context *context,
                             const cpumoe_matrix *given, const char *name, size_t experts,
                             bool exact, cpumoe_error *error)
{
    TRY(cm_read_descriptor(&bound->is, sizeof bound->is, given, name, error));
    TRY(check_shape(bound, name, error));
    TRY(check_memory(bound, name, experts, error));

    const kernel_table *kernels = &context->kernels;
    const size_t index = cm_format_index(bound->is.format);
    bound->kernel =
        exact && index < FLOAT_FORMAT_COUNT ? &kernels->exact[index] : &kernels->products[index];
    bound->few_tokens = &kernels->few_tokens[index];
    return CPUMOE_OK;
}

/* Rows that don't fill a tile, which happens only at the end of a matrix. The tile moves back over
 * rows already done, or in a matrix too small for that, holds one row in every lane. */
static void multiply_last_rows(const product_kernel *kernel, slab rows, product job)
{
    float tile[MOST_TOKENS][WIDEST_TILE];
    float *const results = job.output;
    const size_t stride = job.output_stride, end = rows.first + rows.count;
    const bool overlap = end >= kernel->tile_rows;
    const size_t taken = overlap ? rows.count : 1;

    job.rows = kernel->tile_rows;
    job.row_stride = overlap ? job.row_stride : 0;
    job.output = (float *)tile;
    job.output_stride = WIDEST_TILE;
    for (size_t done = 0; done < rows.count; done += taken) {
        job.weights = slab_weights(
            (slab){rows.of, rows.expert, overlap ? end - job.rows : rows.first + done, 0});
        kernel->run(&job);
        for (size_t t = 0; t < job.tokens; t++)
            memcpy(results + t * stride + done, &tile[t][job.rows - taken], taken * sizeof(float));
    }
}

static void scale_and_bias(const row_kernels *kernels, slab rows, const token_chunk *tokens,
                           float *results)
{
    const cpumoe_matrix *is = &rows.of->is;
    const size_t stride = padded_rows(rows.count);
    const float scale = is->scale ? is->scale[rows.expert] : 1;
    float bias[MOST_ROWS];

    if (is->bias) {
        const uint8_t *experts = (const uint8_t *)is->bias + rows.expert * is->bias_stride;
        kernels->widen(bias, experts + rows.first * float_bytes(is->bias_format), is->bias_format,
                       rows.count);
        memset(bias + rows.count, 0, (stride - rows.count) * sizeof(float));
    }
    for (size_t t = 0; t < tokens->count; t++)
        kernels->scale_and_shift(results + t * stride,
                                 tokens->factors ? scale * tokens->factors[t] : scale,
                                 is->bias ? bias : NULL, stride);
}

void cm_multiply(const cpumoe_context *context, slab rows, const token_chunk *tokens,
                 float *results, slab next, worker *self)
{
    const matrix *weights = rows.of;
    const product_kernel *kernel =
        tokens->count < weights->kernel->fewest_tokens ? weights->few_tokens : weights->kernel;
    product job = {.weights = slab_weights(rows),
                   .row_stride = weights->is.row_stride,
                   .rows = rows.count & -(size_t)kernel->tile_rows,
                   .columns = weights->is.columns,
                   .next = slab_weights(next),
                   .next_bytes = next.count * next.of->is.row_stride,
                   .inputs = tokens->inputs,
                   .tokens = tokens->count,
                   .output = results,
                   .output_stride = padded_rows(rows.count)};

    self->rungs |= 1U << kernel->rung;
    for (size_t t = 0; rows.count < job.output_stride && t < job.tokens; t++)
        memset(results + t * job.output_stride + rows.count, 0,
               (job.output_stride - rows.count) * sizeof(float));
    if (job.rows)
        kernel->run(&job);
    if (job.rows < rows.count) {
        job.output += job.rows;
        multiply_last_rows(
            kernel, (slab){weights, rows.expert, rows.first + job.rows, rows.count - job.rows},
            job);
    }
    if (weights->is.scale || weights->is.bias || tokens->factors)
        scale_and_bias(&context->kernels.rows, rows, tokens, results);
}
