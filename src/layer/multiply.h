/* The job that multiplies a bundle's inputs by its expert's matrix. Its items are the matrix's
 * rows, so a task is a slab. */
#pragma once

#include "layer/inputs.h"

/* Of its next task, while a worker waits: no more than arrives in a few microseconds. */
enum { PREFETCHED_BYTES = 16 << 10 };

typedef enum {
    WRITE_RESULTS,   /* to any array of floats */
    KEEP_RESULTS,    /* in padded binary32 rows, consecutive within a bundle */
    ACTIVATE_RESULTS /* likewise, after the activation */
} result_use;

typedef struct {
    call_plan *plan;
    const matrix *weights;
    const input_form *input;
    result_use use;
    keyed_array output;

    /* For ACTIVATE_RESULTS, where `weights` is up. */
    const matrix *gate; /* NULL if there is none, or it is interleaved with up */
    const input_form *gate_input;
    bool interleaved;
    activation_rule activation;
    array input_weights; /* [tokens][slots], if routes' weights multiply the inputs */

    /* Optional. Runs once all of a bundle's results are there. */
    void (*then)(void *subject, const route_bundle *bundle, const worker *self);
    void *then_subject;
} multiplication;

/* `subject` is a multiplication. */
job_spec cm_multiplying_job(void *subject, const route_bundle *bundle);

/* Inputs that are prepared by token, and read in packs, need a job that packs them for each bundle
 * of so many routes. */
bool cm_awaits_packing(const multiplication *how, size_t routes);
job_spec cm_packing_job(void *subject, const route_bundle *bundle);

/* Of all the jobs for a matrix, if the routes reach as many of its experts as they can. */
size_t cm_cost_of_multiplying(const matrix *weights, size_t routes, size_t experts);

/* How many tokens to put in a bundle of a linear layer with so many rows. */
size_t cm_linear_bundle_tokens(const call_plan *plan, size_t rows, size_t tokens);

static inline float weight_of_route(array weights, const route_bundle *bundle, size_t i)
{
    const uint32_t route = (uint32_t)row_number(bundle, BY_ROUTE, i);
    return ((const float *)row_of(weights, route / bundle->slots))[route % bundle->slots];
}
