/* Recognising the nodes of an MoE layer in a ggml graph. */
#pragma once

#include "bindings/ggml/host.h"

#include <string.h>

/* Our buffer type. The host puts expert weights there, in its own mapping. */
host_buffer_type *our_buffer_type(void);

/* By the name of its operation, or of its function for a unary or gated one. Accepts NULL. */
static inline bool is(const tensor *node, const char *name)
{
    return node && (strcmp(host.ggml_op_desc(node), name) == 0 ||
                    strcmp(host.ggml_op_name(node->operation), name) == 0);
}

/* Whether it only renames memory. */
bool is_view(const tensor *node);

/* A MUL_MAT_ID that we can compute, with weights in our buffer type. */
bool is_our_product(const tensor *node);

/* The product of ours that a node of the layer is, or descends from; else NULL. Claiming no other
 * nodes keeps each layer in one split. */
const tensor *product_behind(const tensor *node);

/* Whether it is a step from a vector of per-expert scales to one for each route. */
bool spreads_expert_scales(const tensor *node);

/* A vector of per-expert scales that was spread over the routes, or NULL. */
const tensor *expert_scales_of(const tensor *node);

/* Of one of our products. */
cpumoe_matrix matrix_of(const tensor *product);
cpumoe_batch batch_of(const tensor *product, const tensor *output);
