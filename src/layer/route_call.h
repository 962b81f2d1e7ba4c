/* The router as a call of its own, with no experts after it: cpumoe_route, and the first part of a
 * compound layer. */
#pragma once

#include "layer/batch.h"
#include "layer/matrix.h"
#include "runtime/workspace.h"

/* Writes `ids` and `weights`, each [tokens][top_k]. The layer's router_norm is not applied. */
cpumoe_status cm_route(cpumoe_workspace *workspace, const cpumoe_layer *layer, const matrix *router,
                       array input, size_t tokens, int32_t *ids, float *weights,
                       cpumoe_error *error);
