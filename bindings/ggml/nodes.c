#include "bindings/ggml/nodes.h"

#include "base/compiler.h"

#include <string.h>
#include <strings.h>

bool is_view(const tensor *node)
{
    return is(node, "VIEW") || is(node, "RESHAPE") || is(node, "PERMUTE") || is(node, "TRANSPOSE");
}

static const cpumoe_format_info *format_of(const tensor *weights)
{
    const char *name = host.ggml_type_name(weights->type);

    for (size_t i = 0; name && cpumoe_format_at(i); i++)
        if (strcasecmp(cpumoe_format_at(i)->name, name) == 0)
            return cpumoe_format_at(i);
    return NULL;
}

static bool has_float_rows(const tensor *rows)
{
    return rows->type == CPUMOE_F32 && rows->strides[0] == sizeof(float) && rows->shape[3] == 1;
}

bool is_our_product(const tensor *node)
{
    if (!is(node, "MUL_MAT_ID"))
        return false;

    const tensor *weights = node->sources[0], *input = node->sources[1], *ids = node->sources[2];
    const bool one_stride =
        input->shape[1] == 1 || (input->shape[1] == ids->shape[0] &&
                                 input->strides[2] == input->shape[1] * input->strides[1]);
    return weights->buffer &&
           host.ggml_backend_buffer_get_type(weights->buffer) == our_buffer_type() &&
           is(weights, "NONE") && format_of(weights) && has_float_rows(input) && one_stride &&
           ids->strides[0] == sizeof(int32_t);
}

/* REPEAT of a tensor of the model's, named for the experts that it scales. */
static const tensor *repeated_scales(const tensor *node)
{
    const tensor *scales = is(node, "REPEAT") ? node->sources[0]->view_of : NULL;
    return scales && has_float_rows(scales) && strstr(scales->name, "_exps.scale") ? scales : NULL;
}

const tensor *expert_scales_of(const tensor *node)
{
    return is(node, "GET_ROWS") ? repeated_scales(node->sources[0]) : NULL;
}

bool spreads_expert_scales(const tensor *node)
{
    return repeated_scales(node) || expert_scales_of(node);
}

/* For the nodes that have a row for each slot of each token. */
static const tensor *product_behind_slots(const tensor *node)
{
    static const char *const steps[] = {"VIEW", "ADD_ID", "MUL", "GLU", "UNARY", "SQR", "CLAMP"};

    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (is(node, steps[i]))
            return product_behind_slots(node->sources[0]);
    return is_our_product(node) ? node : NULL;
}

const tensor *product_behind(const tensor *node)
{
    const tensor *one_slot = is(node, "ADD")    ? node->sources[1]
                             : is(node, "CONT") ? node->sources[0]
                                                : NULL;
    return product_behind_slots(is(one_slot, "VIEW") ? one_slot : node);
}

cpumoe_matrix matrix_of(const tensor *product)
{
    const tensor *weights = product->sources[0];

    return (cpumoe_matrix){.size = sizeof(cpumoe_matrix),
                           .rows = weights->shape[1],
                           .columns = weights->shape[0],
                           .format = format_of(weights)->format,
                           .data = weights->data,
                           .row_stride = weights->strides[1],
                           .expert_stride = weights->strides[2]};
}

cpumoe_batch batch_of(const tensor *product, const tensor *output)
{
    const tensor *input = product->sources[1], *ids = product->sources[2];

    return (cpumoe_batch){.size = sizeof(cpumoe_batch),
                          .tokens = ids->shape[1],
                          .input = input->data,
                          .input_stride = input->strides[input->shape[1] == 1 ? 2 : 1],
                          .output = output->data,
                          .output_stride = output->strides[1],
                          .slots = ids->shape[0],
                          .ids = ids->data,
                          .ids_stride = ids->strides[1]};
}
