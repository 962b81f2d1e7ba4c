/* From tokens to routes. */
#pragma once

#include "layer/batch.h"
#include "layer/matrix.h"

/* Checks the layer's router fields too. */
cpumoe_status cm_bind_router(matrix *bound, const cpumoe_context *context,
                             const cpumoe_layer *layer, cpumoe_error *error);

/* Writes [tokens][top_k] of each. */
cpumoe_status cm_route(cpumoe_workspace *workspace, const cpumoe_layer *layer, const matrix *router,
                       array input, size_t tokens, int32_t *ids, float *weights,
                       cpumoe_error *error);
