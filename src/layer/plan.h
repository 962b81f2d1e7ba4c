/* Turns bundles into a schedule. MoE layers, linear layers and the expert product all plan their
 * work here.
 *
 * Each bundle goes through the same passes. A linear layer has two: prepare the inputs, and
 * multiply. An MoE layer has at least three, called up, down and sum.
 *
 * The bundles are taken in waves of up to a few hundred routes, and one pass over one wave is a
 * stage of the schedule. The waves are staggered, so that other work lies between a job and the
 * jobs that it needs, and workers rarely wait. To get the order of the stages, read each column
 * downwards:
 *
 *     turn      0      1      2      3      4      5      6       its section of the ring
 *     ...                                          ...    ...
 *     wave 4                                up     down   sum     0 again, after wave 0's sum
 *     wave 3                         up     down   sum            3
 *     wave 2                  up     down   sum                   2
 *     wave 1           up     down   sum                          1
 *     wave 0    up     down   sum                                 0
 *
 * Each route needs a row of memory to carry its values from one pass to the next. Only a few waves
 * are under way at a time, so they take turns in the sections of a ring of RING_ROWS rows, which is
 * small enough to stay in the cache. The last waves hand their sections to no others, so their sums
 * can wait, and are made by a single job at the end. */
#pragma once

#include "layer/bundles.h"

enum { RING_ROWS = 1536, MOST_MATRICES = 8, MOST_PASSES = 4 };

/* Makes one job for each bundle of the routed experts or, if `shared`, for each of the shared
 * expert. `describe` gets `subject`, and leaves the job's needs to the planner. */
typedef struct {
    job_spec (*describe)(void *subject, const route_bundle *bundle);
    void *subject;
    bool shared;
} job_maker;

/* The jobs of one pass over a bundle don't need each other. Each needs all of the pass before. */
typedef struct {
    size_t count;
    job_maker makers[MOST_MATRICES];
} pass;

/* The bundles from `bundles` to just before `end`. */
typedef struct {
    route_bundle *bundles, *end;
    bool first, last;
    job_range latest; /* while planning: the jobs of its latest stage */
} wave;

/* The passes of a call, in order. */
typedef struct {
    size_t pass_count;
    pass passes[MOST_PASSES];

    /* An optional last pass, which has one job for each wave rather than each bundle. Each of these
     * jobs waits for the one before it, so that experts are added in order. */
    job_spec (*describe_sum)(void *subject, const wave *finished);
    void *sum_subject;
} pipeline;

/* A schedule, and the bundles and waves that its jobs point to. */
typedef struct {
    job_schedule schedule;
    cpumoe_workspace *workspace;
    size_t workers;
    route_bundle *bundles;
    wave *waves;
} call_plan;

/* Upper bounds on a plan's size. Its memory is carved before the routes are known, so they must
 * hold for any routes. */
typedef struct {
    size_t routes, experts;
    size_t jobs_for_a_bundle, passes;
    size_t other_jobs, other_stages; /* outside the waves, such as the router's */
} plan_bounds;

/* Carves the plan's bundles, waves and schedule. Its `workspace` and `workers` must be set. */
void cm_carve_plan(call_plan *plan, carver *from, plan_bounds bounds);

static inline void add_maker(pass *to, job_spec (*describe)(void *, const route_bundle *),
                             void *subject, bool shared)
{
    to->makers[to->count++] = (job_maker){describe, subject, shared};
}

/* The most routes that a wave may have, and so a bundle too. `passes` includes the sum. The result
 * is a multiple of MOST_TOKENS. */
size_t cm_wave_routes(const call_plan *plan, size_t passes);

/* Adds the stages that take the plan's bundles, up to `end`, through the passes, and publishes the
 * schedule as complete. Each bundle's first jobs wait for the jobs `inputs`, and the first sum
 * waits for `sum_inputs`. */
void cm_plan_waves(call_plan *plan, const pipeline *passes, route_bundle *end, job_range inputs,
                   job_range sum_inputs);
