#include "layer/router.h"

#include "base/error.h"
#include "layer/groups.h"
#include "layer/products.h"
#include "layer/ranking.h"

cpumoe_status cm_bind_router(matrix *bound, const cpumoe_context *context,
                             const cpumoe_layer *layer, cpumoe_error *error)
{
    if (!layer->router)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "the layer has no router, so it needs ids and weights from the caller");
    TRY(cm_bind_matrix(bound, context, layer->router, "router", 1, true, error));
    if (bound->is.rows != layer->experts)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "router: %zu rows; expected one for each of %zu experts", bound->is.rows,
                    layer->experts);
    return cm_check_ranking(layer, error);
}

typedef struct {
    const cpumoe_workspace *workspace;
    const cpumoe_layer *layer;
    size_t tokens;
    int32_t *ids;
    float *weights;
    array logits;
    scratch ranking;
} route_plan;

static void lay_out(void *argument, carver *from)
{
    route_plan *plan = argument;
    const cpumoe_layer *layer = plan->layer;
    const size_t stride = padded_rows(layer->experts) * sizeof(float);

    plan->logits = (array){carve(from, plan->tokens, stride), stride, CPUMOE_F32};
    plan->ranking = carve_scratch(from, plan->workspace, cm_ranking_scratch_bytes(layer));
}

static void route_token(const void *argument, size_t token, worker *self)
{
    const route_plan *plan = argument;
    const size_t first = token * plan->layer->top_k;

    cm_choose_experts(&plan->workspace->context->kernels.rows, plan->layer,
                      row_of(plan->logits, token), scratch_of(plan->ranking, self),
                      plan->ids + first, plan->weights + first);
}

cpumoe_status cm_route(cpumoe_workspace *workspace, const cpumoe_layer *layer, const matrix *router,
                       array input, size_t tokens, int32_t *ids, float *weights,
                       cpumoe_error *error)
{
    const size_t cost_of_an_expert = 32;
    route_plan plan = {
        .workspace = workspace, .layer = layer, .tokens = tokens, .ids = ids, .weights = weights};

    TRY(cm_reserve(workspace, ROUTER_BUFFER, lay_out, &plan, error));
    TRY(cm_linear(workspace, router, input, plan.logits, tokens, error));
    cm_run_stage(workspace, cm_workers_for(workspace, tokens * layer->experts * cost_of_an_expert),
                 tokens, route_token, &plan);
    return CPUMOE_OK;
}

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
    TRY(cm_read_descriptor(&batch, sizeof batch, given_batch, "batch", error));
    TRY(cm_check_expert_count(layer.experts, error));
    TRY(cm_bind_router(&router, workspace->context, &layer, error));
    TRY(cm_bind_input(&input, &batch, batch.tokens, router.is.columns, error));
    TRY(cm_bind_array(&checked, ids, 0, CPUMOE_F32, batch.tokens, layer.top_k, "ids", error));
    TRY(cm_bind_array(&checked, weights, 0, CPUMOE_F32, batch.tokens, layer.top_k, "weights",
                      error));

    for (size_t done = 0, tokens; done < batch.tokens; done += tokens) {
        tokens = slice_tokens(batch.tokens - done, layer.top_k);
        TRY(cm_route(workspace, &layer, &router, rows_from(input, done), tokens,
                     ids + done * layer.top_k, weights + done * layer.top_k, error));
    }
    return CPUMOE_OK;
}
