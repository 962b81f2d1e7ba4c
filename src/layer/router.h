/* The first stages of an MoE layer, which lead from tokens to routes. They prepare the inputs,
 * multiply them by the router to get a logit for each expert, and choose each token's experts. They
 * also compute the logit that weights the shared expert, if it has a router. */
#pragma once

#include "layer/multiply.h"

/* Binds the layer's router, and checks its fields that say how experts are chosen. */
cpumoe_status cm_bind_router(matrix *bound, const cpumoe_context *context,
                             const cpumoe_layer *layer, cpumoe_error *error);

typedef struct {
    /* The maker fills these in. Either matrix may be absent. */
    call_plan *plan;
    const cpumoe_layer *layer;
    const matrix *router, *shared_router;
    input_set *inputs; /* by token */

    /* Where the routes go, each [tokens][top_k]. If NULL, cm_carve_routing finds room for them. */
    int32_t *ids;
    float *weights;

    /* Optional. Runs once the routes are known, and must complete the schedule. */
    void (*then)(void *subject);
    void *then_subject;

    /* The functions below fill in the rest. */
    multiplication logits, shared_logits;
    route_bundle all_tokens, *bundles;
    scratch ranking;    /* for cm_choose_experts */
    job_range prepared; /* the job that prepares the inputs */
    job_range added;    /* that job, and those that compute logits */
} routing;

/* Carves these stages' memory, and returns bounds that count their jobs and stages. */
plan_bounds cm_carve_routing(routing *self, carver *from);

/* Adds the stages that prepare the inputs, multiply them by the routers, and choose. */
void cm_plan_routing(routing *self);
