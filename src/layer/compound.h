/* Layers with more than a router, experts and a sum: latent projections, norms between the parts,
 * or identity experts. The comment in cpumoe_layer has their formula.
 *
 * Such a layer runs as a sequence of plain calls, with stages of row work between them, all in one
 * parallel region. Its routed experts are still one plain layer, which is most of its time. */
#pragma once

#include "layer/call.h"

bool cm_is_compound(const cpumoe_layer *layer);

/* For a call whose routed experts are bound. Binds the projections, and sets `hidden`. */
cpumoe_status cm_bind_compound(layer_call *call, const cpumoe_context *context,
                               cpumoe_error *error);

cpumoe_status cm_forward_compound(cpumoe_workspace *workspace, const layer_call *call,
                                  cpumoe_error *error);
