#include "layer/router.h"

#include "base/error.h"
#include "layer/groups.h"
#include "layer/products.h"

#include <math.h>

static cpumoe_status check_groups(const cpumoe_layer *layer, cpumoe_error *error)
{
    if (layer->experts % layer->groups)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "%zu experts don't divide into %zu groups",
                    layer->experts, layer->groups);
    if (!layer->top_groups || layer->top_groups > layer->groups)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "top_groups is %zu; expected 1 to %zu",
                    layer->top_groups, layer->groups);
    if (layer->top_k > layer->experts / layer->groups * layer->top_groups)
        return FAIL(error, CPUMOE_BAD_ARGUMENT,
                    "top_k is %zu, but %zu groups hold only %zu experts", layer->top_k,
                    layer->top_groups, layer->experts / layer->groups * layer->top_groups);
    return CPUMOE_OK;
}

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
    if (!layer->top_k || layer->top_k > layer->experts)
        return FAIL(error, CPUMOE_BAD_ARGUMENT, "top_k is %zu; expected 1 to %zu", layer->top_k,
                    layer->experts);
    if ((unsigned)layer->scoring > CPUMOE_SQRT_SOFTPLUS)
        return FAIL(error, CPUMOE_UNSUPPORTED, "unknown scoring %d", (int)layer->scoring);
    return layer->groups > 1 ? check_groups(layer, error) : CPUMOE_OK;
}

typedef struct {
    float key;
    int32_t id;
} candidate;

/* The best so far, in descending order. */
typedef struct {
    candidate *best;
    size_t count, capacity;
} ranking;

/* Offered in ascending id, so a tie stays with the lower one. A NaN ranks as the lowest. */
static inline void offer(ranking *top, float key, size_t id)
{
    if (top->count == top->capacity && !(key > top->best[top->count - 1].key))
        return;
    if (isnan(key))
        key = -INFINITY;
    if (top->count < top->capacity)
        top->count++;

    size_t at = top->count - 1;
    for (; at && key > top->best[at - 1].key; at--)
        top->best[at] = top->best[at - 1];
    top->best[at] = (candidate){key, (int32_t)id};
}

static bool is_ranked(const ranking *top, size_t id)
{
    for (size_t i = 0; i < top->count; i++)
        if (top->best[i].id == (int32_t)id)
            return true;
    return false;
}

static void rank_by_groups(const cpumoe_layer *layer, const float *keys, ranking *top)
{
    const size_t size = layer->experts / layer->groups;
    ranking groups = {top->best + top->capacity, 0, layer->top_groups};

    for (size_t group = 0; group < layer->groups; group++) {
        candidate two[2] = {{0}};
        ranking within = {two, 0, 2};

        for (size_t i = 0; i < size; i++)
            offer(&within, keys[group * size + i], i);
        offer(&groups, two[0].key + two[1].key, group);
    }
    for (size_t group = 0; group < layer->groups; group++)
        if (is_ranked(&groups, group))
            for (size_t id = group * size; id < (group + 1) * size; id++)
                offer(top, keys[id], id);
}

typedef struct {
    const cpumoe_workspace *workspace;
    const cpumoe_layer *layer;
    size_t tokens;
    int32_t *ids;
    float *weights;
    array logits;
    scratch scores, candidates;
} route_plan;

static void lay_out(void *argument, carver *from)
{
    route_plan *plan = argument;
    const cpumoe_layer *layer = plan->layer;
    const size_t stride = padded_rows(layer->experts) * sizeof(float);
    const size_t candidates = layer->top_k + (layer->groups > 1 ? layer->top_groups : 0);

    plan->logits = (array){carve(from, plan->tokens, stride), stride, CPUMOE_F32};
    plan->scores = carve_scratch(from, plan->workspace, stride);
    plan->candidates = carve_scratch(from, plan->workspace, candidates * sizeof(candidate));
}

static void score_experts(const route_plan *plan, float *logits, float *scores)
{
    const cpumoe_layer *layer = plan->layer;
    const size_t experts = layer->experts;
    float largest = -INFINITY, sum = 0;

    for (size_t i = 0; i < experts; i++)
        largest = logits[i] > largest ? logits[i] : largest;
    for (size_t i = experts; i < padded_rows(experts); i++)
        logits[i] = 0;
    plan->workspace->context->kernels.rows.score(scores, logits, padded_rows(experts),
                                                 layer->scoring, largest);
    if (layer->scoring == CPUMOE_SOFTMAX) {
        for (size_t i = 0; i < experts; i++)
            sum += scores[i];
        plan->workspace->context->kernels.rows.scale_and_shift(scores, 1 / sum, NULL,
                                                               padded_rows(experts));
    }
}

static void route_token(const void *argument, size_t token, worker *self)
{
    const route_plan *plan = argument;
    const cpumoe_layer *layer = plan->layer;
    float *keys = row_of(plan->logits, token), *scores = scratch_of(plan->scores, self);
    ranking top = {scratch_of(plan->candidates, self), 0, layer->top_k};

    /* Where they can, logits rank the experts: their scores may round to ties. */
    score_experts(plan, keys, scores);
    for (size_t i = 0; (layer->selection_bias || layer->groups > 1) && i < layer->experts; i++)
        keys[i] = layer->selection_bias ? scores[i] + layer->selection_bias[i] : scores[i];
    if (layer->groups > 1)
        rank_by_groups(layer, keys, &top);
    else
        for (size_t id = 0; id < layer->experts; id++)
            offer(&top, keys[id], id);

    float sum = 0;
    for (size_t i = 0; i < top.count; i++)
        sum += scores[top.best[i].id];
    for (size_t i = 0; i < top.count; i++) {
        float weight = scores[top.best[i].id];
        if (layer->renormalize)
            weight /= sum + 1e-20F;
        if (layer->route_scale != 0)
            weight *= layer->route_scale;
        plan->ids[token * layer->top_k + i] = top.best[i].id;
        plan->weights[token * layer->top_k + i] = isnan(weight) ? NAN : weight;
    }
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
