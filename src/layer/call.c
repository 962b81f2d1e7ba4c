/* cpumoe_forward: checks a layer and a batch against each other, and hands them on. */
#include "layer/call.h"

#include "base/error.h"
#include "base/held.h"
#include "layer/compound.h"
#include "layer/norm.h"
#include "layer/router.h"

static cpumoe_status expect_shape(const matrix *bound, const char *name, size_t rows,
                                  size_t columns, cpumoe_error *error)
{
    if (bound->is.rows != rows || bound->is.columns != columns)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%s: %zu rows of %zu; expected %zu rows of %zu",
                    name, bound->is.rows, bound->is.columns, rows, columns);
    return CPUMOE_OK;
}

/* Binds the experts of one kind, ROUTED or SHARED. `given` is gate, up and down. */
static cpumoe_status bind_experts(layer_call *call, const cpumoe_context *context, int kind,
                                  const cpumoe_matrix *const given[3], cpumoe_error *error)
{
    static const char *const names[EXPERT_KINDS][3] = {{"gate", "up", "down"},
                                                       {"shared_gate", "shared_up", "shared_down"}};
    const char *const *name = names[kind];
    const size_t count = kind == ROUTED ? experts_with_matrices(&call->layer) : 1;
    expert_weights *bound = &call->experts[kind];

    bound->clamp = kind == ROUTED ? call->layer.clamp : call->layer.shared_clamp;
    TRY(cm_bind_matrix(&bound->up, context, given[1], name[1], count, false, error));
    if (kind == ROUTED)
        call->hidden = bound->up.is.columns;

    bound->interleaved = kind == ROUTED && call->layer.interleaved;
    if (bound->interleaved && (given[0] || bound->up.is.rows % 2))
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "an interleaved layer needs an even number of rows in up, and no gate");

    const size_t width = bound->up.is.rows >> bound->interleaved;
    TRY(expect_shape(&bound->up, name[1], bound->up.is.rows, call->hidden, error));
    TRY(cm_bind_matrix(&bound->down, context, given[2], name[2], count, false, error));
    TRY(expect_shape(&bound->down, name[2], call->hidden, width, error));
    if (given[0]) {
        TRY(cm_bind_matrix(&bound->gate, context, given[0], name[0], count, false, error));
        TRY(expect_shape(&bound->gate, name[0], width, call->hidden, error));
    }
    return CPUMOE_OK;
}

static cpumoe_status bind_layer(layer_call *call, const cpumoe_context *context,
                                cpumoe_error *error)
{
    cpumoe_layer *layer = &call->layer;
    const cpumoe_matrix *const routed[] = {layer->gate, layer->up, layer->down};
    const cpumoe_matrix *const shared[] = {layer->shared_gate, layer->shared_up,
                                           layer->shared_down};

    TRY(cm_check_expert_count(layer->experts, error));
    if (layer->first_expert >= layer->experts ||
        layer->held_experts > layer->experts - layer->first_expert)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%zu held experts from number %zu don't lie within the layer's %zu",
                    layer->held_experts, layer->first_expert, layer->experts);
    if (!layer->held_experts)
        layer->held_experts = layer->experts - layer->first_expert;
    if ((unsigned)layer->activation > CPUMOE_SITU)
        return FAIL(error, CPUMOE_UNSUPPORTED, "unknown activation %d", (int)layer->activation);
    TRY(cm_check_reserved(layer->reserved, sizeof layer->reserved, "layer", error));
    TRY(cm_check_norms(layer, error));
    if (!experts_with_matrices(layer))
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "%zu identity experts leave no held expert that has matrices",
                    layer->identity_experts);

    TRY(bind_experts(call, context, ROUTED, routed, error));
    if (cm_is_compound(layer))
        TRY(cm_bind_compound(call, context, error));
    if (call->output_per_slot)
        return CPUMOE_OK;
    if (shared[0] || shared[1] || shared[2] || layer->shared_router)
        TRY(bind_experts(call, context, SHARED, shared, error));
    if (layer->shared_router) {
        TRY(cm_bind_matrix(&call->shared_router, context, layer->shared_router, "shared_router", 1,
                           true, error));
        TRY(expect_shape(&call->shared_router, "shared_router", 1, call->hidden, error));
    }
    return CPUMOE_OK;
}

/* Binds the router if the batch brings no routes, and otherwise the batch's ids and weights. */
static cpumoe_status bind_routes(layer_call *call, const cpumoe_context *context,
                                 cpumoe_batch *batch, cpumoe_error *error)
{
    if (!batch->ids && !batch->weights && !batch->output_per_slot &&
        (batch->tokens || call->layer.router)) {
        call->slots = call->layer.top_k;
        TRY(cm_bind_router(&call->router, context, &call->layer, error));
        return expect_shape(&call->router, "router", call->layer.experts, call->hidden, error);
    }
    if (!batch->tokens)
        return CPUMOE_OK;
    if (!batch->slots)
        batch->slots = call->layer.top_k;
    call->slots = batch->slots;
    TRY(cm_bind_ids(&call->ids, batch, call->layer.experts, error));
    if (batch->output_per_slot && call->layer.weight_inputs)
        return FAIL(error, CPUMOE_UNSUPPORTED,
                    "output_per_slot reads no weights, which a layer with weight_inputs needs");
    if (batch->output_per_slot)
        return CPUMOE_OK;
    return cm_bind_array(&call->weights, batch->weights, batch->weights_stride, CPUMOE_F32,
                         batch->tokens, batch->slots, "weights", error);
}

cpumoe_status cm_bind_call(layer_call *call, const cpumoe_context *context,
                           const cpumoe_layer *layer, const cpumoe_batch *given,
                           cpumoe_error *error)
{
    cpumoe_batch batch;

    *call = (layer_call){0};
    TRY(cm_read_descriptor(&call->layer, sizeof call->layer, layer, "layer", error));
    TRY(cm_read_batch(&batch, given, error));
    call->output_per_slot = batch.output_per_slot;
    TRY(bind_layer(call, context, error));
    call->tokens = batch.tokens;
    TRY(cm_bind_input(&call->input, &batch, batch.tokens, call->hidden, error));
    TRY(bind_routes(call, context, &batch, error));
    return cm_bind_output(&call->output, &batch,
                          batch.tokens * (batch.output_per_slot ? call->slots : 1), call->hidden,
                          error);
}

cpumoe_status cm_run_call(cpumoe_workspace *workspace, const layer_call *call, cpumoe_error *error)
{
    return cm_is_compound(&call->layer) ? cm_forward_compound(workspace, call, error)
                                        : cm_forward(workspace, call, error);
}

cpumoe_status cpumoe_forward(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                             const cpumoe_batch *batch, cpumoe_error *error)
{
    layer_call call;

    TRY(cm_begin_call(workspace, error));
    TRY(cm_bind_call(&call, workspace->context, layer, batch, error));
    return cm_run_call(workspace, &call, error);
}
