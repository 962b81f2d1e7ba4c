/* The arguments of a forward call, copied and checked. */
#pragma once

#include "layer/batch.h"
#include "layer/matrix.h"
#include "runtime/workspace.h"

enum { ROUTED, SHARED, EXPERT_KINDS };

typedef struct {
    matrix gate, up, down;
    float clamp;
    bool interleaved;
} expert_weights;

typedef struct {
    cpumoe_layer layer; /* with held_experts filled in. Its matrices are not to be followed */
    expert_weights experts[EXPERT_KINDS];
    matrix router, shared_router; /* `router` is absent if the routes are given */
    matrix to_latent, from_latent;
    size_t hidden, tokens, slots;
    array input, output, ids, weights;
    bool output_per_slot; /* the shared expert is then absent */
} layer_call;

cpumoe_status cm_bind_call(layer_call *call, const cpumoe_context *context,
                           const cpumoe_layer *layer, const cpumoe_batch *batch,
                           cpumoe_error *error);

/* Runs a bound call of any layer. */
cpumoe_status cm_run_call(cpumoe_workspace *workspace, const layer_call *call, cpumoe_error *error);

/* For a layer that isn't compound. Can be cancelled, or fail for lack of memory, and then before it
 * writes. */
cpumoe_status cm_forward(cpumoe_workspace *workspace, const layer_call *call, cpumoe_error *error);
