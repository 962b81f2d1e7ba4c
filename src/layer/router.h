/* From tokens to routes: the jobs that compute the logits, and choose the experts. */
#pragma once

#include "layer/multiply.h"

/* Checks the layer's router fields too. */
cpumoe_status cm_bind_router(matrix *bound, const cpumoe_context *context,
                             const cpumoe_layer *layer, cpumoe_error *error);

typedef struct {
    /* To be set first. Either matrix may be absent. */
    call_plan *plan;
    const cpumoe_layer *layer;
    const matrix *router, *shared_router;
    input_set *inputs; /* by token */

    /* [tokens][top_k] of each. If NULL, cm_carve_routing finds room for them. */
    int32_t *ids;
    float *weights;

    /* Optional. Runs once the routes are known, and must complete the schedule. */
    void (*then)(void *subject);
    void *then_subject;

    multiplication logits, shared_logits;
    route_bundle all_tokens, *bundles;
    scratch ranking;
    job_range prepared, added; /* the job that prepares the inputs, and all of these jobs */
} routing;

/* Also gives the bounds of these jobs. */
plan_bounds cm_carve_routing(routing *self, carver *from);

/* Adds the stages that prepare the inputs, multiply them by the routers, and choose. */
void cm_plan_routing(routing *self);
