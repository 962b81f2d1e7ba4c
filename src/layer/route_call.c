#include "layer/route_call.h"

#include "base/error.h"
#include "layer/each_token.h"
#include "layer/norm.h"
#include "layer/router.h"

typedef struct {
    call_plan plan;
    const cpumoe_layer *layer;
    const matrix *router;
    array input;
    int32_t *ids;
    float *weights;

    size_t first_token, tokens; /* of the slice */
    input_set inputs;
    routing routes;
} route_call;

static void lay_out(void *argument, carver *from)
{
    static const matrix absent;
    route_call *call = argument;
    const size_t first_route = call->first_token * call->layer->top_k;

    call->inputs = (input_set){.context = call->plan.workspace->context,
                               .source = {rows_from(call->input, call->first_token), BY_TOKEN},
                               .length = call->router->is.columns,
                               .key = BY_TOKEN,
                               .rows = call->tokens};
    call->routes = (routing){.plan = &call->plan,
                             .layer = call->layer,
                             .router = call->router,
                             .shared_router = &absent,
                             .inputs = &call->inputs,
                             .ids = call->ids + first_route,
                             .weights = call->weights + first_route};

    const plan_bounds bounds = cm_carve_routing(&call->routes, from);
    cm_carve_spare_rows(&call->inputs, from, call->plan.workers);
    cm_carve_schedule(&call->plan.schedule, from, call->plan.workspace, call->plan.workers,
                      bounds.other_jobs, bounds.other_stages);
}

static cpumoe_status route_slice(void *argument, size_t first_token, size_t tokens,
                                 cpumoe_error *error)
{
    route_call *call = argument;
    cpumoe_workspace *workspace = call->plan.workspace;

    call->first_token = first_token;
    call->tokens = tokens;
    call->plan.workers = cm_workers_for(workspace, cm_cost_of_multiplying(call->router, tokens, 1));
    TRY(cm_reserve(workspace, CALL_BUFFER, lay_out, call, error));
    cm_begin_schedule(&call->plan.schedule);
    cm_plan_routing(&call->routes);
    cm_publish_stages(&call->plan.schedule, true);
    return cm_run_schedule(workspace, &call->plan.schedule, call->plan.workers, error);
}

cpumoe_status cm_route(cpumoe_workspace *workspace, const cpumoe_layer *layer, const matrix *router,
                       array input, size_t tokens, int32_t *ids, float *weights,
                       cpumoe_error *error)
{
    route_call call = {.plan.workspace = workspace,
                       .layer = layer,
                       .router = router,
                       .input = input,
                       .ids = ids,
                       .weights = weights};

    return cm_run_slices(workspace, tokens, slice_tokens(tokens, layer->top_k), route_slice, &call,
                         error);
}

/* ---- After a norm ---- */

typedef struct {
    cpumoe_workspace *workspace;
    const cpumoe_layer *layer;
    const matrix *router;
    array input, normed;
    size_t tokens; /* of the batch, and then of the slice */
    int32_t *ids;
    float *weights;
} normed_route_call;

static void lay_out_normed(void *argument, carver *from)
{
    normed_route_call *self = argument;

    self->normed = carve_float_rows(from, self->tokens, self->router->is.columns);
}

static cpumoe_status route_normed_slice(void *argument, size_t first_token, size_t tokens,
                                        cpumoe_error *error)
{
    normed_route_call *self = argument;
    const size_t first_route = first_token * self->layer->top_k;
    array input = rows_from(self->input, first_token);

    self->tokens = tokens;
    TRY(cm_reserve(self->workspace, COMPOUND_BUFFER, lay_out_normed, self, error));
    TRY(cm_normalize_rows(self->workspace, &self->layer->router_norm, &input, self->normed, tokens,
                          self->router->is.columns, error));
    return cm_route(self->workspace, self->layer, self->router, input, tokens,
                    self->ids + first_route, self->weights + first_route, error);
}

static cpumoe_status route_normed_slices(void *argument, cpumoe_error *error)
{
    normed_route_call *self = argument;

    return cm_run_slices(self->workspace, self->tokens,
                         slice_tokens(self->tokens, self->layer->top_k), route_normed_slice, self,
                         error);
}

static cpumoe_status route_after_norm(cpumoe_workspace *workspace, const cpumoe_layer *layer,
                                      const matrix *router, array input, size_t tokens,
                                      int32_t *ids, float *weights, cpumoe_error *error)
{
    normed_route_call self = {workspace, layer, router, input, {0}, tokens, ids, weights};

    return cm_in_one_region(workspace, route_normed_slices, &self, error);
}

/* ---- The public call ---- */

cpumoe_status cpumoe_route(cpumoe_workspace *workspace, const cpumoe_layer *given_layer,
                           const cpumoe_batch *given_batch, int32_t *ids, float *weights,
                           cpumoe_error *error)
{
    cpumoe_layer layer;
    cpumoe_batch batch;
    matrix router;
    array input, checked;

    TRY(cm_begin_call(workspace, error));
    TRY(cm_read_descriptor(&layer, sizeof layer, given_layer, "layer", error));
    TRY(cm_read_batch(&batch, given_batch, error));
    TRY(cm_check_expert_count(layer.experts, error));
    TRY(cm_bind_router(&router, workspace->context, &layer, error));
    TRY(cm_bind_input(&input, &batch, batch.tokens, router.is.columns, error));
    TRY(cm_bind_array(&checked, ids, 0, CPUMOE_F32, batch.tokens, layer.top_k, "ids", error));
    TRY(cm_bind_array(&checked, weights, 0, CPUMOE_F32, batch.tokens, layer.top_k, "weights",
                      error));
    TRY(cm_check_norm(&layer.router_norm, "router_norm", error));
    if (has_norm(&layer.router_norm))
        return route_after_norm(workspace, &layer, &router, input, batch.tokens, ids, weights,
                                error);
    return cm_route(workspace, &layer, &router, input, batch.tokens, ids, weights, error);
}
