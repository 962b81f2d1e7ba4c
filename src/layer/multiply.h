/* The job that multiplies a bundle's inputs by its expert's matrix.
 *
 * Its items are the matrix's rows, so a task is a slab: a range of rows. The task takes the
 * bundle's routes a chunk at a time, with one product for each chunk, while the slab stays in the
 * cache:
 *
 *                          the matrix's rows
 *                   |  task  |    task    | task |
 *     the bundle's  +--------+------------+------+
 *     routes        |        |  chunk 0   |      |
 *                   |        +------------+      |
 *                   |        |  chunk 1   |      |
 *                   +--------+------------+------+ */
#pragma once

#include "layer/inputs.h"

/* How much of its next task's weights a waiting worker prefetches. It is no more than arrives in a
 * few microseconds. */
enum { PREFETCHED_BYTES = 16 << 10 };

/* What becomes of the products. */
typedef enum {
    WRITE_RESULTS,   /* they go to an array of any float format, as the caller's is */
    KEEP_RESULTS,    /* they stay in padded binary32 rows, a bundle's one after another */
    ACTIVATE_RESULTS /* the same, but the activation is applied first */
} result_use;

/* What is the same for all the bundles that one matrix multiplies. */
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

/* A layer prepares its inputs by token, before the bundles are known. If its kernel reads packs,
 * each bundle then needs a job that packs its rows. The first function says whether a bundle of so
 * many routes does, and the second describes that job. `subject` is a multiplication. */
bool cm_awaits_packing(const multiplication *how, size_t routes);
job_spec cm_packing_job(void *subject, const route_bundle *bundle);

/* The cost of all the jobs for one matrix, supposing that the routes reach as many of its experts
 * as they can. */
size_t cm_cost_of_multiplying(const matrix *weights, size_t routes, size_t experts);

/* How many tokens to put in a bundle of a linear layer with so many rows. */
size_t cm_linear_bundle_tokens(const call_plan *plan, size_t rows, size_t tokens);

/* `weights` is [tokens][slots]. */
static inline float weight_of_route(array weights, const route_bundle *bundle, size_t i)
{
    const uint32_t route = (uint32_t)row_number(bundle, BY_ROUTE, i);
    return ((const float *)row_of(weights, route / bundle->slots))[route % bundle->slots];
}
