/* A call of an MoE layer, with its arguments copied and checked. */
#pragma once

#include "layer/batch.h"
#include "layer/matrix.h"
#include "runtime/workspace.h"

enum { ROUTED, SHARED, EXPERT_KINDS };

/* The matrices of all the routed experts, or of the shared one. */
typedef struct {
    matrix gate, up, down;
    float clamp;
    bool interleaved; /* `up` holds the gate's rows too, alternating with its own */
} expert_weights;

typedef struct {
    /* The caller's, with held_experts filled in. Use the bound matrices below, not its pointers: a
     * submitted call may outlive the descriptors that they point to. */
    cpumoe_layer layer;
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

/* Runs a bound call of a layer that isn't compound. It can be cancelled. It can also fail for lack
 * of memory, but only before it has written any output. */
cpumoe_status cm_forward(cpumoe_workspace *workspace, const layer_call *call, cpumoe_error *error);
