/* Which of the host's products we take, and their operands in the library's terms.
 *
 * MUL_MAT has the sources weights [columns, rows] and input [columns, tokens]. MUL_MAT_ID has
 * weights [columns, rows, experts], input [columns, 1 or slots, tokens] and ids [slots, tokens]. */
#pragma once

#include "bindings/ggml/host.h"

/* Reads $CPUMOE_TAKE. Until then, everything is taken. */
cpumoe_status read_what_to_take(cpumoe_error *error);

static inline bool is_product(const tensor *node)
{
    return is(node, OP_MUL_MAT) || is(node, OP_MUL_MAT_ID);
}

/* Whether the tensor belongs to a model, unlike a cache of keys or an intermediate result. */
bool is_weight(const tensor *values);

/* Why the host keeps this product with a weight, or NULL if it is ours. */
const char *reason_to_leave(const tensor *product);

bool is_our_product(const tensor *node);

/* Whether the host is loading a model, and asks if one of our weights could go in a buffer that
 * would repack it. */
bool would_be_repacked(const tensor *node);

/* The product of all the tensor's sizes but the first. */
size_t rows_of(const tensor *values);

/* The distance between the tensor's rows, or 0 if they aren't evenly spaced. */
size_t row_stride_of(const tensor *values);

/* The product's weights. */
cpumoe_matrix matrix_of(const tensor *product);

/* The batch that leads from the product's input and ids to `output`. */
cpumoe_batch batch_of(const tensor *product, const tensor *output);
