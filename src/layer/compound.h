/* Compound layers, which have more than a router, experts and a sum: latent projections, norms
 * between the parts, or identity experts. The comment in cpumoe_layer has their formula.
 *
 * Such a layer runs as a sequence of plain calls, with work on each token's row between them, all
 * in one parallel region. Its routed experts are still one plain layer, which takes most of the
 * time. */
#pragma once

#include "layer/call.h"

bool cm_is_compound(const cpumoe_layer *layer);

/* Binds the latent projections, once the routed experts are bound. With projections, `hidden`
 * changes from the size of the experts' input to that of the layer's. */
cpumoe_status cm_bind_compound(layer_call *call, const cpumoe_context *context,
                               cpumoe_error *error);

cpumoe_status cm_forward_compound(cpumoe_workspace *workspace, const layer_call *call,
                                  cpumoe_error *error);
