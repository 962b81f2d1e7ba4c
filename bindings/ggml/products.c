#include "bindings/ggml/products.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

static bool experts_only;

cpumoe_status read_what_to_take(cpumoe_error *error)
{
    const char *wanted = getenv("CPUMOE_TAKE");

    experts_only = wanted && strcmp(wanted, "experts") == 0;
    if (wanted && *wanted && !experts_only && strcmp(wanted, "all") != 0)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "CPUMOE_TAKE is \"%s\"; expected all or experts",
                    wanted);
    return CPUMOE_OK;
}

size_t rows_of(const tensor *values)
{
    return (size_t)(values->shape[1] * values->shape[2] * values->shape[3]);
}

size_t row_stride_of(const tensor *values)
{
    const size_t block_bytes = host.ggml_type_size(values->type);
    const size_t row_bytes =
        block_bytes * (size_t)(values->shape[0] / host.ggml_blck_size(values->type));
    size_t stride = 0, rows = 1;

    for (int axis = 1; axis < 4; axis++) {
        if (values->shape[axis] == 1)
            continue;
        if (rows == 1)
            stride = values->strides[axis];
        if (values->strides[axis] != rows * stride || stride < row_bytes)
            return 0;
        rows *= (size_t)values->shape[axis];
    }
    return values->strides[0] != block_bytes ? 0 : stride ? stride : row_bytes;
}

static host_buffer *buffer_of(const tensor *values)
{
    return values->view_of ? values->view_of->buffer : values->buffer;
}

bool is_weight(const tensor *values)
{
    return buffer_of(values) &&
           host.ggml_backend_buffer_get_usage(buffer_of(values)) == USAGE_WEIGHTS;
}

/* Two of a product's parameters ask for a least precision, of the sums and of the input. We can
 * ignore them. They are meant for GPUs that would use 16 bits, while our sums and scales have 32,
 * and we quantize inputs just where the host's CPU backend does. Any other parameter may change
 * what the product means, as the hint of a Hadamard matrix does. */
static bool has_known_parameters(const tensor *product)
{
    enum { PRECISION_OF_SUMS = 0, PRECISION_OF_INPUT = 3 };

    for (size_t i = 0; i < COUNT_OF(product->parameters); i++)
        if (product->parameters[i].integer && i != PRECISION_OF_SUMS && i != PRECISION_OF_INPUT)
            return false;
    return true;
}

static bool is_within_limits(const tensor *weights)
{
    return weights->shape[0] <= 1 << 24 && weights->shape[1] <= 1 << 24 &&
           weights->shape[2] <= 1 << 16 && weights->shape[3] == 1;
}

static bool has_plain_operands(const tensor *product)
{
    const tensor *input = product->sources[1], *ids = product->sources[2];
    const cpumoe_format_info *format = format_of(input);
    const bool floats = format && (format->format == CPUMOE_F32 || format->format == CPUMOE_F16 ||
                                   format->format == CPUMOE_BF16);

    if (!floats || !row_stride_of(input) || product->type != TYPE_F32 || !row_stride_of(product))
        return false;
    return is(product, OP_MUL_MAT)
               ? !ids
               : ids->type == TYPE_I32 && row_stride_of(ids) && ids->shape[0] <= 1 << 16 &&
                     (input->shape[1] == 1 || input->shape[1] == ids->shape[0]) &&
                     !product->sources[3];
}

const char *reason_to_leave(const tensor *product)
{
    const tensor *weights = product->sources[0];
    const bool dense = is(product, OP_MUL_MAT);

    if (dense && experts_only)
        return "CPUMOE_TAKE is experts";
    if (!format_of(weights))
        return "cpumoe lacks the format";
    if (dense && weights->shape[2] > 1)
        return "each head has a small matrix of its own";
    if (!is_within_limits(weights) || !row_stride_of(weights))
        return "the shape is beyond cpumoe's limits";
    if (!has_known_parameters(product))
        return "the product has a parameter that cpumoe doesn't know";
    if (!has_plain_operands(product))
        return "the input isn't evenly spaced rows of floats";
    return NULL;
}

bool is_our_product(const tensor *node)
{
    return is_product(node) && is_weight(node->sources[0]) &&
           host.ggml_backend_buffer_is_host(buffer_of(node->sources[0])) && !reason_to_leave(node);
}

/* During loading, the weight has no data yet, and its buffer isn't yet marked as holding weights. A
 * buffer that repacks doesn't count as the host's plain memory. */
bool would_be_repacked(const tensor *node)
{
    const tensor *weights = node->sources[0];

    return is_product(node) && weights->buffer && !weights->data && !is_weight(weights) &&
           !host.ggml_backend_buffer_is_host(weights->buffer) && !reason_to_leave(node);
}

cpumoe_matrix matrix_of(const tensor *product)
{
    const tensor *weights = product->sources[0];

    return (cpumoe_matrix){.size = sizeof(cpumoe_matrix),
                           .rows = (size_t)weights->shape[1],
                           .columns = (size_t)weights->shape[0],
                           .format = format_of(weights)->format,
                           .data = weights->data,
                           .row_stride = weights->strides[1],
                           .expert_stride = weights->strides[2]};
}

cpumoe_batch batch_of(const tensor *product, const tensor *output)
{
    const tensor *input = product->sources[1], *ids = product->sources[2];

    return (cpumoe_batch){.size = sizeof(cpumoe_batch),
                          .tokens = rows_of(ids ? ids : input),
                          .input = input->data,
                          .input_stride = row_stride_of(input),
                          .input_format = format_of(input)->format,
                          .output = output->data,
                          .output_stride = row_stride_of(output),
                          .slots = ids ? (size_t)ids->shape[0] : 0,
                          .ids = ids ? ids->data : NULL,
                          .ids_stride = ids ? row_stride_of(ids) : 0};
}
